// A sequence's tokens, pages and generation. Nothing here waits for the GPU: work in flight that is no longer wanted
// runs on, its results are dropped, and later steps, which come after it in the queue, overwrite what it wrote.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "engine/context.h"

enum { DEFAULT_REPEAT_WINDOW = 64 };

nib_status nib_sequence_create(nib_context *context, nib_sequence **sequence, nib_error *err) {
    nib_sequence *s = context->sequences, *end = s + context->options.sequences;
    *sequence = NULL;
    while (s < end && s->in_use)
        s++;
    if (s == end)
        return nib_fail(err, NIB_CONTEXT_FULL, "the context has room for %u sequences, and all are in use",
                        context->options.sequences);
    *s = (nib_sequence){context, true, NIB_NEW(nib_token, context->options.sequence_tokens),
                        .pages = NIB_NEW(uint32_t, context->memory.page_stride), .epoch = s->epoch};
    if (!s->tokens || !s->pages) {
        nib_sequence_destroy(s);
        return nib_out_of_memory(err);
    }
    *sequence = s;
    return NIB_OK;
}

void nib_sequence_destroy(nib_sequence *sequence) {
    if (!sequence)
        return;
    nib_sequence_cut(sequence, 0);
    free(sequence->tokens);
    free(sequence->pages);
    free(sequence->stop_tokens);
    free(sequence->logprobs);
    *sequence = (nib_sequence){.epoch = sequence->epoch};
}

// The most tokens that the sequence could hold now.
static uint32_t room(const nib_sequence *s) {
    return NIB_MIN((s->reserved + s->context->unreserved_pages) * NIB_PAGE_TOKENS, s->context->options.sequence_tokens);
}

// Gives the sequence pages for `length` tokens, or returns false.
bool nib_sequence_reserve(nib_sequence *s, uint32_t length) {
    if (length > room(s))
        return false;
    uint32_t pages = NIB_MAX(NIB_DIV_UP(length, NIB_PAGE_TOKENS), s->reserved);
    s->context->unreserved_pages -= pages - s->reserved;
    s->reserved = pages;
    return true;
}

// Ends any generation, and forgets all but the first `known` tokens.
void nib_sequence_cut(nib_sequence *s, uint32_t known) {
    nib_sequence_rewind(s, known);
    s->epoch++;
    s->ahead = s->to_sample = 0;
    s->ending = NIB_OUTCOME_IDLE;
    s->broken = false;
    s->known = known;
    s->length = NIB_MIN(s->length, known);
    s->goal = NIB_MIN(s->goal, known);
    uint32_t pages = NIB_MIN(NIB_DIV_UP(known, NIB_PAGE_TOKENS), s->reserved);
    s->context->unreserved_pages += s->reserved - pages;
    s->reserved = pages;
}

static nib_logprob *logprobs_at(const nib_sequence *s, uint32_t position) {
    return s->logprobs + (size_t)(position - s->first_sampled) * (1 + s->params.alternatives);
}

static void forget_logprobs(nib_sequence *s) {
    free(s->logprobs);
    s->logprobs = NULL;
}

void nib_sequence_receive(nib_sequence *s, nib_token token, const nib_logprob *logprobs) {
    if (token == NIB_BROKEN_TOKEN) {
        nib_sequence_cut(s, s->known);
        s->broken = true;
        return;
    }
    if (s->logprobs)
        memcpy(logprobs_at(s, s->known), logprobs, (1 + s->params.alternatives) * sizeof *logprobs);
    s->tokens[s->known++] = token;
    s->ahead--;
    for (uint32_t i = 0; i < s->params.stop_count; i++) {
        if (token == s->stop_tokens[i]) {
            nib_sequence_cut(s, s->known);
            s->ending = NIB_OUTCOME_STOP;
        }
    }
}

const nib_token *nib_sequence_tokens(const nib_sequence *sequence, size_t *count) {
    *count = sequence->length;
    return sequence->tokens;
}

size_t nib_sequence_reused(const nib_sequence *sequence) {
    return sequence->reused;
}

const nib_logprob *nib_sequence_logprobs(const nib_sequence *s, size_t *count) {
    *count = s->logprobs && s->length > s->first_sampled ? 1 + s->params.alternatives : 0;
    return *count ? logprobs_at(s, s->length - 1) : NULL;
}

void nib_sequence_truncate(nib_sequence *sequence, size_t length) {
    nib_sequence_cut(sequence, (uint32_t)NIB_MIN(length, sequence->length));
}

nib_status nib_sequence_append(nib_sequence *s, const nib_token *tokens, size_t count, nib_error *err) {
    uint32_t vocabulary = s->context->model->info.vocabulary;
    if (count > room(s) - s->length)
        return nib_fail(err, NIB_CONTEXT_FULL, "%llu tokens do not fit in a context with room for %u",
                        (unsigned long long)nib_sat_add(s->length, count), room(s));
    for (size_t i = 0; i < count; i++)
        if (tokens[i] >= vocabulary)
            return nib_fail(err, NIB_BAD_ARGUMENT, "token %u is outside the model's vocabulary of %u", tokens[i],
                            vocabulary);
    nib_sequence_cut(s, s->length);
    forget_logprobs(s);
    if (count)
        memmove(s->tokens + s->length, tokens, count * sizeof *tokens);
    s->goal = s->known = s->length += (uint32_t)count;
    nib_sequence_reserve(s, s->length);
    return NIB_OK;
}

static nib_status read_params(const nib_generate_params *theirs, nib_generate_params *p, nib_error *err) {
    NIB_TRY(NIB_READ_STRUCT(nib_generate_params, p, theirs, err));
    const struct {
        const char *name;
        float value, least, most;
    } ranges[] = {{"repeat_penalty", p->repeat_penalty, 0, 1e6F},
                  {"temperature", p->temperature, 0, 1e6F},
                  {"top_p", p->top_p, 0, 1},
                  {"min_p", p->min_p, 0, 1},
                  {"presence_penalty", p->presence_penalty, -100, 100},
                  {"frequency_penalty", p->frequency_penalty, -100, 100},
                  {"alternatives", (float)p->alternatives, 0, NIB_MAX_ALTERNATIVES}};
    for (size_t i = 0; i < NIB_COUNT(ranges); i++)
        if (!(ranges[i].value >= ranges[i].least && ranges[i].value <= ranges[i].most))
            return nib_fail(err, NIB_BAD_ARGUMENT, "%s is %g, needs to be from %g to %g", ranges[i].name,
                            (double)ranges[i].value, (double)ranges[i].least, (double)ranges[i].most);
    if (p->stop_count && !p->stop_tokens)
        return nib_fail(err, NIB_BAD_ARGUMENT, "stop_count is %u, and stop_tokens is NULL", p->stop_count);
    p->repeat_penalty = isnormal(p->repeat_penalty) ? p->repeat_penalty : 1;
    p->repeat_window = p->repeat_window ? p->repeat_window : DEFAULT_REPEAT_WINDOW;
    p->temperature = isnormal(p->temperature) ? p->temperature : 0;
    p->top_p = p->top_p > 0 ? p->top_p : 1;
    return NIB_OK;
}

nib_status nib_sequence_generate(nib_sequence *s, const nib_generate_params *params, nib_error *err) {
    nib_generate_params p;
    NIB_TRY(read_params(params, &p, err));
    if (s->length == 0)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the sequence has no token to go on from");
    p.alternatives = NIB_MIN(p.alternatives, s->context->model->info.vocabulary);
    uint64_t most = NIB_MIN(p.max_tokens ? p.max_tokens : UINT32_MAX, s->context->options.sequence_tokens - s->length);
    nib_token *stop_tokens = NIB_NEW(nib_token, p.stop_count);
    nib_logprob *logprobs = p.logprobs ? NIB_NEW(nib_logprob, most * (1 + p.alternatives)) : NULL;
    if (!stop_tokens || (p.logprobs && !logprobs)) {
        free(stop_tokens);
        free(logprobs);
        return nib_out_of_memory(err);
    }
    forget_logprobs(s);
    s->logprobs = logprobs;
    s->first_sampled = s->length;
    if (p.stop_count)
        memcpy(stop_tokens, p.stop_tokens, p.stop_count * sizeof *stop_tokens);
    free(s->stop_tokens);
    s->stop_tokens = stop_tokens;
    s->params = p;

    nib_sequence_cut(s, s->length);
    nib_sequence_rewind(s, s->length - 1); // logits are not kept, so the last token may have to run again
    s->to_sample = p.max_tokens ? p.max_tokens : UINT32_MAX;
    s->ending = NIB_OUTCOME_LIMIT;
    return NIB_OK;
}

nib_status nib_sequence_take(nib_sequence *s, nib_outcome *outcome, nib_token *token, nib_error *err) {
    if (s->length < s->known) {
        *token = s->tokens[s->length++];
        *outcome = NIB_OUTCOME_TOKEN;
        if (s->length < s->known || s->ending != NIB_OUTCOME_STOP)
            return NIB_OK;
    } else if (s->to_sample || s->ahead) {
        *outcome = NIB_OUTCOME_WAITING;
        return nib_context_failure(s->context, err);
    }
    *outcome = s->ending;
    s->ending = NIB_OUTCOME_IDLE;
    if (s->broken)
        return nib_fail(err, NIB_BAD_FILE, "the logits after token %u are not finite: the weights may be damaged",
                        s->length);
    return NIB_OK;
}
