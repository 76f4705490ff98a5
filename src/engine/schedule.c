// Choosing each step's rows, and handing its results to the sequences.
#include "base/arith.h"
#include "base/error.h"
#include "engine/context.h"

static uint32_t index_of(const nib_sequence *s) {
    return (uint32_t)(s - s->context->sequences);
}

static void add_rows(nib_sequence *s, nib_slot *slot, nib_step_shape *shape, uint32_t count) {
    for (uint32_t end = s->fed + count; s->fed < end; s->fed++)
        slot->rows[shape->rows++] = (nib_step_row){s->fed < s->known ? s->tokens[s->fed] : NIB_SAMPLED_TOKEN, s->fed,
                                                   index_of(s), nib_sequence_next_page(s)};
    shape->keys = NIB_MAX(shape->keys, s->fed);
}

// Samples from the row that was added last.
static void add_sample(nib_sequence *s, nib_slot *slot, nib_step_shape *shape) {
    const nib_generate_params *p = &s->params;
    bool penalizes = p->presence_penalty != 0 || p->frequency_penalty != 0;
    slot->claims[shape->outputs] = (nib_claim){s, s->epoch};
    slot->outputs[shape->outputs++] =
        (nib_step_output){shape->rows - 1,
                          s->fed - 1,
                          index_of(s),
                          p->repeat_window,
                          p->repeat_penalty,
                          p->temperature,
                          p->top_p,
                          p->min_p,
                          p->top_k,
                          (uint32_t)p->seed,
                          (uint32_t)(p->seed >> 32),
                          penalizes ? NIB_MIN(p->resumed, s->first_sampled) + s->fed - s->first_sampled : 0,
                          p->presence_penalty,
                          p->frequency_penalty,
                          p->logprobs ? 1 + p->alternatives : 0};
    shape->has_logprobs |= p->logprobs;
    if (shape->sampling != NIB_SAMPLE_RANDOM)
        shape->sampling = p->temperature > 0 ? NIB_SAMPLE_RANDOM : NIB_SAMPLE_GREEDY;
    s->ahead++;
    s->to_sample--;
}

// How many rows a sequence has waiting.
static uint32_t waiting(const nib_sequence *s) {
    uint32_t end = s->to_sample ? s->known + s->ahead : s->goal;
    return end > s->fed ? end - s->fed : 0;
}

static void add_sequence(nib_sequence *s, nib_slot *slot, nib_step_shape *shape) {
    const nib_context *context = s->context;
    uint32_t count = NIB_MIN(waiting(s), context->options.batch - shape->rows);
    // A prompt's pieces end with a page, where another sequence may have run the next.
    if (context->options.reuses_prefixes && count < waiting(s) && count > NIB_PAGE_TOKENS)
        count -= (s->fed + count) % NIB_PAGE_TOKENS;
    bool samples = s->to_sample && count == waiting(s);
    if (count == 0 || (samples && shape->outputs == context->max_outputs))
        return;
    if (samples && !nib_sequence_reserve(s, s->fed + count + 1)) {
        s->to_sample = 0;
        s->ending = NIB_OUTCOME_FULL;
        return;
    }
    add_rows(s, slot, shape, count);
    if (samples)
        add_sample(s, slot, shape);
}

// Tokens that were found in the cache have a step of their own. Its last row is repeated, so that it has one shape.
static nib_step_shape enter_prefixes(nib_context *context, nib_slot *slot) {
    nib_step_shape shape = {0};
    for (nib_sequence *s = context->sequences; s < context->sequences + context->options.sequences; s++) {
        if (s->in_use)
            nib_sequence_find_prefix(s, NIB_MIN(s->fed + waiting(s), s->known));
        if (s->fed < s->found)
            add_rows(s, slot, &shape, NIB_MIN(s->found - s->fed, context->options.batch - shape.rows));
    }
    if (shape.rows == 0)
        return (nib_step_shape){0};
    for (nib_step_row last = slot->rows[shape.rows - 1]; shape.rows < context->options.batch;)
        slot->rows[shape.rows++] = last;
    return (nib_step_shape){shape.rows, .only_enters = true};
}

// Sequences that are decoding go first, so that a long prompt does not stall them. The first in line changes each step.
nib_step_shape nib_fill_step(nib_context *context) {
    if (context->submitted - context->finished == context->slot_count)
        return (nib_step_shape){0};
    nib_slot *slot = nib_next_slot(context);
    nib_step_shape shape = enter_prefixes(context, slot);
    uint32_t count = context->options.sequences;
    for (uint32_t i = 0; i < 2 * count && !shape.only_enters; i++) {
        nib_sequence *s = &context->sequences[(context->submitted + i) % count];
        if (i < count ? waiting(s) == 1 : waiting(s) > 1)
            add_sequence(s, slot, &shape);
    }
    return shape;
}

void nib_deliver_step(const nib_slot *slot) {
    const nib_token *tokens = slot->results->host;
    const nib_logprob *logprobs = slot->logprobs->host;
    for (uint32_t i = 0; slot->running->shape.sampling && i < slot->running->shape.outputs; i++)
        if (slot->claims[i].epoch == slot->claims[i].sequence->epoch)
            nib_sequence_receive(slot->claims[i].sequence, tokens[i], logprobs + (size_t)i * NIB_LOGPROB_ENTRIES);
}

// With `block`, waits for the oldest step, if there is one.
static nib_status collect(nib_context *context, bool block, nib_error *err) {
    for (nib_slot *slot;; block = false) {
        NIB_TRY(nib_step_collect(context, block, &slot, err));
        if (!slot)
            return NIB_OK;
        nib_deliver_step(slot);
    }
}

static nib_status advance(nib_context *context, bool block, nib_error *err) {
    NIB_TRY(collect(context, block, err));
    for (nib_step_shape shape; (shape = nib_fill_step(context)).rows;)
        NIB_TRY(nib_step_start(context, shape, err));
    return NIB_OK;
}

static nib_status refuse_slices(const nib_context *context, nib_error *err) {
    return context->slicer ? nib_fail(err, NIB_BAD_ARGUMENT, "a sliced context runs only through nib_context_record")
                           : NIB_OK;
}

nib_status nib_context_failure(const nib_context *context, nib_error *err) {
    if (context->failure.status && err)
        *err = context->failure;
    return context->failure.status;
}

static nib_status run(nib_context *context, bool block, bool *busy, nib_error *err) {
    NIB_TRY(refuse_slices(context, err));
    if (!context->failure.status)
        advance(context, block, &context->failure);
    if (busy)
        *busy = !context->failure.status && context->finished < context->submitted;
    return nib_context_failure(context, err);
}

nib_status nib_context_poll(nib_context *context, bool *busy, nib_error *err) {
    return run(context, false, busy, err);
}

nib_status nib_context_wait(nib_context *context, bool *busy, nib_error *err) {
    return run(context, true, busy, err);
}

nib_status nib_sequence_next(nib_sequence *sequence, nib_outcome *outcome, nib_token *token, nib_error *err) {
    for (;;) {
        NIB_TRY(nib_sequence_take(sequence, outcome, token, err));
        if (*outcome != NIB_OUTCOME_WAITING)
            return NIB_OK;
        NIB_TRY(nib_context_wait(sequence->context, NULL, err));
    }
}

// Runs the sequence up to `end`, a batch at a time. Each batch's logits come in as many steps as they need.
static nib_status compute_logits(nib_sequence *s, uint32_t first, uint32_t end, float *logits, nib_error *err) {
    nib_context *context = s->context;
    size_t vocabulary = context->model->info.vocabulary;
    while (context->finished < context->submitted)
        NIB_TRY(collect(context, true, err));
    nib_sequence_rewind(s, NIB_MIN(s->fed, first));
    for (uint32_t batch_start = s->fed; first < end;) {
        nib_slot *slot = nib_next_slot(context);
        nib_step_shape shape = {0};
        if (first >= s->fed) {
            batch_start = s->fed;
            add_rows(s, slot, &shape, NIB_MIN(end - s->fed, context->options.batch));
        }
        for (; first < s->fed && shape.outputs < context->max_outputs; first++)
            slot->outputs[shape.outputs++] = (nib_step_output){first - batch_start};
        NIB_TRY(nib_step_start(context, shape, err));
        NIB_TRY(collect(context, true, err));
        size_t count = shape.outputs * vocabulary;
        NIB_TRY(nib_gpu_read(context->model->gpu, context->memory.logits, logits, count * sizeof *logits, err));
        logits += count;
    }
    return NIB_OK;
}

nib_status nib_sequence_logits(nib_sequence *s, size_t first, size_t count, float *logits, nib_error *err) {
    nib_context *context = s->context;
    NIB_TRY(refuse_slices(context, err));
    if (first > s->length || count > s->length - first || (count && !logits))
        return nib_fail(err, NIB_BAD_ARGUMENT, "logits were asked for %zu tokens from %zu on, in a sequence of %u%s",
                        count, first, s->length, logits ? "" : ", with nowhere to put them");
    nib_sequence_cut(s, s->length);
    if (!context->failure.status && count)
        compute_logits(s, (uint32_t)first, (uint32_t)(first + count), logits, &context->failure);
    return nib_context_failure(context, err);
}
