// Running steps. A shape is planned and recorded once; all that differs between its steps is in the tables.
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "engine/context.h"
#include "ops/planners/kernels.h"

nib_slot *nib_next_slot(nib_context *context) {
    return &context->slots[context->submitted % NIB_STEPS_IN_FLIGHT];
}

static void plan_step(const nib_context *context, const nib_slot *slot, nib_step_shape shape, nib_plan *plan) {
    const nib_model *model = context->model;
    const nib_step_memory *memory = &context->memory;
    uint64_t table_bytes = memory->outputs.size + shape.rows * sizeof(nib_step_row);
    nib_plan_clear(plan);
    plan->gpu = model->gpu;
    plan->stage = "transfers";
    // As dispatches, so that a step has one kind of work and one kind of barrier.
    nib_plan_stream(plan, nib_subspan(slot->tables->span, 0, table_bytes),
                    nib_subspan(context->tables, 0, table_bytes));
    nib_forward(model, context->caches, context->options.sequence_tokens,
                &(nib_step){plan, &model->dims, memory, shape});
    plan->stage = "transfers";
    if (shape.sampling)
        nib_plan_stream(plan, memory->results, slot->results->span);
    if (shape.has_logprobs)
        nib_plan_stream(plan, memory->logprobs, slot->logprobs->span);
}

// The end of the run of dispatches, from `first` on, that have no barrier between them.
static size_t run_end(const nib_plan *plan, size_t first) {
    size_t end = first + 1;
    while (end < plan->count && plan->dispatches[end].concurrent)
        end++;
    return end;
}

static nib_status record(const nib_context *context, nib_recording *recording, nib_error *err) {
    nib_gpu *gpu = context->model->gpu;
    const nib_plan *plan = &recording->plan;
    NIB_TRY(nib_plan_status(plan, err));
    NIB_TRY(recording->cmd ? nib_cmd_reset(recording->cmd, err) : nib_cmd_create(gpu, &recording->cmd, err));
    if (!context->options.profile)
        return gpu->ops->cmd_record(recording->cmd, plan->dispatches, plan->count, err);
    NIB_TRY(nib_compile(gpu, plan->dispatches, plan->count, err));
    for (size_t first = 0; first < plan->count; first = run_end(plan, first)) {
        NIB_TRY(nib_cmd_mark(recording->cmd, err));
        NIB_TRY(nib_cmd_barrier(recording->cmd, err));
        NIB_TRY(gpu->ops->cmd_record(recording->cmd, plan->dispatches + first, run_end(plan, first) - first, err));
    }
    return nib_cmd_mark(recording->cmd, err);
}

nib_status nib_step_submit(nib_context *context, nib_step_shape shape, nib_error *err) {
    nib_slot *slot = nib_next_slot(context);
    // A profile wants the true count, for its bytes.
    if (!context->options.profile)
        shape.keys = nib_pow2_ceil(NIB_MAX(shape.keys, 256));
    nib_recording *found = NULL, *oldest = slot->recordings;
    for (nib_recording *r = slot->recordings; r < slot->recordings + NIB_RECORDINGS; r++) {
        if (r->last_used && memcmp(&r->shape, &shape, sizeof shape) == 0)
            found = r;
        if (r->last_used < oldest->last_used)
            oldest = r;
    }
    if (!found) {
        found = oldest;
        found->shape = shape;
        found->last_used = 0;
        plan_step(context, slot, shape, &found->plan);
        NIB_TRY(record(context, found, err));
    }
    NIB_TRY(nib_cmd_submit(found->cmd, err));
    found->last_used = ++context->submitted;
    slot->running = found;
    return NIB_OK;
}

static nib_stage *stage_named(nib_context *context, const char *name) {
    size_t i = 0;
    while (i < context->stage_count && i < NIB_MAX_STAGES - 1 && strcmp(context->stages[i].name, name) != 0)
        i++;
    if (i == context->stage_count)
        context->stages[context->stage_count++] = (nib_stage){name};
    return &context->stages[i];
}

static nib_status add_to_profile(nib_context *context, const nib_recording *recording, nib_error *err) {
    const nib_plan *plan = &recording->plan;
    uint32_t runs = 0;
    for (size_t first = 0; first < plan->count; first = run_end(plan, first))
        runs++;
    double *marks = NIB_NEW(double, runs + 1);
    nib_status status = marks ? nib_cmd_read_marks(recording->cmd, marks, runs + 1, err) : nib_out_of_memory(err);
    for (size_t i = 0, run = 0; i < plan->count && !status; i++) {
        nib_stage *stage = stage_named(context, plan->dispatches[i].stage);
        stage->dispatches++;
        stage->bytes += plan->dispatches[i].bytes;
        stage->operations += plan->dispatches[i].operations;
        if (!plan->dispatches[i].concurrent) {
            stage->seconds += marks[run + 1] - marks[run];
            run++;
        }
    }
    free(marks);
    return status;
}

nib_status nib_step_collect(nib_context *context, bool block, nib_slot **slot, nib_error *err) {
    nib_slot *oldest = &context->slots[context->finished % NIB_STEPS_IN_FLIGHT];
    bool finished = false;
    *slot = NULL;
    if (context->finished < context->submitted)
        NIB_TRY(context->model->gpu->ops->cmd_poll(oldest->running->cmd, block, &finished, err));
    if (!finished)
        return NIB_OK;
    context->finished++;
    *slot = oldest;
    return context->options.profile ? add_to_profile(context, oldest->running, err) : NIB_OK;
}

const nib_stage *nib_context_stage(const nib_context *context, size_t index) {
    return index < context->stage_count ? &context->stages[index] : NULL;
}

void nib_context_clear_stages(nib_context *context) {
    context->stage_count = 0;
}
