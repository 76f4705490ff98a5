#include "ops/scratch.h"

#include <inttypes.h>

#include "base/arith.h"
#include "base/error.h"

void nib_scratch_next_block(nib_scratch *scratch) {
    scratch->turn ^= 1;
    scratch->taken = 0;
}

// Taking the smallest that fits leaves room for the block's other spans in whatever order they are asked for.
nib_span nib_scratch_take(nib_scratch *scratch, uint64_t size, nib_plan *plan) {
    nib_span *buffers = scratch->arenas.buffers[scratch->turn], *fitting = NULL, *largest = NULL;
    for (nib_span *buffer = buffers; buffer < buffers + NIB_ARENA_BUFFERS; buffer++) {
        if (scratch->taken >> (buffer - buffers) & 1)
            continue;
        if (buffer->size >= size && (!fitting || buffer->size < fitting->size))
            fitting = buffer;
        if (!largest || buffer->size > largest->size)
            largest = buffer;
    }
    if (!fitting && scratch->grows && largest) {
        fitting = largest;
        fitting->size = size;
    }
    if (!fitting) {
        nib_plan_fail(plan, NIB_NO_MEMORY, "%s found no scratch buffer of %" PRIu64 " bytes", plan->stage, size);
        return (nib_span){0};
    }
    scratch->taken |= 1U << (fitting - buffers);
    return *fitting;
}

nib_status nib_arenas_allocate(nib_arenas *arenas, nib_buffers *buffers, nib_error *err) {
    for (size_t arena = 0; arena < NIB_COUNT(arenas->buffers); arena++)
        for (nib_span *span = arenas->buffers[arena]; span < arenas->buffers[arena] + NIB_ARENA_BUFFERS; span++)
            if (span->size)
                NIB_TRY(nib_buffers_add(buffers, span->size, span, err));
    return NIB_OK;
}
