// Buffers, and the list of those that the host sees.
#include <stdlib.h>

#include "base/alloc.h"
#include "base/error.h"
#include "gpu/webgpu/device.h"

nib_status nib_wg_buffer_create(nib_gpu *gpu, uint64_t size, nib_memory memory, nib_buffer **buffer, nib_error *err) {
    nib_wg *wg = nib_wg_of(gpu);
    nib_wg_buffer *created = NIB_NEW(nib_wg_buffer, 1);
    void *host = memory == NIB_MEMORY_DEVICE ? NULL : nib_alloc(size, 1);
    nib_wg_handle handle = 0;
    nib_status status = !created || (memory != NIB_MEMORY_DEVICE && !host)
                            ? nib_out_of_memory(err)
                            : nib_wg_create(wg->host, NIB_WG_STORAGE, size, &handle, err);
    if (status) {
        free(created);
        free(host);
        return status;
    }
    created->base = (nib_buffer){.gpu = gpu, .span = {.buffer = handle, .size = size}, .memory = memory, .host = host};
    if (host) {
        nib_mutex_lock(wg->buffer_lock);
        created->next = wg->host_buffers;
        wg->host_buffers = created;
        nib_mutex_unlock(wg->buffer_lock);
    }
    *buffer = &created->base;
    return NIB_OK;
}

void nib_wg_buffer_destroy(nib_buffer *buffer) {
    nib_wg *wg = nib_wg_of(buffer->gpu);
    if (buffer->host) {
        nib_mutex_lock(wg->buffer_lock);
        nib_wg_buffer **link = &wg->host_buffers;
        while (&(*link)->base != buffer)
            link = &(*link)->next;
        *link = (*link)->next;
        nib_mutex_unlock(wg->buffer_lock);
    }
    nib_wg_release(wg->host, NIB_WG_STORAGE, buffer->span.buffer);
    free(buffer->host);
    free(buffer);
}

const nib_buffer *nib_wg_find_host_buffer(nib_wg *wg, nib_span span) {
    nib_mutex_lock(wg->buffer_lock);
    const nib_wg_buffer *found = wg->host_buffers;
    while (found && found->base.span.buffer != span.buffer)
        found = found->next;
    nib_mutex_unlock(wg->buffer_lock);
    return found ? &found->base : NULL;
}
