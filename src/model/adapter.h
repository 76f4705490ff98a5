// A LoRA adapter on the GPU.
#ifndef NIB_MODEL_ADAPTER_H
#define NIB_MODEL_ADAPTER_H

#include "model/model.h"
#include "model/upload.h"
#include "nibble/adapter.h"

struct nib_adapter {
    const nib_model *model;
    uint32_t number;       // see nib_step_adapter
    uint64_t identity;     // a hash of its values
    nib_low_rank *changes; // for each of the model's matrices
    nib_buffers buffers;
    // Until it is ready.
    nib_uploads uploads;
    nib_uploader *uploader;
};

// The most rows of a matrix that an adapter could change.
uint32_t nib_most_adapted_rows(const nib_model *model);

#endif
