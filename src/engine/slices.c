#include "engine/slices.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "engine/costs.h"
#include "engine/draft_model.h"
#include "engine/schedule.h"
#include "engine/steps.h"

enum {
    MAX_SLICES = 8,
    FEWEST_THREADS_DIVISOR = 4, // a part of a dispatch keeps at least a quarter of the GPU busy
    MARKS_FOR_A_PART = 2,       // its own, and the one that ends the slice
};
// Of the budget: what a slice aims at, and from how long on a dispatch is cut rather than left for the next slice.
static const double AIM = 0.9, WORTH_CUTTING = 0.2;

typedef struct timed_part {
    nib_cost_key key;
    double share, seconds; // of the whole dispatch, and as estimated
} timed_part;

typedef struct slice {
    nib_cmd *cmd;
    uint32_t first_mark;
    uint32_t steps, draft_steps; // that end in it: the context's own, and its draft model's
    timed_part *parts;
    size_t part_count, part_capacity;
    double seconds; // estimated
} slice;

typedef struct nib_slicer {
    nib_costs costs;
    slice slices[MAX_SLICES];
    uint64_t recorded, retired;
    nib_context *in_step; // the context whose newest step is recorded only up to the cursor, or NULL
    nib_plan_cursor cursor;
    bool has_no_clock;
} nib_slicer;

nib_status nib_slicer_create(nib_context *context, nib_error *err) {
    context->slicer = NIB_NEW(nib_slicer, 1);
    return context->slicer ? NIB_OK : nib_out_of_memory(err);
}

void nib_slicer_destroy(nib_slicer *slicer) {
    for (size_t i = 0; slicer && i < MAX_SLICES; i++)
        free(slicer->slices[i].parts);
    free(slicer);
}

static nib_status mark(nib_context *context, nib_cmd *cmd, nib_error *err) {
    nib_status status = context->slicer->has_no_clock ? NIB_OK : nib_cmd_mark(cmd, err);
    if (status != NIB_UNSUPPORTED)
        return status;
    context->slicer->has_no_clock = true;
    nib_gpu_warn(cmd->gpu, "this queue has no clock, so slices are cut by a guess that suits a slow GPU");
    return NIB_OK;
}

// How many more of a dispatch's workgroups the slice takes. An empty slice takes some, whatever they cost.
static uint32_t groups_that_fit(const nib_context *context, const slice *s, const nib_dispatch *d, double whole,
                                double budget) {
    const nib_gpu *gpu = context->model->gpu;
    uint32_t groups = nib_dispatch_groups(d), left = groups - context->slicer->cursor.group;
    uint32_t fewest =
        NIB_MIN(NIB_MAX(gpu->tuning.busy_threads / FEWEST_THREADS_DIVISOR / d->pipeline->key.common.threads, 1), left);
    double fitting = (AIM * budget - s->seconds) / whole * groups;
    if (fitting >= left)
        return left;
    if (s->part_count == 0)
        return NIB_MAX((uint32_t)fitting, fewest);
    return whole > WORTH_CUTTING * budget && fitting >= fewest ? (uint32_t)fitting : 0;
}

static nib_status record_part(nib_context *context, slice *s, const nib_plan *plan, double budget, bool *is_full,
                              nib_error *err) {
    nib_slicer *slicer = context->slicer;
    const nib_dispatch *d = &plan->dispatches[slicer->cursor.dispatch];
    nib_cost_key key = nib_cost_key_of(d);
    double whole = nib_costs_estimate(&slicer->costs, key);
    uint32_t groups =
        s->cmd->mark_count + MARKS_FOR_A_PART <= NIB_MAX_MARKS ? groups_that_fit(context, s, d, whole, budget) : 0;
    *is_full = groups == 0;
    if (*is_full)
        return NIB_OK;
    if (!NIB_RESERVE(s->parts, s->part_capacity, s->part_count + 1))
        return nib_out_of_memory(err);
    nib_dispatch part = nib_plan_take(plan, &slicer->cursor, &groups);
    double share = (double)groups / key.groups;
    s->parts[s->part_count++] = (timed_part){.key = key, .share = share, .seconds = whole * share};
    s->seconds += whole * share;
    if (s->part_count == 1 || !plan->gpu->has_costly_marks)
        NIB_TRY(mark(context, s->cmd, err));
    NIB_TRY(nib_cmd_barrier(s->cmd, err));
    return plan->gpu->ops->cmd_record(s->cmd, &part, 1, err);
}

// The draft model goes first, since its work is finite, and a sequence is waiting for it.
static nib_status start_step(nib_context *context, nib_error *err) {
    nib_context *owner = context->draft_context;
    if (owner)
        nib_ask_draft_model(context);
    nib_slot *slot = owner ? nib_fill_step(owner, false) : NULL;
    if (!slot)
        slot = nib_fill_step(owner = context, false);
    context->slicer->in_step = slot ? owner : NULL;
    context->slicer->cursor = (nib_plan_cursor){0};
    return slot ? nib_step_start(owner, slot, err) : NIB_OK;
}

static nib_status fill_slice(nib_context *context, slice *s, double budget, nib_error *err) {
    nib_slicer *slicer = context->slicer;
    for (bool is_full = false; !is_full;) {
        if (!slicer->in_step)
            NIB_TRY(start_step(context, err));
        nib_context *owner = slicer->in_step;
        if (!owner)
            break;
        const nib_plan *plan = &nib_slot_of_step(owner, owner->submitted - 1)->plan->plan;
        NIB_TRY(record_part(context, s, plan, budget, &is_full, err));
        if (slicer->cursor.dispatch == plan->count) {
            ++*(owner == context ? &s->steps : &s->draft_steps);
            slicer->in_step = NULL;
        }
    }
    if (s->part_count == 0)
        return NIB_OK;
    NIB_TRY(mark(context, s->cmd, err));
    bool has_results = s->steps || s->draft_steps;
    return has_results && s->cmd->gpu->ops->cmd_show_host ? s->cmd->gpu->ops->cmd_show_host(s->cmd, err) : NIB_OK;
}

static nib_status check_call(const nib_context *context, const nib_cmd *cmd, nib_error *err) {
    if (!context->slicer)
        return nib_fail(err, NIB_BAD_ARGUMENT, "this context was created without is_sliced");
    if (!cmd || cmd->gpu != context->model->gpu)
        return nib_fail(err, NIB_BAD_ARGUMENT, "a slice needs a nib_cmd of the model's GPU");
    return nib_context_failure(context, err);
}

nib_status nib_context_record(nib_context *context, nib_cmd *cmd, double budget, bool *busy, nib_error *err) {
    NIB_TRY(check_call(context, cmd, err));
    nib_slicer *slicer = context->slicer;
    if (!(budget > 0))
        return nib_fail(err, NIB_BAD_ARGUMENT, "the budget is %g seconds, needs more than 0", budget);
    if (slicer->recorded - slicer->retired == MAX_SLICES)
        return nib_fail(err, NIB_BAD_ARGUMENT, "%d slices have not been retired, which is the most", MAX_SLICES);
    for (uint64_t i = slicer->retired; i < slicer->recorded; i++)
        if (slicer->slices[i % MAX_SLICES].cmd == cmd)
            return nib_fail(err, NIB_BAD_ARGUMENT, "this nib_cmd has a slice that has not been retired");
    slice *s = &slicer->slices[slicer->recorded % MAX_SLICES];
    *s = (slice){.cmd = cmd, .first_mark = cmd->mark_count, .parts = s->parts, .part_capacity = s->part_capacity};
    if (!fill_slice(context, s, budget, &context->failure) && s->part_count)
        slicer->recorded++;
    if (busy)
        *busy = nib_context_is_busy(context);
    return nib_context_failure(context, err);
}

// Where marks are costly a slice has only its first and its last, and its time is shared out as the estimates were.
static nib_status learn(nib_slicer *slicer, const slice *s, double *seconds, nib_error *err) {
    bool has_all_marks = !s->cmd->gpu->has_costly_marks;
    uint32_t count = s->first_mark + (has_all_marks ? (uint32_t)s->part_count : 1) + 1;
    double *marks = NIB_NEW(double, count);
    nib_status status = marks ? nib_cmd_read_marks(s->cmd, marks, count, err) : nib_out_of_memory(err);
    double total = status ? 0 : marks[count - 1] - marks[s->first_mark];
    for (size_t i = 0, at = s->first_mark; i < s->part_count && !status; i++, at++) {
        const timed_part *part = &s->parts[i];
        nib_costs_learn(&slicer->costs, part->key, part->share,
                        has_all_marks ? marks[at + 1] - marks[at] : total * part->seconds / s->seconds);
    }
    if (seconds)
        *seconds = total;
    free(marks);
    return status;
}

static void deliver(nib_context *context, uint32_t steps) {
    for (uint32_t i = 0; i < steps; i++)
        nib_deliver_step(context, nib_slot_of_step(context, context->finished++));
}

nib_status nib_context_retire(nib_context *context, nib_cmd *cmd, double *seconds, nib_error *err) {
    if (seconds)
        *seconds = 0;
    NIB_TRY(check_call(context, cmd, err));
    nib_slicer *slicer = context->slicer;
    uint64_t index = slicer->retired;
    while (index < slicer->recorded && slicer->slices[index % MAX_SLICES].cmd != cmd)
        index++;
    if (index == slicer->recorded)
        return NIB_OK;
    if (index != slicer->retired)
        return nib_fail(err, NIB_BAD_ARGUMENT, "slices have to be retired in the order in which they were recorded");
    bool finished; // polling is also what brings WebGPU's results to the host
    NIB_TRY(nib_cmd_poll(cmd, &finished, err));
    if (!finished)
        return nib_fail(err, NIB_BAD_ARGUMENT, "a slice can be retired only once its work has finished");
    const slice *s = &slicer->slices[index % MAX_SLICES];
    if (!slicer->has_no_clock)
        NIB_TRY(learn(slicer, s, seconds, err));
    deliver(context, s->steps);
    deliver(context->draft_context, s->draft_steps);
    slicer->retired++;
    return NIB_OK;
}
