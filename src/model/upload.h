// Moving weights from files to the GPU: threads read and quantize one batch while the GPU copies and prepares another.
#ifndef NIB_MODEL_UPLOAD_H
#define NIB_MODEL_UPLOAD_H

#include "formats/checkpoint.h"
#include "kernels/plans.h"

// Rows of a tensor, and where they go. The job's arrays, and its rows of them, are not used.
typedef struct nib_upload {
    const nib_tensor *tensor;
    const uint8_t *floats; // or in its place, rows in the job's layout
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

void nib_uploads_free(nib_uploads *uploads);

// In bytes as the files store them. A piece is the least that is sent at once, and needs a GPU buffer of its size.
typedef struct nib_upload_sizes {
    uint64_t total, largest_piece;
} nib_upload_sizes;

nib_upload_sizes nib_uploads_measure(const nib_gpu *gpu, const nib_uploads *uploads);

typedef struct nib_uploader nib_uploader;

// `uploads` has to outlive it. Destroy it after a failure too.
nib_status nib_uploader_create(nib_gpu *gpu, const nib_uploads *uploads, nib_uploader **uploader, nib_error *err);
void nib_uploader_destroy(nib_uploader *uploader);

// Sends a batch, unless that would mean waiting and `block` is false.
nib_status nib_uploader_advance(nib_uploader *uploader, bool block, bool *finished, nib_error *err);

// Of the bytes, how much has been sent.
float nib_uploader_share(const nib_uploader *uploader);

#endif
