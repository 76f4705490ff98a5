// The input is a Hugging Face folder, which may also be an adapter's.
#include "base/arith.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const names[] = {"config.json",
                                        "model.safetensors",
                                        "quantize_config.json",
                                        "model.safetensors.index.json",
                                        "model-00001-of-00002.safetensors",
                                        "model-00002-of-00002.safetensors",
                                        "modules.json",
                                        "1/config.json",
                                        "2/config.json",
                                        "2/model.safetensors",
                                        "config_sentence_transformers.json",
                                        "adapter_config.json",
                                        "adapter_model.safetensors"};
    fuzz_write_files(data, size, names, NIB_COUNT(names));
    fuzz_read_model(FUZZ_FOLDER);
    return 0;
}
