// A LoRA adapter's files: a PEFT folder, or a GGUF file. For some of a model's matrices W it has two thin ones, which
// stand for W + B A.
#ifndef NIB_FORMATS_ADAPTER_H
#define NIB_FORMATS_ADAPTER_H

#include "formats/checkpoint.h"
#include "nibble/source.h"

enum { NIB_MAX_RANK = 256 };

typedef struct nib_adapter_file nib_adapter_file;

typedef struct nib_lora_pair {
    nib_tensor a, b; // [rank][W's columns], and [W's rows][rank]
    float scale;     // on their product
    nib_value_heads value_heads;
    const nib_delta_settings *delta; // the model's, if the adapter has those heads in the other order
} nib_lora_pair;

// Checks it against a model's family and settings, which have to outlive it. Close it after a failure too.
nib_status nib_adapter_file_open(const nib_source *source, const char *path, const struct nib_family *family,
                                 const nib_settings *settings, nib_adapter_file **file, nib_error *err);
void nib_adapter_file_close(nib_adapter_file *file);

// NULL if the adapter leaves that matrix alone.
const nib_lora_pair *nib_adapter_file_pair(const nib_adapter_file *file, nib_role role, uint32_t layer);

// Reads both, with the scale in B, and with rows and columns in the order in which the model's W is read.
nib_status nib_lora_read(const nib_lora_pair *pair, float *a, float *b, nib_error *err);

#endif
