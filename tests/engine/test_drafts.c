// engine_drafts MODEL: what drafts save and cost, on the toy model; and the look-up by itself.
#include "base/arith.h"
#include "engine/toy.h"

enum { PROMPT = 50, REPLY = 600, LENGTH = PROMPT + REPLY };

static const char *model_path;
static const toy_layers KINDS[] = {{0}, {.window = 20}, {.has_state = true}, {.window = 20, .has_state = true}};
static const nib_context_options DRAFTING = {.draft = NIB_DRAFT_AUTO};

typedef struct text {
    nib_token tokens[LENGTH], prediction[REPLY];
} text;

// A prompt and the toy's reply. The prediction is the reply, with one token in every `period` changed.
static text write_text(uint64_t seed, uint32_t period) {
    text t;
    for (uint32_t i = 0; i < LENGTH; i++)
        t.tokens[i] = i < PROMPT ? random_below(&seed, TOY_TOKENS) : toy_next(t.tokens, i);
    for (uint32_t i = 0; i < REPLY; i++)
        t.prediction[i] = (t.tokens[PROMPT + i] + (i % period == period - 1)) % TOY_TOKENS;
    return t;
}

static nib_sequence *start(toy *t, const text *expected, bool predicts) {
    nib_sequence *s;
    nib_generate_params params = {.struct_size = sizeof params,
                                  .max_tokens = REPLY,
                                  .prediction = expected->prediction,
                                  .prediction_count = predicts ? REPLY : 0};
    ASSERT_OK(nib_sequence_create(t->context, &s, &err));
    ASSERT_OK(nib_sequence_append(s, expected->tokens, PROMPT, &err));
    ASSERT_OK(nib_sequence_generate(s, &params, &err));
    return s;
}

static void finish(nib_sequence *s, const text *expected) {
    nib_outcome outcome = NIB_OUTCOME_TOKEN;
    for (nib_token token; outcome == NIB_OUTCOME_TOKEN;)
        ASSERT_OK(nib_sequence_next(s, &outcome, &token, &err));
    size_t length;
    assert_int_equal(outcome, NIB_OUTCOME_LIMIT);
    assert_memory_equal(nib_sequence_tokens(s, &length), expected->tokens, sizeof expected->tokens);
    assert_int_equal(length, LENGTH);
}

static void an_edit_takes_few_steps(void **state) {
    (void)state;
    for (size_t kind = 0; kind < NIB_COUNT(KINDS); kind++) {
        toy *t = toy_open(model_path, KINDS[kind], DRAFTING, kind);
        text expected = write_text(kind, 100);
        nib_sequence *s = start(t, &expected, true);
        finish(s, &expected);
        size_t accepted, rejected;
        nib_sequence_count_drafts(s, &accepted, &rejected);
        assert_true(t->steps_run < REPLY / 5 && rejected > 0);
        assert_int_equal(t->steps_run + accepted, REPLY);
        if (!KINDS[kind].has_state)
            assert_int_equal(t->rows_run, LENGTH - 1 + rejected);
        toy_close(t);
    }
}

// The toy's text is random, in so few tokens that short matches are everywhere.
static void text_that_never_repeats_wastes_few_rows(void **state) {
    (void)state;
    toy *t = toy_open(model_path, KINDS[0], DRAFTING, 1);
    text expected = write_text(1, 1);
    finish(start(t, &expected, true), &expected);
    assert_true(t->rows_run < LENGTH + REPLY / 50);
    toy_close(t);
}

static void a_draft_model_is_used_as_far_as_it_is_right(void **state) {
    (void)state;
    for (size_t kind = 0; kind < NIB_COUNT(KINDS); kind++) {
        uint64_t steps[2], rows[2];
        for (size_t is_good = 0; is_good < 2; is_good++) {
            toy_layers layers = KINDS[kind];
            layers.drafts_per_error = is_good ? 10 : 1;
            toy *t = toy_open(model_path, layers, (nib_context_options){0}, kind);
            text expected = write_text(kind, 1);
            finish(start(t, &expected, false), &expected);
            steps[is_good] = t->steps_run;
            rows[is_good] = t->rows_run;
            assert_true(t->drafter->rows_run < 3 * LENGTH); // it never has to start again
            toy_close(t);
        }
        assert_true(steps[true] < REPLY / 2 && steps[false] > REPLY * 9 / 10);
        assert_true(rows[false] < LENGTH + (KINDS[kind].has_state ? REPLY : REPLY / 2));
    }
}

static void a_head_drafts_for_each_stream_and_no_token_runs_twice(void **state) {
    enum { STREAMS = 3 };
    (void)state;
    for (size_t kind = 0; kind < NIB_COUNT(KINDS); kind++) {
        toy_layers layers = KINDS[kind];
        layers.has_head = true;
        layers.drafts_per_error = 6;
        toy *t = toy_open(model_path, layers, (nib_context_options){.sequences = STREAMS}, kind);
        text expected[STREAMS];
        nib_sequence *streams[STREAMS];
        for (uint32_t i = 0; i < STREAMS; i++) {
            expected[i] = write_text(i, 1);
            streams[i] = start(t, &expected[i], false);
        }
        size_t rejected = 0;
        for (uint32_t i = 0; i < STREAMS; i++) {
            finish(streams[i], &expected[i]);
            rejected += streams[i]->rejected_drafts;
        }
        assert_true(t->steps_run < REPLY / 2 && rejected > 0);
        assert_int_equal(t->rows_run, (size_t)STREAMS * (LENGTH - 1) + rejected);
        toy_close(t);
    }
}

static void a_head_drafts_under_a_constraint(void **state) {
    (void)state;
    toy *t = toy_open(model_path, (toy_layers){.has_state = true, .has_head = true}, DRAFTING, 1);
    nib_token tokens[1 + TOY_CONSTRAINED_TOKENS] = {0};
    nib_generate_params params = {.struct_size = sizeof params, .constraint = toy_constraint()};
    nib_sequence *s;
    nib_outcome outcome;
    ASSERT_OK(nib_sequence_create(t->context, &s, &err));
    ASSERT_OK(nib_sequence_append(s, tokens, 1, &err));
    ASSERT_OK(nib_sequence_generate(s, &params, &err));
    for (size_t i = 1; i < NIB_COUNT(tokens); i++) {
        ASSERT_OK(nib_sequence_next(s, &outcome, &tokens[i], &err));
        assert_int_equal(tokens[i], toy_next_among(tokens, i, toy_mask(i - 1)));
    }
    // The head is wrong only where it breaks the constraint, and those drafts never run.
    assert_true(s->accepted_drafts > 0 && s->rejected_drafts == 0);
    toy_close(t);
}

static bool is_first_draft_allowed(const nib_sequence *s) {
    return s->generation.drafts.from_head && toy_mask(s->known - 1) >> toy_next(s->tokens, s->known) & 1;
}

// Under a constraint the step that checks the drafts waits for them, and meanwhile the others take all its outputs.
static void streams_that_start_after_a_head_has_drafted_leave_it_no_room(void **state) {
    enum { STREAMS = 64 };
    (void)state;
    nib_context_options options = {.tokens = 2 * STREAMS * NIB_PAGE_TOKENS, .sequences = STREAMS, .batch = 2 * STREAMS};
    toy *t = toy_open(model_path, (toy_layers){.has_head = true}, options, 1);
    nib_sequence *streams[STREAMS];
    for (uint32_t i = 0; i < STREAMS; i++) {
        ASSERT_OK(nib_sequence_create(t->context, &streams[i], &err));
        ASSERT_OK(nib_sequence_append(streams[i], &(nib_token){0}, 1, &err));
    }
    nib_sequence *early = streams[STREAMS - 1];
    nib_generate_params params = {.struct_size = sizeof params, .constraint = toy_constraint()};
    ASSERT_OK(nib_sequence_generate(early, &params, &err));
    bool busy = true;
    while (busy && !is_first_draft_allowed(early))
        ASSERT_OK(nib_context_poll(t->context, &busy, &err));
    assert_true(busy);
    params = (nib_generate_params){.struct_size = sizeof params, .max_tokens = 20};
    for (uint32_t i = 0; i < STREAMS - 1; i++)
        ASSERT_OK(nib_sequence_generate(streams[i], &params, &err));
    while (busy) {
        ASSERT_OK(nib_context_poll(t->context, &busy, &err));
        for (uint32_t i = 0; i < t->context->slot_count; i++)
            assert_true(t->context->slots[i].shape.outputs <= t->context->memory.max_outputs);
    }
    assert_int_equal(early->known, 1 + TOY_CONSTRAINED_TOKENS);
    toy_close(t);
}

static void a_device_on_which_no_draft_pays_gets_no_draft_context(void **state) {
    (void)state;
    toy *t = toy_open(model_path, (toy_layers){.drafts_per_error = 2}, DRAFTING, 1);
    nib_context *context;
    t->gpu->tuning.row_cost = 1;
    ASSERT_OK(nib_context_create(t->model, &t->context->options, &context, &err));
    assert_true(t->context->draft_context && !context->draft_context && context->memory.max_samples == 1);
    nib_context_destroy(context);
    toy_close(t);
}

// The batch's shape decides the rounding, so the same seed would otherwise not give the same text.
static void a_lone_sequence_has_the_same_steps_whatever_the_timing(void **state) {
    (void)state;
    const toy_layers sources[] = {{0}, {.drafts_per_error = 3}, {.drafts_per_error = 3, .has_head = true}};
    for (size_t source = 0; source < NIB_COUNT(sources); source++) {
        uint64_t steps = 0, rows = 0;
        text expected = write_text(1, 12);
        for (uint64_t timing = 0; timing < 6; timing++) {
            toy *t = toy_open(model_path, sources[source], DRAFTING, timing);
            nib_sequence *s = start(t, &expected, true);
            for (bool busy = timing > 0; busy;)
                ASSERT_OK(nib_context_poll(t->context, &busy, &err));
            finish(s, &expected);
            assert_true(timing == 0 || (t->steps_run == steps && t->rows_run == rows));
            steps = t->steps_run;
            rows = t->rows_run;
            toy_close(t);
        }
    }
}

static void sequences_that_draft_stay_in_one_batch(void **state) {
    enum { STREAMS = 4 };
    (void)state;
    nib_context_options options = {.sequences = STREAMS, .draft = NIB_DRAFT_LOOKUP};
    toy *t = toy_open(model_path, KINDS[0], options, 1);
    text expected[STREAMS];
    nib_sequence *streams[STREAMS];
    for (uint32_t i = 0; i < STREAMS; i++) {
        expected[i] = write_text(i, 50 + 7 * i);
        streams[i] = start(t, &expected[i], i > 0);
    }
    for (uint32_t i = STREAMS; i-- > 1;)
        finish(streams[i], &expected[i]);
    assert_true(t->steps_run < REPLY / 3);
    finish(streams[0], &expected[0]);
    assert_true(t->steps_run <= REPLY);
    toy_close(t);
}

// The constraint allows only the upper half of the tokens after each of the lower, and all of those are banned.
static void a_dead_end_after_a_draft_fails_only_once_it_is_reached(void **state) {
    enum { HALF = TOY_TOKENS / 2 };
    (void)state;
    for (uint32_t is_right = 0; is_right < 2; is_right++) {
        toy *t = toy_open(model_path, KINDS[0], DRAFTING, 1);
        nib_token tokens[] = {0, 0}, token;
        nib_logit_bias bans[HALF];
        for (uint32_t i = 0; i < HALF; i++)
            bans[i] = (nib_logit_bias){HALF + i, -INFINITY};
        nib_token first = toy_next_among(tokens, 1, toy_mask(0)), prediction[] = {(first + !is_right) % HALF};
        nib_generate_params params = {.struct_size = sizeof params,
                                      .constraint = toy_constraint(),
                                      .biases = bans,
                                      .bias_count = HALF,
                                      .prediction = prediction,
                                      .prediction_count = 1};
        nib_sequence *s;
        nib_outcome outcome;
        ASSERT_OK(nib_sequence_create(t->context, &s, &err));
        ASSERT_OK(nib_sequence_append(s, tokens, 1, &err));
        ASSERT_OK(nib_sequence_generate(s, &params, &err));
        ASSERT_OK(nib_sequence_next(s, &outcome, &token, &err));
        assert_int_equal(token, first);
        assert_int_equal(is_right ? s->accepted_drafts : s->rejected_drafts, 1);
        ASSERT_FAILS(nib_sequence_next(s, &outcome, &token, &err), NIB_UNSUPPORTED, "no token that is allowed");
        toy_close(t);
    }
}

static void wrong_options_are_refused(void **state) {
    (void)state;
    toy *t = toy_open(model_path, KINDS[0], DRAFTING, 1), *other = toy_open(model_path, KINDS[0], DRAFTING, 1);
    nib_context *context;
    nib_context_options options = {.struct_size = sizeof options, .draft_model = other->model};
    ASSERT_FAILS(nib_context_create(t->model, &options, &context, &err), NIB_BAD_ARGUMENT, "another GPU");
    memset(&options.draft, 0xFF, sizeof options.draft);
    ASSERT_FAILS(nib_context_create(t->model, &options, &context, &err), NIB_BAD_ARGUMENT, "no nib_draft");
    text expected = write_text(1, 1);
    nib_sequence *s = start(t, &expected, false);
    nib_generate_params params = {.struct_size = sizeof params, .prediction_count = 1};
    ASSERT_FAILS(nib_sequence_generate(s, &params, &err), NIB_BAD_ARGUMENT, "at NULL");
    params.prediction = &t->model->info.vocabulary;
    ASSERT_FAILS(nib_sequence_generate(s, &params, &err), NIB_BAD_ARGUMENT, "outside the model's vocabulary");
    finish(s, &expected);
    toy_close(other);
    toy_close(t);
}

static uint32_t longest_match(const nib_token *tokens, uint32_t length) {
    uint32_t longest = 0;
    for (uint32_t end = 1; end < length; end++) {
        uint32_t matched = 0;
        while (matched < end && tokens[end - 1 - matched] == tokens[length - 1 - matched])
            matched++;
        longest = NIB_MAX(longest, matched);
    }
    return longest;
}

// The texts are short enough for it to compare every candidate.
static void the_lookup_finds_what_a_plain_search_does(void **state) {
    enum { TOKENS = 150, LONG = 16, SHORTEST = 3 };
    (void)state;
    for (uint64_t seed = 0, random = 0; seed < 50; seed++) {
        nib_token tokens[TOKENS] = {0}, guesses[NIB_MAX_DRAFTS];
        float chances[NIB_MAX_DRAFTS];
        nib_lookup lookup;
        assert_true(nib_lookup_create(&lookup, &(nib_lookup_texts){.tokens = tokens, .count = 1, .room = TOKENS}));
        for (uint32_t length = 2, period = 5 + (uint32_t)seed; length <= TOKENS; length++) {
            bool repeats = length > period && random_below(&random, 20);
            tokens[length - 1] = repeats ? tokens[length - 1 - period] : random_below(&random, 6);
            nib_lookup_add(&lookup, tokens[length - 1]);
            uint32_t longest = longest_match(tokens, length), next = lookup.next - 1; // after the separator
            assert_int_equal(NIB_MIN(lookup.matched, LONG), longest < SHORTEST ? 0 : NIB_MIN(longest, LONG));
            uint32_t count = nib_lookup_guess(&lookup, NIB_MAX_DRAFTS, guesses, chances);
            assert_int_equal(count, lookup.matched ? NIB_MAX_DRAFTS : 0);
            for (uint32_t i = 0; i < count; i++)
                assert_int_equal(guesses[i], tokens[next + i % (length - next)]);
        }
        nib_lookup_free(&lookup);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_edit_takes_few_steps),
        cmocka_unit_test(text_that_never_repeats_wastes_few_rows),
        cmocka_unit_test(a_draft_model_is_used_as_far_as_it_is_right),
        cmocka_unit_test(a_head_drafts_for_each_stream_and_no_token_runs_twice),
        cmocka_unit_test(a_head_drafts_under_a_constraint),
        cmocka_unit_test(streams_that_start_after_a_head_has_drafted_leave_it_no_room),
        cmocka_unit_test(a_device_on_which_no_draft_pays_gets_no_draft_context),
        cmocka_unit_test(a_lone_sequence_has_the_same_steps_whatever_the_timing),
        cmocka_unit_test(sequences_that_draft_stay_in_one_batch),
        cmocka_unit_test(a_dead_end_after_a_draft_fails_only_once_it_is_reached),
        cmocka_unit_test(wrong_options_are_refused),
        cmocka_unit_test(the_lookup_finds_what_a_plain_search_does),
    };
    assert_int_equal(argc, 2);
    model_path = argv[1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
