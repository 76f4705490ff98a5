#include "gpu/checks.h"

#include <inttypes.h>

#include "base/arith.h"
#include "base/error.h"
#include "gpu/backend.h"

static nib_status check_span(const nib_gpu *gpu, const char *op, const nib_span_use *use, nib_error *err) {
    nib_span *span = use->span;
    uint64_t needed = nib_sat_add(use->bytes, 3) / 4 * 4;
    if (needed == 0) {
        *span = (nib_span){0};
        return NIB_OK;
    }
    if (!span->buffer)
        return nib_fail(err, NIB_BAD_ARGUMENT, "%s: %s has no buffer", op, use->name);
    if (span->offset % gpu->info.span_alignment != 0)
        return nib_fail(err, NIB_BAD_ARGUMENT, "%s: the offset of %s is %" PRIu64 ", needs a multiple of %u", op,
                        use->name, span->offset, gpu->info.span_alignment);
    if (span->size < needed || nib_sat_add(span->offset, needed) > INT64_MAX)
        return nib_fail(err, NIB_BAD_ARGUMENT, "%s: %s has %" PRIu64 " bytes, needs %" PRIu64, op, use->name,
                        span->size, needed);
    span->size = needed;
    return NIB_OK;
}

static bool overlap(const nib_span *a, const nib_span *b) {
    return a->buffer == b->buffer && a->offset < b->offset + b->size && b->offset < a->offset + a->size;
}

nib_status nib_check_spans(const nib_gpu *gpu, const char *op, const nib_span_use *uses, size_t count, nib_error *err) {
    for (size_t i = 0; i < count; i++) {
        NIB_TRY(check_span(gpu, op, &uses[i], err));
        for (size_t j = 0; j < i; j++)
            if ((uses[i].written || uses[j].written) && overlap(uses[i].span, uses[j].span))
                return nib_fail(err, NIB_BAD_ARGUMENT, "%s: %s overlaps %s", op, uses[i].name, uses[j].name);
    }
    return NIB_OK;
}
