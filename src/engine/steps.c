// Running steps. A shape is planned and recorded once; all that differs between its steps is in the tables.
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "engine/context.h"
#include "gpu/fallback.h"
#include "kernels/plans.h"

enum { FEWEST_KEYS = 256 };

nib_slot *nib_next_slot(nib_context *context) {
    return &context->slots[context->submitted % context->slot_count];
}

typedef struct step_job {
    const nib_context *context;
    const nib_slot *slot;
    nib_step_shape shape;
} step_job;

static nib_status plan_step(nib_plan *plan, const void *job, nib_error *err) {
    const nib_context *context = ((const step_job *)job)->context;
    const nib_slot *slot = ((const step_job *)job)->slot;
    nib_step_shape shape = ((const step_job *)job)->shape;
    const nib_model *model = context->model;
    const nib_step_memory *memory = &context->memory;
    uint64_t table_bytes = memory->outputs.size + shape.rows * sizeof(nib_step_row);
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
    return nib_plan_status(plan, err);
}

// The end of the run of dispatches, from `first` on, that have no barrier between them.
static size_t run_end(const nib_plan *plan, size_t first) {
    size_t end = first + 1;
    while (end < plan->count && plan->dispatches[end].concurrent)
        end++;
    return end;
}

static nib_status add_submission(nib_recording *r, nib_error *err) {
    size_t before = r->cmd_capacity;
    if (!nib_reserve((void *)&r->cmds, &r->cmd_capacity, r->cmd_count + 1, sizeof(nib_cmd *)))
        return nib_out_of_memory(err);
    while (before < r->cmd_capacity)
        r->cmds[before++] = NULL;
    nib_cmd **cmd = &r->cmds[r->cmd_count++];
    return *cmd ? nib_cmd_reset(*cmd, err) : nib_cmd_create(r->plan.gpu, cmd, err);
}

static nib_status record_profiled(nib_recording *recording, nib_error *err) {
    const nib_plan *plan = &recording->plan;
    NIB_TRY(add_submission(recording, err));
    nib_cmd *cmd = recording->cmds[0];
    for (size_t first = 0; first < plan->count; first = run_end(plan, first)) {
        NIB_TRY(nib_cmd_mark(cmd, err));
        NIB_TRY(nib_cmd_barrier(cmd, err));
        NIB_TRY(plan->gpu->ops->cmd_record(cmd, plan->dispatches + first, run_end(plan, first) - first, err));
    }
    return nib_cmd_mark(cmd, err);
}

// A submission takes whole dispatches while they fit, or else a part of one that is too long by itself.
static nib_status record(nib_recording *recording, nib_error *err) {
    const nib_plan *plan = &recording->plan;
    double most = 1e9 * plan->gpu->tuning.submission_work;
    for (nib_plan_cursor at = {0}; at.dispatch < plan->count;) {
        NIB_TRY(add_submission(recording, err));
        nib_cmd *cmd = recording->cmds[recording->cmd_count - 1];
        const nib_dispatch *first = &plan->dispatches[at.dispatch];
        size_t count = 0;
        for (double work = 0; at.dispatch + count < plan->count && (work += nib_dispatch_work(&first[count])) <= most;)
            count++;
        if (count) {
            NIB_TRY(plan->gpu->ops->cmd_record(cmd, first, count, err));
            at.dispatch += count;
            continue;
        }
        uint32_t groups = NIB_MAX((uint32_t)(most / nib_dispatch_work(first) * nib_dispatch_groups(first)), 1);
        nib_dispatch part = nib_plan_take(plan, &at, &groups);
        NIB_TRY(plan->gpu->ops->cmd_record(cmd, &part, 1, err));
    }
    return NIB_OK;
}

nib_status nib_step_start(nib_context *context, nib_step_shape shape, nib_error *err) {
    nib_slot *slot = nib_next_slot(context);
    // A profile wants the true count, for its bytes.
    if (!context->options.profile)
        shape.keys = nib_pow2_ceil(NIB_MAX(shape.keys, FEWEST_KEYS));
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
        found->last_used = found->cmd_count = 0;
        found->plan.gpu = context->model->gpu;
        NIB_TRY(nib_plan_and_compile(&found->plan, plan_step, &(step_job){context, slot, shape}, err));
        if (!context->slicer)
            NIB_TRY((context->options.profile ? record_profiled : record)(found, err));
    }
    for (size_t i = 0; i < found->cmd_count; i++)
        NIB_TRY(nib_cmd_submit(found->cmds[i], err));
    found->last_used = ++context->submitted;
    slot->running = found;
    return NIB_OK;
}

static nib_status compile_shape(const nib_context *context, nib_plan *plan, nib_step_shape shape, nib_error *err) {
    return nib_plan_and_compile(plan, plan_step, &(step_job){context, context->slots, shape}, err);
}

// A layer's pipelines depend on the rows, the keys and whether every row is an output; the rest on the outputs alone.
static nib_status compile_shapes(const nib_context *context, nib_plan *plan, nib_error *err) {
    const nib_context_options *o = &context->options;
    uint32_t most_keys = nib_pow2_ceil(NIB_MAX(o->sequence_tokens, FEWEST_KEYS));
    for (uint32_t rows = 1; rows <= o->batch; rows++) {
        bool may_decode = rows <= NIB_MIN(o->sequences, context->max_outputs);
        for (uint32_t keys = FEWEST_KEYS; keys <= most_keys; keys *= 2) {
            NIB_TRY(compile_shape(context, plan, (nib_step_shape){rows, 0, keys}, err));
            if (may_decode)
                NIB_TRY(compile_shape(context, plan, (nib_step_shape){rows, rows, keys, NIB_SAMPLE_RANDOM, true}, err));
        }
        if (may_decode && rows < o->batch)
            NIB_TRY(compile_shape(context, plan, (nib_step_shape){o->batch, rows, most_keys, NIB_SAMPLE_RANDOM}, err));
    }
    return NIB_OK;
}

nib_status nib_context_compile(nib_context *context, nib_error *err) {
    nib_plan plan = {context->model->gpu};
    nib_status status = NIB_OK;
    // If a variant gives way, the shapes that came before it need others.
    for (uint32_t features = UINT32_MAX; !status && features != nib_gpu_features(plan.gpu);) {
        features = nib_gpu_features(plan.gpu);
        status = compile_shapes(context, &plan, err);
    }
    nib_plan_free(&plan);
    return status;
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
    nib_status status = marks ? nib_cmd_read_marks(recording->cmds[0], marks, runs + 1, err) : nib_out_of_memory(err);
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
    nib_slot *oldest = &context->slots[context->finished % context->slot_count];
    bool finished = context->finished < context->submitted;
    *slot = NULL;
    // Each one, since WebGPU may report them in any order.
    for (size_t i = 0; finished && i < oldest->running->cmd_count; i++)
        NIB_TRY(context->model->gpu->ops->cmd_poll(oldest->running->cmds[i], block, &finished, err));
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
