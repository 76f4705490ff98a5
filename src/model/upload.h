// Moving weights from files to the GPU: threads read and quantize one batch while the GPU copies and prepares another.
#ifndef NIB_MODEL_UPLOAD_H
#define NIB_MODEL_UPLOAD_H

#include "kernels/plans.h"
#include "model/model.h"

// Rows of a tensor, and where they go. The job's arrays, and its rows of them, are not used.
typedef struct nib_upload {
    const nib_tensor *tensor;
    uint32_t first_row;
    nib_prepare_job job;
} nib_upload;

// All that a model needs on the GPU.
typedef struct nib_uploads {
    nib_upload *items;
    size_t count, capacity;
    nib_span vectors; // norms, biases, orders and rope share a buffer
    uint8_t *vector_image;
} nib_uploads;

// model.c: allocates the memory of a model that has only its GPU set, and lists what is to fill it.
nib_status nib_model_lay_out(nib_model *model, const nib_checkpoint *checkpoint, nib_quant quant, nib_uploads *uploads,
                             nib_error *err);

typedef struct nib_uploader nib_uploader;

// `uploads` has to outlive it. Destroy it after a failure too.
nib_status nib_uploader_create(nib_gpu *gpu, const nib_uploads *uploads, nib_uploader **uploader, nib_error *err);
void nib_uploader_destroy(nib_uploader *uploader);

// Sends a batch, unless that would mean waiting and `block` is false.
nib_status nib_uploader_advance(nib_uploader *uploader, bool block, bool *finished, nib_error *err);

// Of the bytes, how much has been sent.
float nib_uploader_share(const nib_uploader *uploader);

#endif
