// The input is a GGUF file, which may be split in two.
#include "base/arith.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const names[] = {"m-00001-of-00002.gguf", "m-00002-of-00002.gguf"};
    fuzz_write_files(data, size, names, NIB_COUNT(names));
    fuzz_read_model(FUZZ_FOLDER "/m-00001-of-00002.gguf");
    return 0;
}
