#include "engine/steps.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "gpu/fallback.h"
#include "gpu/submissions.h"
#include "kernels/plans.h"
#include "ops/hidden/hidden.h"
#include "ops/sample/sample.h"

enum { FEWEST_KEYS = 256 }; // below this, attention is planned the same way

_Static_assert((int)NIB_KEPT_PLANS > NIB_STEPS_IN_FLIGHT, "the plan that gives way must not be running");

typedef struct step_job {
    const nib_context *context;
    nib_step_shape shape;
} step_job;

static bool fetches_rows(const nib_slot *slot, const nib_step_shape *shape) {
    return slot->fetched && shape->rows && !shape->only_enters && !shape->head_drafts;
}

// A step starts by fetching its tables from its slot, and ends by leaving its results there. Those are dispatches too,
// so that it has one kind of work and one kind of barrier. They are planned for the first slot.
static nib_status plan_step(nib_plan *plan, const void *argument, nib_error *err) {
    const step_job *job = argument;
    const nib_context *context = job->context;
    const nib_step_memory *memory = &context->memory;
    const nib_slot *slot = &context->slots[0];
    if (job->shape.piece) {
        nib_transfer_plan(&context->staging.pieces[job->shape.piece - 1], plan);
        return nib_plan_status(plan, err);
    }
    uint64_t table_bytes = memory->outputs.size + job->shape.rows * sizeof(nib_step_row);
    if (job->shape.head_drafts)
        table_bytes = nib_draft_table_bytes(job->shape.rows, job->shape.head_drafts);
    plan->stage = "transfers";
    nib_plan_stream(plan, nib_subspan(slot->tables->span, 0, table_bytes), nib_subspan(memory->tables, 0, table_bytes));
    if (fetches_rows(slot, &job->shape)) {
        uint64_t bytes = job->shape.rows * nib_fetched_row_bytes(context->model);
        nib_plan_stream(plan, nib_subspan(slot->fetched->span, 0, bytes), nib_subspan(memory->fetched, 0, bytes));
    }
    nib_forward(context->model, context->cache.layers,
                &(nib_step){.plan = plan, .memory = memory, .shape = job->shape, .scratch.arenas = memory->scratch});
    plan->stage = "transfers";
    if (job->shape.sampling)
        nib_plan_stream(plan, memory->results, slot->results->span);
    if (job->shape.pools) {
        uint64_t bytes = sizeof(float) * job->shape.outputs * nib_embedding_stride(context->model);
        nib_plan_stream(plan, nib_subspan(memory->results, 0, bytes), nib_subspan(slot->results->span, 0, bytes));
    }
    if (job->shape.has_logprobs)
        nib_plan_stream(plan, memory->logprobs, slot->logprobs->span);
    return nib_plan_status(plan, err);
}

static nib_status plan_shape(const nib_context *context, nib_plan *plan, nib_step_shape shape, nib_error *err) {
    plan->gpu = context->model->gpu;
    return nib_plan_and_compile(plan, plan_step, &(step_job){context, shape}, err);
}

// In bytes read. On an H100, whose busy_threads are 128K, a dispatch costs as much as reading 7 MB.
double nib_estimate_dispatch(const nib_gpu *gpu) {
    enum { DISPATCH_BYTES_A_THREAD = 56 };
    return (double)DISPATCH_BYTES_A_THREAD * gpu->tuning.busy_threads;
}

double nib_estimate_step(const nib_context *context, nib_step_shape shape) {
    nib_gpu *gpu = context->model->gpu;
    nib_plan plan = {.gpu = gpu};
    shape.outputs = shape.rows;
    shape.keys = FEWEST_KEYS;
    shape.sampling = NIB_SAMPLE_GREEDY;
    nib_mutex_lock(gpu->planning);
    plan_step(&plan, &(step_job){context, shape}, NULL);
    nib_mutex_unlock(gpu->planning);
    double bytes = 1;
    for (size_t i = 0; i < plan.count; i++)
        bytes += plan.dispatches[i].bytes + nib_estimate_dispatch(gpu);
    nib_plan_free(&plan);
    return bytes;
}

static void move_span(nib_span *span, const nib_buffer *to) {
    *span = nib_subspan(to->span, 0, span->size);
}

// The index of the dispatch that reads the restrictions, or the plan's length.
static size_t find_restricted(const nib_step_plan *p) {
    size_t found = p->plan.count;
    for (size_t i = p->plan.count; p->shape.has_restrictions && i-- > 0;) {
        if (nib_sampler_restrictions(&p->plan.dispatches[i]))
            found = i;
        else if (found < p->plan.count)
            break;
    }
    return found;
}

// Points the plan's first and last dispatches at another slot.
static void aim_at_slot(nib_step_plan *p, const nib_slot *slot) {
    nib_dispatch *last = &p->plan.dispatches[p->plan.count - 1];
    move_span(nib_stream_source(&p->plan.dispatches[0]), slot->tables);
    if (fetches_rows(slot, &p->shape))
        move_span(nib_stream_source(&p->plan.dispatches[1]), slot->fetched);
    if (p->shape.has_restrictions)
        move_span(nib_sampler_restrictions(&p->plan.dispatches[find_restricted(p)]), slot->restrictions);
    if (p->shape.has_logprobs)
        move_span(nib_stream_destination(last--), slot->logprobs);
    if (p->shape.sampling || p->shape.pools)
        move_span(nib_stream_destination(last), slot->results);
}

static bool is_same_shape(const nib_step_shape *a, const nib_step_shape *b) {
    for (size_t i = 0; i < NIB_MAX_STEP_ADAPTERS; i++)
        if (a->adapters[i].number != b->adapters[i].number)
            return false;
    return a->rows == b->rows && a->outputs == b->outputs && a->keys == b->keys && a->sampling == b->sampling &&
           a->has_logprobs == b->has_logprobs && a->has_restrictions == b->has_restrictions &&
           a->has_drafts == b->has_drafts && a->head_drafts == b->head_drafts && a->only_enters == b->only_enters &&
           a->piece == b->piece;
}

// Finds the plan for a shape, or makes it in place of the one that has gone unused for longest. Each piece of a
// transfer needs a new one, which takes the place of the last for its buffer.
static nib_status find_plan(nib_context *context, nib_step_shape shape, nib_step_plan **found, nib_error *err) {
    nib_step_plan *oldest = context->plans;
    for (*found = context->plans; *found < context->plans + NIB_KEPT_PLANS; ++*found) {
        bool is_same = (*found)->last_used && is_same_shape(&(*found)->shape, &shape);
        if (is_same && !shape.piece)
            return NIB_OK;
        if (is_same)
            (*found)->last_used = 0;
        if (is_same || (*found)->last_used < oldest->last_used)
            oldest = *found;
    }
    *found = oldest;
    oldest->shape = shape;
    oldest->last_used = 0;
    for (size_t i = 0; i < NIB_STEPS_IN_FLIGHT; i++)
        oldest->recordings[i].count = 0;
    return plan_shape(context, &oldest->plan, shape, err);
}

static nib_status add_submission(nib_recording *recording, nib_gpu *gpu, nib_cmd **added, nib_error *err) {
    size_t before = recording->capacity;
    if (!nib_reserve((void *)&recording->cmds, &recording->capacity, recording->count + 1, sizeof(nib_cmd *)))
        return nib_out_of_memory(err);
    while (before < recording->capacity)
        recording->cmds[before++] = NULL;
    nib_cmd **cmd = &recording->cmds[recording->count++];
    NIB_TRY(*cmd ? nib_cmd_reset(*cmd, err) : nib_cmd_create(gpu, cmd, err));
    *added = *cmd;
    return NIB_OK;
}

// A queue with no clock goes untimed.
static nib_status record_timed(nib_recording *recording, const nib_dispatch *dispatches, size_t count, nib_error *err) {
    nib_cmd *cmd = recording->cmds[0];
    bool has_clock = nib_cmd_mark(cmd, NULL) == NIB_OK;
    NIB_TRY(cmd->gpu->ops->cmd_record(cmd, dispatches, count, err));
    for (size_t i = 0; i < count && has_clock; i++)
        recording->timed_work += nib_dispatch_work(&dispatches[i]);
    return has_clock ? nib_cmd_mark(cmd, err) : NIB_OK;
}

// A submission takes whole dispatches while they fit, or else a part of one that is too long by itself.
static nib_status record_range(nib_recording *recording, const nib_plan *plan, size_t start, size_t end, bool may_time,
                               nib_error *err) {
    double most = (double)recording->limit;
    for (nib_plan_cursor at = {.dispatch = start}; at.dispatch < end;) {
        nib_cmd *cmd;
        NIB_TRY(add_submission(recording, plan->gpu, &cmd, err));
        const nib_dispatch *first = &plan->dispatches[at.dispatch];
        size_t count = 0;
        for (double work = 0; at.dispatch + count < end && (work += nib_dispatch_work(&first[count])) <= most;)
            count++;
        if (count) {
            bool times = may_time && at.dispatch == 0 && count < end;
            NIB_TRY(times ? record_timed(recording, first, count, err)
                          : plan->gpu->ops->cmd_record(cmd, first, count, err));
            at.dispatch += count;
            continue;
        }
        uint32_t groups = NIB_MAX((uint32_t)(most / nib_dispatch_work(first) * nib_dispatch_groups(first)), 1);
        nib_dispatch part = nib_plan_take(plan, &at, &groups);
        NIB_TRY(plan->gpu->ops->cmd_record(cmd, &part, 1, err));
    }
    return NIB_OK;
}

// If the limit cuts a step, its first submission is timed, and in only one of the slots, since clocks take memory. With
// many keys the work is overstated, as if every row had them all.
static nib_status record(nib_recording *recording, const nib_step_plan *p, nib_error *err) {
    enum { FEW_KEYS = 4096 };
    size_t restricted = find_restricted(p);
    bool may_time = recording == p->recordings && p->shape.keys <= FEW_KEYS && nib_limit_may_rise(p->plan.gpu);
    NIB_TRY(record_range(recording, &p->plan, 0, restricted, may_time, err));
    recording->unrestricted = recording->count;
    return record_range(recording, &p->plan, restricted, p->plan.count, false, err);
}

static nib_status record_profiled(nib_recording *recording, const nib_step_plan *p, nib_error *err) {
    nib_cmd *cmd;
    recording->unrestricted = 0;
    NIB_TRY(add_submission(recording, p->plan.gpu, &cmd, err));
    return nib_profile_record(cmd, &p->plan, err);
}

static nib_recording *recording_of(const nib_context *context, const nib_slot *slot) {
    return &slot->plan->recordings[slot - context->slots];
}

static void write_restrictions(const nib_slot *slot) {
    for (const nib_claim *claim = slot->claims; slot->restricted && claim < slot->claims + slot->shape.outputs; claim++)
        if (claim->restrictions && claim->epoch == claim->sequence->epoch)
            nib_sequence_restrict(claim->sequence, claim->position, claim->restrictions);
}

static nib_status submit_sampling(nib_context *context, const nib_slot *slot, nib_error *err) {
    const nib_recording *recording = recording_of(context, slot);
    context->is_holding = false;
    write_restrictions(slot);
    for (size_t i = recording->unrestricted; i < recording->count; i++)
        NIB_TRY(nib_cmd_submit(recording->cmds[i], err));
    return NIB_OK;
}

// The masks are made while the layers run.
static nib_status submit(nib_context *context, const nib_slot *slot, nib_error *err) {
    nib_recording *recording = recording_of(context, slot);
    uint64_t limit = nib_submission_limit(context->model->gpu);
    if (recording->count == 0 || (recording->count > 1 && recording->limit != limit)) {
        *recording = (nib_recording){.cmds = recording->cmds, .capacity = recording->capacity, .limit = limit};
        NIB_TRY((context->options.profile ? record_profiled : record)(recording, slot->plan, err));
    }
    for (size_t i = 0; i < recording->unrestricted; i++)
        NIB_TRY(nib_cmd_submit(recording->cmds[i], err));
    context->is_holding = slot->awaits_token;
    return context->is_holding ? NIB_OK : submit_sampling(context, slot, err);
}

// Rounded up, so that a plan serves for many steps.
static uint32_t planned_keys(uint32_t keys) {
    return nib_pow2_ceil(NIB_MAX(keys, FEWEST_KEYS));
}

// A lone sequence's decoding steps, with each count of drafts that it may have, and its first step, which is the job's.
static nib_status plan_lone_steps(nib_plan *plan, const void *argument, nib_error *err) {
    step_job job = *(const step_job *)argument;
    const nib_draft_costs *costs = &job.context->draft_costs;
    NIB_TRY(plan_step(plan, &job, err));
    uint32_t most =
        nib_draft_length_within(NIB_MIN(costs->rows - 1, costs->looks_up ? NIB_MAX_DRAFTS : costs->model_most));
    for (uint32_t rows = 1; rows <= 1 + most; rows *= 2) {
        job.shape.rows = job.shape.outputs = rows;
        job.shape.has_drafts = rows > 1;
        NIB_TRY(plan_step(plan, &job, err));
    }
    job.shape = (nib_step_shape){
        .rows = 1, .outputs = 1, .keys = job.shape.keys, .sampling = job.shape.sampling, .head_drafts = 2};
    return job.context->memory.drafter ? plan_step(plan, &job, err) : NIB_OK;
}

// Pipelines compile side by side, so all of these take little longer than one step's, and no reply stops for them.
static nib_status compile_lone_steps(nib_context *context, nib_step_shape shape, nib_error *err) {
    if (shape.keys <= context->compiled_keys || context->options.profile || !shape.sampling ||
        context->options.sequences > 1 || context->draft_costs.rows <= 1)
        return NIB_OK;
    context->compiled_keys = shape.keys;
    nib_plan plan = {.gpu = context->model->gpu};
    nib_status status = nib_plan_and_compile(&plan, plan_lone_steps, &(step_job){context, shape}, err);
    nib_plan_free(&plan);
    return status;
}

nib_status nib_step_start(nib_context *context, nib_slot *slot, nib_error *err) {
    nib_step_shape shape = slot->shape;
    if (!context->options.profile) // a profile wants the true count, for its bytes
        shape.keys = planned_keys(shape.keys);
    NIB_TRY(compile_lone_steps(context, shape, err));
    NIB_TRY(find_plan(context, shape, &slot->plan, err));
    if (!shape.piece)
        aim_at_slot(slot->plan, slot);
    if (fetches_rows(slot, &shape))
        NIB_TRY(nib_fetch_rows(context->model, slot->rows, shape.rows, slot->fetched->host, err));
    if (context->slicer)
        write_restrictions(slot);
    else
        NIB_TRY(submit(context, slot, err));
    slot->plan->last_used = ++context->submitted;
    return NIB_OK;
}

nib_status nib_step_collect(nib_context *context, bool block, nib_slot **slot, nib_error *err) {
    *slot = NULL;
    if (context->finished == context->submitted)
        return NIB_OK;
    nib_slot *oldest = nib_slot_of_step(context, context->finished);
    if (context->is_holding && context->finished + 1 == context->submitted)
        NIB_TRY(submit_sampling(context, oldest, err));
    const nib_recording *recording = recording_of(context, oldest);
    // Each one, since WebGPU may report them in any order.
    for (size_t i = 0; i < recording->count; i++) {
        bool finished;
        NIB_TRY(context->model->gpu->ops->cmd_poll(recording->cmds[i], block, &finished, err));
        if (!finished)
            return NIB_OK;
    }
    context->finished++;
    *slot = oldest;
    double marks[2];
    if (recording->timed_work > 0 && nib_cmd_read_marks(recording->cmds[0], marks, 2, NULL) == NIB_OK)
        nib_note_submission(context->model->gpu, recording->timed_work, marks[1]);
    if (!context->options.profile)
        return NIB_OK;
    return nib_profile_add(&context->profile, recording->cmds[0], &oldest->plan->plan, err);
}

void nib_free_step_plans(nib_context *context) {
    for (nib_step_plan *p = context->plans; p < context->plans + NIB_KEPT_PLANS; p++) {
        for (nib_recording *r = p->recordings; r < p->recordings + NIB_STEPS_IN_FLIGHT; r++) {
            for (size_t i = 0; i < r->capacity; i++)
                nib_cmd_destroy(r->cmds[i]);
            free((void *)r->cmds);
        }
        nib_plan_free(&p->plan);
    }
}

nib_status nib_queue_shape(const nib_context *context, nib_compile_queue *queue, nib_step_shape shape, nib_error *err) {
    return nib_queue_pipelines(queue, plan_step, &(step_job){context, shape}, err);
}

// A layer's pipelines depend on the rows, the keys and whether every row is an output; the rest on the outputs alone.
// `usual` has what all these shapes share.
static nib_status compile_shapes(const nib_context *context, nib_compile_queue *queue, nib_step_shape usual,
                                 nib_error *err) {
    const nib_context_options *o = &context->options;
    uint32_t most_keys = planned_keys(o->sequence_tokens), most_samples = context->memory.max_samples;
    if (!usual.has_drafts)
        most_samples = NIB_MIN(most_samples, o->sequences);
    nib_step_shape prompt = usual, decoding = usual, mixed = usual;
    decoding.sampling = mixed.sampling = NIB_SAMPLE_RANDOM;
    decoding.has_logprobs = true;
    mixed.rows = o->batch;
    for (uint32_t rows = 1; rows <= o->batch; rows++) {
        bool may_decode = !usual.pools && rows <= most_samples;
        prompt.rows = decoding.rows = decoding.outputs = mixed.outputs = rows;
        prompt.outputs = usual.pools ? NIB_MIN(rows, context->memory.max_outputs) : 0;
        for (uint32_t keys = FEWEST_KEYS; keys <= most_keys; keys *= 2) {
            prompt.keys = decoding.keys = mixed.keys = keys;
            NIB_TRY(nib_queue_shape(context, queue, prompt, err));
            if (may_decode)
                NIB_TRY(nib_queue_shape(context, queue, decoding, err));
            if (may_decode && rows < o->batch)
                NIB_TRY(nib_queue_shape(context, queue, mixed, err));
        }
    }
    return NIB_OK;
}

static nib_status compile_with_drafts_too(const nib_context *context, nib_compile_queue *queue, nib_step_shape usual,
                                          nib_error *err) {
    NIB_TRY(compile_shapes(context, queue, usual, err));
    usual.has_drafts = true;
    return context->options.draft ? compile_shapes(context, queue, usual, err) : NIB_OK;
}

// A second draft has the pipelines of all the later ones.
static nib_status compile_head_steps(const nib_context *context, nib_compile_queue *queue, nib_error *err) {
    nib_step_shape shape = {.head_drafts = 2, .sampling = NIB_SAMPLE_RANDOM};
    uint32_t most_rows = NIB_MIN(context->options.sequences, context->draft_costs.rows / 2);
    for (shape.rows = shape.outputs = 1; shape.rows <= most_rows; shape.outputs = ++shape.rows)
        for (shape.keys = FEWEST_KEYS; shape.keys <= planned_keys(context->options.sequence_tokens); shape.keys *= 2)
            NIB_TRY(nib_queue_shape(context, queue, shape, err));
    return NIB_OK;
}

static bool is_first_with_adapter(const nib_sequence *s) {
    for (const nib_sequence *other = s->context->sequences; other < s; other++)
        if (other->adapter == s->adapter)
            return false;
    return true;
}

static nib_status compile_all(const nib_context *context, nib_compile_queue *queue, nib_error *err) {
    if (context->draft_context)
        NIB_TRY(compile_shapes(context->draft_context, queue, (nib_step_shape){0}, err));
    if (context->memory.drafter)
        NIB_TRY(compile_head_steps(context, queue, err));
    NIB_TRY(compile_with_drafts_too(context, queue, (nib_step_shape){.pools = context->options.embeds}, err));
    for (const nib_sequence *s = context->sequences; s < context->sequences + context->options.sequences; s++) {
        if (!s->adapter || !is_first_with_adapter(s))
            continue;
        // Twice, since the last of a step's adapters has other pipelines than those before it.
        nib_step_shape shape = {0};
        for (size_t i = 0; i < NIB_MIN(context->options.adapters, 2); i++)
            shape.adapters[i] = (nib_step_adapter){s->adapter->number, s->adapter->changes};
        NIB_TRY(compile_with_drafts_too(context, queue, shape, err));
    }
    return nib_compile_queued(queue, err);
}

nib_status nib_context_compile(nib_context *context, nib_error *err) {
    nib_gpu *gpu = context->model->gpu;
    nib_compile_queue queue = {.latest.gpu = gpu, .waiting.gpu = gpu};
    nib_status status = NIB_OK;
    // If a variant gives way, the shapes that came before it need others.
    for (uint32_t features = UINT32_MAX; !status && features != nib_gpu_features(gpu);) {
        features = nib_gpu_features(gpu);
        status = compile_all(context, &queue, err);
    }
    nib_plan_free(&queue.latest);
    nib_plan_free(&queue.waiting);
    return status;
}
