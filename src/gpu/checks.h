// Checking the spans that callers pass.
#ifndef NIB_GPU_CHECKS_H
#define NIB_GPU_CHECKS_H

#include "nibble/gpu.h"

typedef struct nib_span_use {
    const char *name;
    nib_span *span; // cut down to the words that are used
    uint64_t bytes; // 0 if the span is not used
    bool written;
} nib_span_use;

// Each span in use has a buffer, is aligned and large enough, and overlaps no other if it is written.
nib_status nib_check_spans(const nib_gpu *gpu, const char *op, const nib_span_use *uses, size_t count, nib_error *err);

#endif
