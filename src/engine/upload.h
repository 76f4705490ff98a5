// Moving weights from files to the GPU: threads read and quantize one batch while the GPU copies and prepares another.
#ifndef NIB_ENGINE_UPLOAD_H
#define NIB_ENGINE_UPLOAD_H

#include "formats/checkpoint.h"
#include "ops/backend.h"

// Rows of a tensor, and where they go. The job's arrays, and its rows of them, are not used.
typedef struct nib_upload {
    const nib_tensor *tensor;
    uint32_t first_row;
    nib_prepare_job job;
} nib_upload;

nib_status nib_upload_all(nib_gpu *gpu, const nib_upload *uploads, size_t count, nib_error *err);

#endif
