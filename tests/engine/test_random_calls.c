// engine_random_calls MODEL [RUNS]: seeded runs of random calls on the toy model, each with a context of its own.
#include <stdio.h>

#include "base/arith.h"
#include "engine/toy.h"
#include "nibble/state.h"

enum {
    MAX_SEQUENCES = 5,
    MAX_TOKENS = 1500,
    CALLS = 400,
    FRAMES = 3,
    LOGIT_ROWS = 70,
    MOST_STATES = 32,
    PREDICTED = 100
};

static const char *model_path;
static uint32_t runs = 40;

// What the caller of a sequence believes it to hold.
typedef struct client {
    nib_sequence *sequence; // NULL while it is preempted
    nib_token tokens[MAX_TOKENS];
    uint32_t length;
    bool is_saving;
    bool is_generating, wants_logprobs, scores_prompt, is_constrained;
    uint32_t start; // of its reply
    nib_logit_bias ban;
    nib_token stop;
    uint32_t limit; // the length at which max_tokens is reached
} client;

typedef struct run {
    toy *toy;
    uint64_t seed;
    client clients[MAX_SEQUENCES];
    nib_cmd *frames[FRAMES];
    uint32_t frame;
    size_t generated, reused, restored, accepted, rejected;
    void *states[MOST_STATES]; // they last, since a transfer may still read one
    size_t state_sizes[MOST_STATES], state_count;
} run;

static uint32_t below(run *r, uint32_t limit) {
    return random_below(&r->seed, limit);
}

// Small numbers are as likely as large ones.
static uint32_t some_count(run *r) {
    return 1 + below(r, 2U << below(r, 9));
}

static void append(run *r, client *c, const nib_token *tokens, uint32_t count) {
    nib_status status = nib_sequence_append(c->sequence, tokens, count, NULL);
    if (status) {
        assert_int_equal(status, NIB_CONTEXT_FULL);
        return;
    }
    assert_true(c->length + count <= r->toy->context->options.sequence_tokens);
    memmove(c->tokens + c->length, tokens, count * sizeof *tokens);
    c->length += count;
    c->is_generating = false;
}

static void append_new(run *r, client *c) {
    nib_token tokens[512];
    uint32_t count = some_count(r), kinds = 1 + below(r, TOY_TOKENS);
    for (uint32_t i = 0; i < count; i++)
        tokens[i] = below(r, kinds);
    append(r, c, tokens, count);
}

static void cut_to(client *c, uint32_t length) {
    nib_sequence_truncate(c->sequence, length);
    c->length = length;
    c->is_generating = false;
}

static void cut(run *r, client *c) {
    uint32_t count = some_count(r);
    cut_to(c, c->length - NIB_MIN(count, c->length));
}

// Takes most of a text that some sequence has or had, and keeps what the two share or else starts anew.
static void copy_text(run *r, client *c) {
    client other = r->clients[below(r, r->toy->context->options.sequences)];
    uint32_t dropped = some_count(r) - 1, end = other.length - NIB_MIN(dropped, other.length), shared = 0;
    for (bool keeps = below(r, 2); keeps && shared < NIB_MIN(end, c->length); shared += keeps)
        keeps = c->tokens[shared] == other.tokens[shared];
    cut_to(c, shared);
    append(r, c, other.tokens + shared, end - shared);
}

// The token that follows `length` of the client's, in its reply.
static nib_token next_token(const client *c, uint32_t length) {
    uint32_t mask = c->is_constrained ? toy_mask(length - c->start) : UINT32_MAX;
    mask &= c->ban.token < TOY_TOKENS ? ~(1U << c->ban.token) : UINT32_MAX;
    return toy_next_among(c->tokens, length, mask);
}

// The reply to come, with some tokens changed.
static uint32_t predict(run *r, client *c, nib_token *prediction) {
    uint32_t count = NIB_MIN(below(r, PREDICTED), MAX_TOKENS - c->length), tokens_per_error = some_count(r);
    for (uint32_t i = 0; i < count; i++) {
        c->tokens[c->length + i] = next_token(c, c->length + i);
        prediction[i] = below(r, tokens_per_error) ? c->tokens[c->length + i] : below(r, TOY_TOKENS);
    }
    return count;
}

static void generate(run *r, client *c) {
    if (c->length == 0)
        return;
    c->is_constrained = below(r, 3) == 0;
    c->stop = c->is_constrained ? TOY_TOKENS : below(r, 3 * TOY_TOKENS);
    c->wants_logprobs = below(r, 4) == 0;
    c->scores_prompt = c->wants_logprobs && below(r, 4) == 0;
    c->ban = (nib_logit_bias){below(r, 4 * TOY_TOKENS), -INFINITY};
    c->start = c->length;
    nib_generate_params params = {.struct_size = sizeof params,
                                  .stop_tokens = &c->stop,
                                  .stop_count = 1,
                                  .logprobs = c->wants_logprobs,
                                  .prompt_logprobs = c->scores_prompt,
                                  .constraint = c->is_constrained ? toy_constraint() : NULL,
                                  .biases = &c->ban,
                                  .bias_count = c->ban.token < TOY_TOKENS,
                                  .temperature = (float)below(r, 2)};
    nib_token prediction[PREDICTED];
    params.prediction = prediction;
    params.prediction_count = r->toy->context->options.draft ? predict(r, c, prediction) : 0;
    params.max_tokens = below(r, 4) ? some_count(r) : 0;
    ASSERT_OK(nib_sequence_generate(c->sequence, &params, &err));
    c->limit = params.max_tokens ? c->length + params.max_tokens : UINT32_MAX;
    c->is_generating = true;
}

// As the server does when the cache is full: the text is kept, and run again later.
static void preempt(run *r, client *c) {
    size_t accepted, rejected;
    nib_sequence_count_drafts(c->sequence, &accepted, &rejected);
    r->accepted += accepted;
    r->rejected += rejected;
    r->reused += nib_sequence_reused(c->sequence);
    nib_sequence_destroy(c->sequence);
    c->sequence = NULL;
    c->is_generating = false;
}

static void resume(run *r, client *c) {
    uint32_t length = c->length;
    ASSERT_OK(nib_sequence_create(r->toy->context, &c->sequence, &err));
    c->length = 0;
    append(r, c, c->tokens, length);
    generate(r, c);
}

static void ask_logits(run *r, client *c) {
    uint32_t back = some_count(r), first = c->length - NIB_MIN(back, c->length);
    uint32_t count = below(r, NIB_MIN(c->length - first, LOGIT_ROWS) + 1), vocabulary = r->toy->model->info.vocabulary;
    float *logits = must_alloc((size_t)count * vocabulary, sizeof *logits);
    ASSERT_OK(nib_sequence_logits(c->sequence, first, count, logits, &err));
    for (size_t i = 0; i < count; i++)
        assert_true(logits[i * vocabulary] == toy_logit(c->tokens, first + i + 1));
    free(logits);
    c->is_generating = false;
}

static void save(run *r, client *c) {
    (void)r;
    ASSERT_OK(nib_sequence_save(c->sequence, &err));
    c->is_generating = false;
    c->is_saving = true;
}

static void keep_state(run *r, client *c) {
    if (!c->is_saving || nib_sequence_is_transferring(c->sequence) || r->state_count == MOST_STATES)
        return;
    c->is_saving = false;
    if (!nib_sequence_take_state(c->sequence, &r->states[r->state_count], &r->state_sizes[r->state_count], NULL))
        r->state_count++;
}

static void restore(run *r, client *c) {
    if (r->state_count == 0)
        return;
    uint32_t which = below(r, (uint32_t)r->state_count);
    bool has_cache;
    nib_status status = nib_sequence_restore(c->sequence, r->states[which], r->state_sizes[which], &has_cache, NULL);
    if (status) {
        assert_int_equal(status, NIB_CONTEXT_FULL);
        return;
    }
    assert_true(has_cache);
    nib_token *tokens;
    size_t count;
    ASSERT_OK(nib_state_tokens(r->states[which], r->state_sizes[which], &tokens, &count, &err));
    memcpy(c->tokens, tokens, count * sizeof *tokens);
    nib_free(tokens);
    c->length = (uint32_t)count;
    c->is_generating = false;
    r->restored += count;
}

static void check_scores(run *r, const client *c) {
    for (uint32_t i = 0, position = c->start - 1; i < 5 && position; i++, position = below(r, c->start)) {
        size_t count;
        const nib_logprob *own = nib_sequence_logprobs_at(c->sequence, position, &count);
        assert_int_equal(count, c->scores_prompt);
        assert_true(!own || (own->token == c->tokens[position] && own->value == toy_logit(c->tokens, position)));
    }
}

static void check_token(run *r, client *c, nib_token token, nib_outcome outcome) {
    size_t count;
    const nib_logprob *logprobs = nib_sequence_logprobs(c->sequence, &count);
    assert_true(c->is_generating && c->length < c->limit);
    assert_int_equal(token, next_token(c, c->length));
    if (c->length == c->start)
        check_scores(r, c);
    assert_int_equal(outcome == NIB_OUTCOME_STOP, token == c->stop);
    assert_int_equal(count, c->wants_logprobs);
    if (count)
        assert_int_equal(logprobs->token, token);
    c->tokens[c->length++] = token;
    r->generated++;
}

// Returns whether there was a token.
static bool take(run *r, client *c) {
    nib_outcome outcome;
    nib_token token;
    ASSERT_OK(nib_sequence_take(c->sequence, &outcome, &token, &err));
    assert_int_equal(outcome == NIB_OUTCOME_IDLE, !c->is_generating);
    if (outcome == NIB_OUTCOME_TOKEN || outcome == NIB_OUTCOME_STOP)
        check_token(r, c, token, outcome);
    if (outcome == NIB_OUTCOME_LIMIT)
        assert_int_equal(c->length, c->limit);
    if (outcome != NIB_OUTCOME_TOKEN && outcome != NIB_OUTCOME_IDLE)
        assert_int_equal(outcome == NIB_OUTCOME_COMPLETE,
                         c->is_constrained && c->length == c->start + TOY_CONSTRAINED_TOKENS);
    c->is_generating = outcome == NIB_OUTCOME_TOKEN || outcome == NIB_OUTCOME_WAITING;
    return outcome == NIB_OUTCOME_TOKEN;
}

static nib_cmd *retire_frame(run *r) {
    nib_cmd *cmd = r->frames[r->frame++ % FRAMES];
    ASSERT_OK(nib_cmd_wait(cmd, &err));
    ASSERT_OK(nib_context_retire(r->toy->context, cmd, NULL, &err));
    ASSERT_OK(nib_cmd_reset(cmd, &err));
    return cmd;
}

// Returns whether work remains.
static bool advance(run *r) {
    nib_context *context = r->toy->context;
    bool busy;
    if (context->options.is_sliced) {
        nib_cmd *cmd = retire_frame(r);
        ASSERT_OK(nib_context_record(context, cmd, 1e-6 * some_count(r), &busy, &err));
        ASSERT_OK(nib_cmd_submit(cmd, &err));
    } else {
        ASSERT_OK((below(r, 2) ? nib_context_poll : nib_context_wait)(context, &busy, &err));
    }
    return busy;
}

static void call_at_random(run *r, client *c) {
    static void (*const calls[])(run *, client *) = {append_new, append_new, cut,  copy_text, generate,  generate,
                                                     generate,   preempt,    save, restore,   ask_logits};
    uint32_t usable = NIB_COUNT(calls) - r->toy->context->options.is_sliced; // which gives no logits
    (c->sequence ? calls[below(r, usable)] : resume)(r, c);
    if (!c->sequence)
        return;
    size_t length;
    const nib_token *tokens = nib_sequence_tokens(c->sequence, &length);
    assert_int_equal(length, c->length);
    assert_memory_equal(tokens, c->tokens, length * sizeof *tokens);
}

static void take_some(run *r, bool all) {
    for (client *c = r->clients; c < r->clients + MAX_SEQUENCES; c++) {
        while (c->sequence && (all || below(r, 4)) && take(r, c))
            continue;
        if (c->sequence)
            keep_state(r, c);
    }
}

static nib_context_options random_options(run *r, bool is_sliced) {
    nib_context_options options = {.is_sliced = is_sliced};
    options.sequences = 1 + below(r, MAX_SEQUENCES);
    options.batch = some_count(r) / 2 + 1;
    options.sequence_tokens = 100 + below(r, MAX_TOKENS - 100);
    options.tokens = options.sequence_tokens * (1 + below(r, options.sequences));
    options.reuses_prefixes = below(r, 4);
    options.is_deterministic = below(r, 4) == 0;
    options.draft = below(r, 2) ? NIB_DRAFT_LOOKUP : NIB_DRAFT_NONE;
    return options;
}

static void run_once(run *r) {
    uint32_t sequences = r->toy->context->options.sequences;
    for (size_t i = 0; i < FRAMES; i++)
        ASSERT_OK(nib_cmd_create(r->toy->gpu, &r->frames[i], &err));
    for (uint32_t i = 0; i < CALLS; i++) {
        call_at_random(r, &r->clients[below(r, sequences)]);
        toy_check(r->toy);
        for (uint32_t turns = below(r, 1U << below(r, 6)); turns; turns--) {
            advance(r);
            take_some(r, false);
        }
        toy_check(r->toy);
    }
    // Left alone, every generation ends.
    while (advance(r))
        take_some(r, false);
    take_some(r, true);
    for (client *c = r->clients; c < r->clients + sequences; c++)
        assert_false(c->is_generating || (c->sequence && nib_sequence_is_transferring(c->sequence)));
    for (size_t i = 0; i < r->state_count; i++)
        nib_free(r->states[i]);
    for (size_t i = 0; i < FRAMES; i++)
        nib_cmd_destroy(r->frames[i]);
}

static void run_many(bool has_window, bool has_state, bool is_sliced) {
    size_t generated = 0, reused = 0, restored = 0, accepted = 0, rejected = 0, with_window_pages = 0;
    for (uint32_t seed = 0; seed < runs; seed++) {
        run *r = must_alloc(1, sizeof *r);
        r->seed = seed;
        toy_layers layers = {.window = has_window ? 2 + below(r, 100) : 0, .has_state = has_state};
        layers.drafts_per_error = seed % 2 ? 2 + below(r, 8) : 0;
        layers.has_head = seed % 4 == 3;
        r->toy = toy_open(model_path, layers, random_options(r, is_sliced), seed);
        run_once(r);
        generated += r->generated;
        reused += r->reused;
        restored += r->restored;
        accepted += r->accepted;
        rejected += r->rejected;
        with_window_pages += r->toy->context->cache.window != 0;
        toy_close(r->toy);
        free(r);
    }
    // The runs did reach what they are for.
    assert_true(generated > (size_t)runs * CALLS / 10 && reused > (size_t)runs * CALLS &&
                restored > (size_t)runs * CALLS);
    assert_true(accepted > runs && rejected > runs);
    assert_int_equal(with_window_pages > runs / 3, has_window);
}

static void layers_that_keep_every_token(void **state) {
    (void)state;
    run_many(false, false, false);
}

static void sliding_windows(void **state) {
    (void)state;
    run_many(true, false, false);
}

static void recurrent_state(void **state) {
    (void)state;
    run_many(false, true, false);
}

static void windows_and_state(void **state) {
    (void)state;
    run_many(true, true, false);
}

static void windows_and_state_in_slices(void **state) {
    (void)state;
    run_many(true, true, true);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layers_that_keep_every_token),
        cmocka_unit_test(sliding_windows),
        cmocka_unit_test(recurrent_state),
        cmocka_unit_test(windows_and_state),
        cmocka_unit_test(windows_and_state_in_slices),
    };
    assert_true(argc >= 2);
    model_path = argv[1];
    runs = argc > 2 ? (uint32_t)strtoul(argv[2], NULL, 10) : runs;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
