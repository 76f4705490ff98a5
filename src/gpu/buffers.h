// Device buffers that are freed together. A list with no GPU only adds up their sizes, so the code that allocates
// something can also say beforehand what it will take.
#ifndef NIB_GPU_BUFFERS_H
#define NIB_GPU_BUFFERS_H

#include "nibble/gpu.h"

typedef struct nib_buffers {
    nib_gpu *gpu;
    nib_buffer **items;
    size_t count, capacity;
    uint64_t bytes, largest; // of those in device memory
    uint64_t host_bytes;
} nib_buffers;

// With no GPU, the span has a size but no buffer.
nib_status nib_buffers_add(nib_buffers *buffers, uint64_t size, nib_span *span, nib_error *err);
nib_status nib_buffers_add_on_host(nib_buffers *buffers, uint64_t size, nib_span *span, nib_error *err);
void nib_buffers_free(nib_buffers *buffers);

#endif
