#include "engine/draft_model.h"

static nib_sequence *mirror_of(const nib_context *context, const nib_sequence *s) {
    return &context->draft_context->sequences[s - context->sequences];
}

// A mirror that has no room, or lacks a token, only costs its sequence the drafts.
static bool follow(nib_sequence *mirror, const nib_sequence *s) {
    return nib_sequence_assign(mirror, s->tokens, s->known, NULL, NULL) == NIB_OK;
}

// It has no constraint, whose masks would make each of its steps wait for the one before.
static void start_drafting(nib_sequence *mirror, const nib_sequence *s, uint32_t count) {
    const nib_generation *g = &s->generation;
    nib_generate_params params = g->params;
    params.max_tokens = count;
    params.resumed = nib_generated_before(g, s->known);
    params.logprobs = false;
    params.constraint = NULL;
    params.bias_count = params.prediction_count = 0;
    if (follow(mirror, s))
        nib_sequence_generate(mirror, &params, NULL);
}

static void update_mirror(const nib_context *context, nib_sequence *s) {
    nib_sequence *mirror = mirror_of(context, s);
    nib_drafts *drafts = &s->generation.drafts;
    if (!s->generation.to_sample) {
        if (mirror->known > s->known)
            nib_sequence_truncate(mirror, s->known);
        return;
    }
    if (drafts->mirroring == NIB_MIRROR_STALE) { // so that the two run the prompt side by side
        follow(mirror, s);
        drafts->mirroring = NIB_MIRROR_FOLLOWS;
    }
    if (drafts->mirroring == NIB_MIRROR_DRAFTS || !nib_sequence_can_draft(s))
        return;
    nib_draft_choice choice = nib_drafts_choose(drafts, &context->draft_costs);
    if (choice.uses_model) {
        start_drafting(mirror, s, choice.count);
        drafts->mirroring = NIB_MIRROR_DRAFTS;
    }
}

void nib_ask_draft_model(nib_context *context) {
    nib_count_streams(context);
    for (uint32_t i = 0; i < context->options.sequences; i++)
        update_mirror(context, &context->sequences[i]);
}

bool nib_has_model_drafts(const nib_sequence *s) {
    if (s->generation.drafts.mirroring != NIB_MIRROR_DRAFTS)
        return false;
    const nib_sequence *mirror = mirror_of(s->context, s);
    return !mirror->generation.to_sample && !mirror->ahead;
}

uint32_t nib_take_model_drafts(nib_sequence *s, nib_token tokens[NIB_MAX_DRAFTS]) {
    nib_sequence *mirror = mirror_of(s->context, s);
    uint32_t count = 0;
    nib_outcome outcome;
    while (mirror->length < mirror->known && !nib_sequence_take(mirror, &outcome, &tokens[count], NULL) &&
           tokens[count] < s->context->model->info.vocabulary)
        count++;
    return count;
}
