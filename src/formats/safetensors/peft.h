// The folder in which PEFT saves a LoRA adapter.
#ifndef NIB_FORMATS_SAFETENSORS_PEFT_H
#define NIB_FORMATS_SAFETENSORS_PEFT_H

#include "formats/reader.h"

#define NIB_PEFT_CONFIG "adapter_config.json"

// Checks its settings, and lists its tensors under the names of the model's own modules. Free *config in any case.
nib_status nib_read_peft(nib_checkpoint *files, const char *folder, nib_json **config, nib_error *err);

// The factor on one module's B A.
nib_status nib_peft_scale(const nib_json *config, const char *module, uint32_t rank, double *scale, nib_error *err);

#endif
