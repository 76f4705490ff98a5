// The input is a Hugging Face folder.
#include "base/arith.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const names[] = {"config.json",
                                        "model.safetensors",
                                        "quantize_config.json",
                                        "model.safetensors.index.json",
                                        "model-00001-of-00002.safetensors",
                                        "model-00002-of-00002.safetensors"};
    fuzz_write_files(data, size, names, NIB_COUNT(names));
    fuzz_read_model(FUZZ_FOLDER);
    return 0;
}
