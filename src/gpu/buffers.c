#include "gpu/buffers.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "gpu/backend.h"

static nib_status add(nib_buffers *buffers, uint64_t size, nib_memory memory, nib_span *span, nib_error *err) {
    *span = (nib_span){.size = nib_buffer_size_for(size)};
    if (!buffers->gpu)
        return NIB_OK;
    if (!nib_reserve((void *)&buffers->items, &buffers->capacity, buffers->count + 1, sizeof(nib_buffer *)))
        return nib_out_of_memory(err);
    NIB_TRY(nib_buffer_create_in(buffers->gpu, size, memory, &buffers->items[buffers->count], err));
    *span = buffers->items[buffers->count++]->span;
    return NIB_OK;
}

nib_status nib_buffers_add(nib_buffers *buffers, uint64_t size, nib_span *span, nib_error *err) {
    NIB_TRY(add(buffers, size, NIB_MEMORY_DEVICE, span, err));
    buffers->bytes = nib_sat_add(buffers->bytes, span->size);
    buffers->largest = NIB_MAX(buffers->largest, span->size);
    return NIB_OK;
}

nib_status nib_buffers_add_on_host(nib_buffers *buffers, uint64_t size, nib_span *span, nib_error *err) {
    NIB_TRY(add(buffers, size, NIB_MEMORY_HOST, span, err));
    buffers->host_bytes = nib_sat_add(buffers->host_bytes, span->size);
    return NIB_OK;
}

void nib_buffers_free(nib_buffers *buffers) {
    for (size_t i = 0; i < buffers->count; i++)
        nib_buffer_destroy(buffers->items[i]);
    free((void *)buffers->items);
}
