// A plan: work as a list of dispatches with their costs. Ops append to it, and any stretch of it can be recorded.
#ifndef NIB_GPU_PLAN_H
#define NIB_GPU_PLAN_H

#include "gpu/shader.h"

// Only Vulkan has these.
typedef struct nib_image_use {
    uint64_t view; // 0 for none
    uint32_t layout;
    bool is_written;
} nib_image_use;

typedef struct nib_dispatch {
    struct nib_pipeline *pipeline; // the back end's
    nib_span spans[NIB_MAX_BINDINGS];
    nib_image_use image;
    struct {
        nib_common_params common;
        uint32_t own[NIB_MAX_PARAM_WORDS - sizeof(nib_common_params) / sizeof(uint32_t)];
    } params;
    uint32_t groups[3];
    bool concurrent;          // needs no barrier after the dispatch before it
    const char *stage;        // static; what a profile calls it
    double bytes, operations; // the least memory traffic and arithmetic that it needs
} nib_dispatch;

// The first failure sticks, so that ops need not check each step.
typedef struct nib_plan {
    nib_gpu *gpu;
    nib_dispatch *dispatches;
    size_t count, capacity;
    const char *stage; // given to what is appended
    nib_error error;
    // Its pipelines must not depend on how many rows there are, or how many keys. Then no sum's order does, nor
    // anything that a driver's compiler chooses, and a row gets the same bits in any batch.
    bool is_batch_invariant;
} nib_plan;

// The count of rows for which to choose a pipeline.
static inline uint32_t nib_planned_rows(const nib_plan *plan, uint32_t rows) {
    enum { INVARIANT_ROWS = 4 }; // more would slow one stream, and fewer would slow prompts
    return plan->is_batch_invariant ? INVARIANT_ROWS : rows;
}

void nib_plan_append(nib_plan *plan, const nib_dispatch *dispatch);

// Drops the barrier before the dispatch with this index, if there is one. It has to be independent of all those since
// the barrier before that.
void nib_plan_overlap(nib_plan *plan, size_t index);

void nib_plan_clear(nib_plan *plan);
void nib_plan_free(nib_plan *plan);

static inline uint32_t nib_dispatch_groups(const nib_dispatch *dispatch) {
    return dispatch->params.common.groups;
}

// In operations. A small GPU does about ten in the time that it takes to read a byte.
static inline double nib_dispatch_work(const nib_dispatch *dispatch) {
    return dispatch->operations + 10 * dispatch->bytes;
}

typedef struct nib_plan_cursor {
    size_t dispatch;
    uint32_t group;
} nib_plan_cursor;

// The next *groups workgroups of the dispatch at the cursor, which moves past them. It may take fewer, and says so. Not
// for the sort, whose workgroups look to each other.
nib_dispatch nib_plan_take(const nib_plan *plan, nib_plan_cursor *cursor, uint32_t *groups);

// Copies the plan's failure, if it has one, to `err`.
nib_status nib_plan_status(const nib_plan *plan, nib_error *err);

#define nib_plan_fail(plan, ...) ((plan)->error.status ? (void)0 : nib_error_set(&(plan)->error, __VA_ARGS__))

static inline nib_span nib_subspan(nib_span span, uint64_t offset, uint64_t size) {
    return (nib_span){span.buffer, span.offset + offset, size};
}

#endif
