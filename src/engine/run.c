// Running a context that is not sliced. The core is submit and poll, and the calls that block are loops around it.
#include "base/arith.h"
#include "base/error.h"
#include "engine/draft_model.h"
#include "engine/schedule.h"
#include "engine/steps.h"

// With `block`, waits for the oldest step, if there is one.
static nib_status collect(nib_context *context, bool block, nib_error *err) {
    for (nib_slot *slot;; block = false) {
        NIB_TRY(nib_step_collect(context, block, &slot, err));
        if (!slot)
            return NIB_OK;
        nib_deliver_step(context, slot);
    }
}

static nib_status start_steps(nib_context *context, bool may_hold, nib_error *err) {
    for (nib_slot *slot; (slot = nib_fill_step(context, may_hold));)
        NIB_TRY(nib_step_start(context, slot, err));
    return NIB_OK;
}

static nib_status advance(nib_context *context, bool block, nib_error *err) {
    bool waits_for_drafts = block && !nib_has_steps_in_flight(context);
    NIB_TRY(collect(context, block, err));
    if (context->draft_context) {
        NIB_TRY(collect(context->draft_context, waits_for_drafts, err));
        nib_ask_draft_model(context);
        NIB_TRY(start_steps(context->draft_context, false, err));
    }
    // A caller that only polls may not be back for a frame, and other sequences would stand still until then.
    return start_steps(context, (block || context->options.sequences == 1) && !context->options.profile, err);
}

static nib_status refuse_slices(const nib_context *context, nib_error *err) {
    return context->slicer ? nib_fail(err, NIB_BAD_ARGUMENT, "a sliced context runs only through nib_context_record")
                           : NIB_OK;
}

static nib_status run(nib_context *context, bool block, bool *busy, nib_error *err) {
    NIB_TRY(refuse_slices(context, err));
    if (!context->failure.status)
        advance(context, block, &context->failure);
    if (busy)
        *busy = nib_context_is_busy(context);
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

// Runs the sequence up to `end`, a batch at a time. If a batch has more logits than a step can give, steps with no
// rows give the rest from the residual that it left.
static nib_status compute_logits(nib_sequence *s, uint32_t first, uint32_t end, float *logits, nib_error *err) {
    nib_context *context = s->context;
    while (context->finished < context->submitted)
        NIB_TRY(collect(context, true, err));
    nib_sequence_rewind(s, NIB_MIN(s->entered, first));
    for (uint32_t batch_start = 0; first < end;) {
        bool needs_rows = first >= s->entered;
        if (needs_rows)
            batch_start = s->entered;
        nib_slot *slot = nib_fill_step_from(s, needs_rows ? end - s->entered : 0);
        for (; first < s->entered && slot->shape.outputs < context->memory.max_outputs; first++)
            slot->outputs[slot->shape.outputs++] = (nib_step_output){.row = first - batch_start};
        NIB_TRY(nib_step_start(context, slot, err));
        NIB_TRY(collect(context, true, err));
        size_t count = (size_t)slot->shape.outputs * context->model->info.vocabulary;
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
