// Nothing here waits for the GPU. Work in flight that is no longer wanted runs on and its results are dropped, and the
// cache undoes what it wrote.
#include "engine/sequence.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/half.h"
#include "engine/context.h"

enum { DEFAULT_REPEAT_WINDOW = 64, MAX_PREDICTION = 1 << 26 };

nib_status nib_sequence_create(nib_context *context, nib_sequence **sequence, nib_error *err) {
    nib_sequence *s = context->sequences, *end = s + context->options.sequences;
    *sequence = NULL;
    if (context->options.embeds)
        return nib_fail(err, NIB_UNSUPPORTED, "%s embeds texts, and does not generate",
                        context->model->info.generates ? "this context" : "the model");
    while (s < end && s->context)
        s++;
    if (s == end)
        return nib_fail(err, NIB_CONTEXT_FULL, "the context has room for %u sequences, and all are in use",
                        context->options.sequences);
    s->context = context;
    s->tokens = NIB_NEW(nib_token, context->options.sequence_tokens);
    if (!nib_cache_open(&context->cache, &s->cache) || !s->tokens) {
        nib_sequence_destroy(s);
        return nib_out_of_memory(err);
    }
    *sequence = s;
    return NIB_OK;
}

static void free_generation(nib_generation *g) {
    free(g->stop_tokens);
    free(g->logprobs);
    nib_restriction_free(&g->restriction);
    nib_drafts_free(&g->drafts);
}

void nib_sequence_destroy(nib_sequence *sequence) {
    if (!sequence)
        return;
    nib_sequence_cut(sequence, 0);
    nib_cache_close(&sequence->cache);
    free(sequence->tokens);
    free(sequence->transfer.saved);
    free_generation(&sequence->generation);
    *sequence = (nib_sequence){.epoch = sequence->epoch}; // steps in flight may still name it
}

uint32_t nib_sequence_waiting(const nib_sequence *s) {
    uint32_t end = s->generation.to_sample ? s->known + s->ahead : s->appended;
    return end > s->entered && !nib_is_restoring(&s->transfer) ? end - s->entered : 0;
}

void nib_sequence_rewind(nib_sequence *s, uint32_t position) {
    nib_cache_settle(&s->cache, s->tokens, s->known); // others may want the pages that it drops
    nib_cache_cut(&s->cache, position);
    s->entered = NIB_MIN(s->entered, s->cache.length);
}

void nib_sequence_cut(nib_sequence *s, uint32_t known) {
    nib_transfer_abandon(&s->transfer, &s->cache);
    nib_sequence_rewind(s, known);
    nib_cache_reserve(&s->cache, known);
    s->epoch++;
    s->known = known;
    s->ahead = 0;
    s->length = NIB_MIN(s->length, known);
    s->appended = NIB_MIN(s->appended, known);
    s->generation.to_sample = 0;
    s->generation.ending = NIB_OUTCOME_IDLE;
    s->generation.failure.status = NIB_OK;
    nib_restriction_free(&s->generation.restriction);
    nib_drafts_free(&s->generation.drafts);
    if (s->generation.unscored)
        s->generation.first_scored = UINT32_MAX;
    s->generation.unscored = 0;
}

static void end_with(nib_sequence *s, nib_outcome ending) {
    nib_sequence_cut(s, s->known);
    s->generation.ending = ending;
}

static void fail_with(nib_sequence *s, const nib_error *failure) {
    nib_sequence_cut(s, s->known);
    s->generation.failure = *failure;
}

nib_step_output nib_sequence_sampler(const nib_sequence *s, uint32_t position) {
    const nib_generate_params *p = &s->generation.params;
    bool penalizes = p->presence_penalty != 0 || p->frequency_penalty != 0;
    return (nib_step_output){
        .position = position - 1,
        .sequence = (uint32_t)(s - s->context->sequences),
        .repeat_window = p->repeat_window,
        .repeat_penalty = p->repeat_penalty,
        .temperature = p->temperature,
        .top_p = p->top_p,
        .min_p = p->min_p,
        .top_k = p->top_k,
        .seed_low = (uint32_t)p->seed,
        .seed_high = (uint32_t)(p->seed >> 32),
        .counted = penalizes ? nib_generated_before(&s->generation, position) : 0,
        .presence_penalty = p->presence_penalty,
        .frequency_penalty = p->frequency_penalty,
    };
}

bool nib_sequence_wants_drafts(const nib_sequence *s) {
    return s->generation.to_sample && nib_drafts_are_due(&s->generation.drafts, &s->context->draft_costs, s->ahead);
}

bool nib_sequence_can_draft(const nib_sequence *s) {
    return nib_sequence_wants_drafts(s) && s->ahead == 0 && nib_sequence_waiting(s) == 1;
}

uint32_t nib_sequence_place_drafts(nib_sequence *s, const nib_token *tokens, uint32_t count) {
    nib_generation *g = &s->generation;
    count = NIB_MIN(NIB_MIN(count, g->to_sample - 1), nib_cache_room(&s->cache) - s->known - 1);
    // A long run keeps a recurrent state only at its end, and one at a page's end is what others can go on from.
    if (s->context->cache.has_states)
        count = NIB_MIN(count, NIB_MAX(NIB_ROUND_UP(s->known, NIB_PAGE_TOKENS) - s->known, NIB_STATEFUL_DRAFTS));
    nib_error failure;
    if (g->restriction.matcher &&
        nib_token_matcher_count_allowed(g->restriction.matcher, tokens, count, &count, &failure)) {
        fail_with(s, &failure);
        return 0;
    }
    count = g->drafts.unchecked = nib_draft_length_within(count);
    memmove(s->tokens + s->known, tokens, count * sizeof *tokens);
    nib_cache_reserve(&s->cache, s->known + count + 1);
    return count;
}

void nib_sequence_restrict(nib_sequence *s, uint32_t position, void *bytes) {
    nib_generation *g = &s->generation;
    nib_restriction_row row = {.drafts = s->tokens + s->known,
                               .draft_count = g->drafts.unchecked ? position - s->known : 0,
                               .vocabulary = s->context->model->info.vocabulary,
                               .mask = s->context->mask,
                               .bytes = bytes};
    nib_error failure;
    if (nib_restriction_write(&g->restriction, &g->params, &row, &failure))
        fail_with(s, &failure);
    else if (!row.allows_any && !g->dead_end) // it is no failure yet, since a draft before it may be rejected
        g->dead_end = position;
}

static size_t logprobs_a_token(const nib_generation *g) {
    return 1 + (size_t)g->params.alternatives;
}

static nib_logprob *logprobs_at(const nib_generation *g, uint32_t position) {
    return g->logprobs + (position - g->first_scored) * logprobs_a_token(g);
}

void nib_sequence_receive_score(nib_sequence *s, const nib_logprob *logprobs) {
    nib_generation *g = &s->generation;
    memcpy(logprobs_at(g, g->start - g->unscored--), logprobs, logprobs_a_token(g) * sizeof *logprobs);
}

static bool is_stop(const nib_generation *g, nib_token token) {
    for (uint32_t i = 0; i < g->params.stop_count; i++)
        if (token == g->stop_tokens[i])
            return true;
    return false;
}

// The rows of the drafts that are left, and the samples after them, are dropped.
static void reject_drafts(nib_sequence *s) {
    nib_generation *g = &s->generation;
    s->rejected_drafts += g->drafts.unchecked;
    g->to_sample += g->drafts.unchecked;
    s->ahead -= g->drafts.unchecked;
    g->drafts.unchecked = g->dead_end = 0;
    s->epoch++;
    nib_sequence_rewind(s, s->known);
    nib_cache_reserve(&s->cache, s->known + 1);
}

static void check_draft(nib_sequence *s, nib_token token) {
    nib_drafts *drafts = &s->generation.drafts;
    nib_drafts_receive(drafts, &s->context->draft_costs, token, s->tokens[s->known]);
    if (drafts->unchecked && token == s->tokens[s->known]) {
        drafts->unchecked--;
        s->accepted_drafts++;
    } else if (drafts->unchecked) {
        reject_drafts(s);
    }
}

static nib_status check_sample(const nib_sequence *s, nib_token token, nib_error *err) {
    if (s->known == s->generation.dead_end)
        return nib_fail(err, NIB_UNSUPPORTED, "the reply cannot go on: the model has no token that is allowed here");
    if (token == NIB_BROKEN_TOKEN)
        return nib_fail(err, NIB_BAD_FILE, "the logits after token %u are not finite: the weights may be damaged",
                        s->known);
    return NIB_OK;
}

void nib_sequence_receive(nib_sequence *s, nib_token token, const nib_logprob *logprobs) {
    nib_generation *g = &s->generation;
    nib_error failure;
    if (check_sample(s, token, &failure)) {
        fail_with(s, &failure);
        return;
    }
    check_draft(s, token);
    if (g->logprobs)
        memcpy(logprobs_at(g, s->known), logprobs, logprobs_a_token(g) * sizeof *logprobs);
    s->tokens[s->known++] = token;
    s->ahead--;
    if (is_stop(g, token))
        end_with(s, NIB_OUTCOME_STOP);
    else if (g->restriction.matcher && nib_token_matcher_take(g->restriction.matcher, token, &failure))
        fail_with(s, &failure);
    else if (nib_restriction_is_complete(&g->restriction))
        end_with(s, NIB_OUTCOME_COMPLETE);
}

const nib_token *nib_sequence_tokens(const nib_sequence *sequence, size_t *count) {
    *count = sequence->length;
    return sequence->tokens;
}

size_t nib_sequence_reused(const nib_sequence *sequence) {
    return sequence->reused;
}

void nib_sequence_count_drafts(const nib_sequence *sequence, size_t *accepted, size_t *rejected) {
    *accepted = sequence->accepted_drafts;
    *rejected = sequence->rejected_drafts;
}

const nib_logprob *nib_sequence_logprobs_at(const nib_sequence *s, size_t position, size_t *count) {
    const nib_generation *g = &s->generation;
    *count =
        g->logprobs && !g->unscored && position >= g->first_scored && position < s->length ? logprobs_a_token(g) : 0;
    return *count ? logprobs_at(g, (uint32_t)position) : NULL;
}

const nib_logprob *nib_sequence_logprobs(const nib_sequence *s, size_t *count) {
    return nib_sequence_logprobs_at(s, s->length > s->generation.start ? s->length - 1 : 0, count);
}

void nib_sequence_truncate(nib_sequence *sequence, size_t length) {
    nib_sequence_cut(sequence, (uint32_t)NIB_MIN(length, sequence->length));
}

void nib_sequence_accept(nib_sequence *s, uint32_t count) {
    free(s->generation.logprobs);
    s->generation.logprobs = NULL;
    s->appended = s->known = s->length += count;
    nib_cache_reserve(&s->cache, s->length);
    nib_cache_checkpoint(&s->cache, s->length);
}

static nib_status check_tokens(const nib_sequence *s, const nib_token *tokens, size_t count, nib_error *err) {
    uint32_t vocabulary = s->context->model->info.vocabulary;
    for (size_t i = 0; i < count; i++)
        if (tokens[i] >= vocabulary)
            return nib_fail(err, NIB_BAD_ARGUMENT, "token %u is outside the model's vocabulary of %u", tokens[i],
                            vocabulary);
    return NIB_OK;
}

nib_status nib_sequence_append(nib_sequence *s, const nib_token *tokens, size_t count, nib_error *err) {
    uint32_t room = nib_cache_room(&s->cache);
    if (count > room - s->length)
        return nib_fail(err, NIB_CONTEXT_FULL, "%llu tokens do not fit in a context with room for %u",
                        (unsigned long long)nib_sat_add(s->length, count), room);
    NIB_TRY(check_tokens(s, tokens, count, err));
    nib_sequence_cut(s, s->length);
    if (count)
        memmove(s->tokens + s->length, tokens, count * sizeof *tokens);
    nib_sequence_accept(s, (uint32_t)count);
    return NIB_OK;
}

nib_status nib_sequence_set_adapter(nib_sequence *s, const nib_adapter *adapter, float strength, nib_error *err) {
    static const float MOST_STRENGTH = 100;
    if (adapter && !(fabsf(strength) <= MOST_STRENGTH))
        return nib_fail(err, NIB_BAD_ARGUMENT, "the strength is %g, needs to be from %g to %g", (double)strength,
                        (double)-MOST_STRENGTH, (double)MOST_STRENGTH);
    if (adapter && (adapter->model != s->context->model || adapter->uploader))
        return nib_fail(err, NIB_BAD_ARGUMENT, "the adapter is %s",
                        adapter->uploader ? "not ready" : "another model's");
    if (adapter && !s->context->options.adapters)
        return nib_fail(err, NIB_BAD_ARGUMENT, "this context was created without room for `adapters`");
    adapter = isnormal(strength) ? adapter : NULL;
    strength = adapter ? strength : 0;
    if (adapter == s->adapter && strength == s->strength)
        return NIB_OK;
    nib_sequence_cut(s, s->length);
    nib_sequence_rewind(s, 0);
    nib_cache_checkpoint(&s->cache, s->length);
    s->adapter = adapter;
    s->strength = strength;
    s->cache.root = adapter ? 1ULL << 63 | (uint64_t)adapter->number << 32 | nib_float_bits(strength) : 0;
    return NIB_OK;
}

nib_status nib_sequence_assign(nib_sequence *s, const nib_token *tokens, size_t count, size_t *kept, nib_error *err) {
    size_t shared = 0;
    while (shared < NIB_MIN(count, s->length) && s->tokens[shared] == tokens[shared])
        shared++;
    if (kept)
        *kept = shared;
    nib_sequence_truncate(s, shared);
    return nib_sequence_append(s, shared ? tokens + shared : tokens, count - shared, err);
}

static nib_status read_params(const nib_generate_params *theirs, nib_generate_params *p, nib_error *err) {
    static const float MOST_FACTOR = 1e6F, MOST_PENALTY = 100;
    NIB_TRY(NIB_READ_STRUCT(nib_generate_params, p, theirs, err));
    const struct {
        const char *name;
        float value, least, most;
    } ranges[] = {{"repeat_penalty", p->repeat_penalty, .most = MOST_FACTOR},
                  {"temperature", p->temperature, .most = MOST_FACTOR},
                  {"top_p", p->top_p, .most = 1},
                  {"min_p", p->min_p, .most = 1},
                  {"presence_penalty", p->presence_penalty, .least = -MOST_PENALTY, .most = MOST_PENALTY},
                  {"frequency_penalty", p->frequency_penalty, .least = -MOST_PENALTY, .most = MOST_PENALTY},
                  {"alternatives", (float)p->alternatives, .most = NIB_MAX_ALTERNATIVES}};
    for (size_t i = 0; i < NIB_COUNT(ranges); i++)
        if (!(ranges[i].value >= ranges[i].least && ranges[i].value <= ranges[i].most))
            return nib_fail(err, NIB_BAD_ARGUMENT, "%s is %g, needs to be from %g to %g", ranges[i].name,
                            (double)ranges[i].value, (double)ranges[i].least, (double)ranges[i].most);
    if (p->stop_count && !p->stop_tokens)
        return nib_fail(err, NIB_BAD_ARGUMENT, "stop_count is %u, and stop_tokens is NULL", p->stop_count);
    if (p->prediction_count > MAX_PREDICTION || (p->prediction_count && !p->prediction))
        return nib_fail(err, NIB_BAD_ARGUMENT, "the prediction has %u tokens%s, and the limit is %d",
                        p->prediction_count, p->prediction ? "" : " at NULL", MAX_PREDICTION);
    // A GPU may read a subnormal as zero, so one means what zero does.
    p->repeat_penalty = isnormal(p->repeat_penalty) ? p->repeat_penalty : 1;
    p->repeat_window = p->repeat_window ? p->repeat_window : DEFAULT_REPEAT_WINDOW;
    p->temperature = isnormal(p->temperature) ? p->temperature : 0;
    p->top_p = p->top_p > 0 ? p->top_p : 1;
    return NIB_OK;
}

static nib_status prepare_drafts(const nib_sequence *s, nib_generation *g, uint32_t most_tokens, nib_error *err) {
    nib_generate_params *p = &g->params;
    nib_lookup_texts texts = {.prediction = p->prediction,
                              .prediction_count = p->prediction_count,
                              .tokens = s->tokens,
                              .count = s->length,
                              .room = most_tokens,
                              .starts_reply = p->resumed == 0};
    NIB_TRY(check_tokens(s, p->prediction, p->prediction_count, err));
    return !s->context->options.draft || nib_drafts_create(&g->drafts, &texts) ? NIB_OK : nib_out_of_memory(err);
}

static nib_status prepare_generation(const nib_sequence *s, nib_generation *g, nib_error *err) {
    nib_generate_params *p = &g->params;
    uint32_t vocabulary = s->context->model->info.vocabulary, resumed = NIB_MIN(p->resumed, s->length);
    p->alternatives = NIB_MIN(p->alternatives, vocabulary);
    g->to_sample = p->max_tokens ? p->max_tokens : UINT32_MAX;
    g->first_scored = p->logprobs && p->prompt_logprobs ? 1 : g->start;
    g->unscored = g->start - g->first_scored;
    uint32_t most = NIB_MIN(g->to_sample, s->context->options.sequence_tokens - s->length);
    NIB_TRY(prepare_drafts(s, g, most, err));
    g->stop_tokens = NIB_NEW(nib_token, p->stop_count);
    g->logprobs = p->logprobs ? NIB_NEW(nib_logprob, ((uint64_t)g->unscored + most) * logprobs_a_token(g)) : NULL;
    if (!g->stop_tokens || (p->logprobs && !g->logprobs))
        return nib_out_of_memory(err);
    if (p->stop_count)
        memcpy(g->stop_tokens, p->stop_tokens, p->stop_count * sizeof *g->stop_tokens);
    p->stop_tokens = g->stop_tokens;
    return nib_restriction_create(&g->restriction, p, vocabulary, s->tokens + s->length - resumed, resumed, err);
}

nib_status nib_sequence_generate(nib_sequence *s, const nib_generate_params *params, nib_error *err) {
    nib_generation g = {.start = s->length, .ending = NIB_OUTCOME_LIMIT};
    NIB_TRY(read_params(params, &g.params, err));
    if (s->length == 0)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the sequence has no token to go on from");
    nib_status status = prepare_generation(s, &g, err);
    if (status) {
        free_generation(&g);
        return status;
    }
    nib_sequence_cut(s, s->length);
    nib_sequence_rewind(s, g.first_scored - 1); // logits are not kept, so tokens may have to run again
    nib_cache_checkpoint(&s->cache, s->length);
    free_generation(&s->generation);
    s->generation = g;
    if (nib_restriction_is_complete(&g.restriction))
        end_with(s, NIB_OUTCOME_COMPLETE);
    return NIB_OK;
}

nib_status nib_sequence_take(nib_sequence *s, nib_outcome *outcome, nib_token *token, nib_error *err) {
    nib_generation *g = &s->generation;
    if (s->length < s->known) {
        *token = s->tokens[s->length++];
        *outcome = NIB_OUTCOME_TOKEN;
        if (s->length < s->known || g->ending != NIB_OUTCOME_STOP)
            return NIB_OK;
    } else if (g->to_sample || s->ahead || g->unscored) {
        *outcome = NIB_OUTCOME_WAITING;
        return nib_context_failure(s->context, err);
    }
    *outcome = g->ending;
    g->ending = NIB_OUTCOME_IDLE;
    nib_status status = g->failure.status;
    if (status && err)
        *err = g->failure;
    return status;
}
