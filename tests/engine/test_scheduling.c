// engine_scheduling MODEL: who runs when, and what a cut or a shared prefix costs, on the toy model.
#include "base/arith.h"
#include "engine/toy.h"

enum { WINDOW = 100, LONG = 2000, CONTEXT = 8192 };

static const char *model_path;
static const toy_layers KINDS[] = {{0}, {.window = WINDOW}, {.has_state = true}, {.window = WINDOW, .has_state = true}};

static size_t length_of(const nib_sequence *s) {
    size_t length;
    nib_sequence_tokens(s, &length);
    return length;
}

// Adds the first `count` tokens of one of many texts.
static void append(nib_sequence *s, uint64_t text, uint32_t count) {
    nib_token *tokens = must_alloc(count, sizeof *tokens);
    for (uint32_t i = 0; i < count; i++)
        tokens[i] = random_below(&text, TOY_TOKENS);
    ASSERT_OK(nib_sequence_append(s, tokens, count, &err));
    free(tokens);
}

static nib_sequence *start(toy *t, uint64_t text, uint32_t count) {
    nib_sequence *s;
    ASSERT_OK(nib_sequence_create(t->context, &s, &err));
    append(s, text, count);
    return s;
}

static void generate(nib_sequence *s, nib_generate_params params) {
    params.struct_size = sizeof params;
    ASSERT_OK(nib_sequence_generate(s, &params, &err));
}

static nib_outcome next(nib_sequence *s) {
    size_t length;
    const nib_token *tokens = nib_sequence_tokens(s, &length);
    nib_outcome outcome;
    nib_token token;
    ASSERT_OK(nib_sequence_next(s, &outcome, &token, &err));
    if (outcome == NIB_OUTCOME_TOKEN || outcome == NIB_OUTCOME_STOP)
        assert_int_equal(token, toy_next(tokens, length));
    return outcome;
}

static nib_outcome finish(toy *t, nib_sequence *s) {
    nib_outcome outcome = NIB_OUTCOME_TOKEN;
    while (outcome == NIB_OUTCOME_TOKEN)
        outcome = next(s);
    for (bool busy = true; busy;)
        ASSERT_OK(nib_context_wait(t->context, &busy, &err));
    return outcome;
}

// How many rows have to run for a reply of `count` tokens.
static uint64_t reply(toy *t, nib_sequence *s, uint32_t count) {
    uint64_t before = t->rows_run;
    generate(s, (nib_generate_params){.max_tokens = count});
    assert_int_equal(finish(t, s), NIB_OUTCOME_LIMIT);
    return t->rows_run - before;
}

static void a_prompt_moves_on_beside_streams_that_fill_the_batch(void **state) {
    enum { BATCH = 4, MOST_STEPS = 12 };
    (void)state;
    for (uint32_t streams = BATCH; streams < 2 * BATCH; streams++) {
        toy *t = toy_open(model_path, KINDS[0], (nib_context_options){.sequences = 2 * BATCH, .batch = BATCH}, 1);
        nib_sequence *running[2 * BATCH];
        for (uint32_t i = 0; i < streams; i++)
            generate(running[i] = start(t, i, 1), (nib_generate_params){.max_tokens = 400});
        for (uint32_t i = 0; i < streams; i++)
            assert_int_equal(next(running[i]), NIB_OUTCOME_TOKEN);
        assert_true(t->steps_run <= MOST_STEPS);
        uint64_t before = t->steps_run;
        nib_sequence *late = start(t, streams, 5);
        generate(late, (nib_generate_params){.max_tokens = 1});
        assert_int_equal(next(late), NIB_OUTCOME_TOKEN);
        assert_true(t->steps_run - before <= MOST_STEPS);
        toy_close(t);
    }
}

static void a_stream_moves_on_beside_a_long_prompt(void **state) {
    (void)state;
    toy *t = toy_open(model_path, KINDS[0], (nib_context_options){.tokens = CONTEXT, .sequences = 2, .batch = 16}, 1);
    generate(start(t, 1, LONG), (nib_generate_params){0});
    nib_sequence *stream = start(t, 2, 1);
    generate(stream, (nib_generate_params){0});
    for (uint32_t tokens = 1; tokens < 50; tokens++) {
        assert_int_equal(next(stream), NIB_OUTCOME_TOKEN);
        assert_true(t->steps_run <= tokens + NIB_STEPS_IN_FLIGHT);
    }
    toy_close(t);
}

static void steps_that_ran_past_a_stop_cost_no_second_run(void **state) {
    (void)state;
    for (size_t kind = 0; kind < NIB_COUNT(KINDS); kind++) {
        toy *t = toy_open(model_path, KINDS[kind], (nib_context_options){.tokens = CONTEXT}, kind);
        nib_sequence *s = start(t, 1, LONG);
        for (nib_token stop = 0; stop < TOY_TOKENS; stop++) {
            generate(s, (nib_generate_params){.stop_tokens = &stop, .stop_count = 1});
            assert_int_equal(finish(t, s), NIB_OUTCOME_STOP);
            assert_int_equal(finish(t, s), NIB_OUTCOME_IDLE);
            append(s, stop, 10);
            assert_true(reply(t, s, 1) <= 10 + 1); // the stop token may not have run
        }
        toy_close(t);
    }
}

static void a_cut_costs_little_unless_it_goes_past_what_is_kept(void **state) {
    enum { NEAR_PROMPT_END = 2 * NIB_PAGE_TOKENS };
    (void)state;
    for (size_t kind = 0; kind < NIB_COUNT(KINDS); kind++) {
        toy *t = toy_open(model_path, KINDS[kind], (nib_context_options){.tokens = CONTEXT, .batch = 64}, kind);
        nib_sequence *s = start(t, 1, LONG);
        assert_int_equal(reply(t, s, LONG), 2 * LONG - 1);
        nib_sequence_truncate(s, 2 * LONG - 1);
        assert_int_equal(reply(t, s, 1), 1);

        nib_sequence_truncate(s, LONG); // the reply is dropped, and asked for again
        assert_true(reply(t, s, 1) <= (kind ? NEAR_PROMPT_END : 1));
        nib_sequence_truncate(s, LONG / 2);
        assert_int_equal(reply(t, s, 1), kind ? LONG / 2 : 1);
        toy_close(t);
    }
}

static void a_conversation_is_found_again_by_another_sequence(void **state) {
    enum { TURN = 300 };
    (void)state;
    for (size_t kind = 0; kind < NIB_COUNT(KINDS); kind++) {
        nib_context_options options = {.tokens = 2 * CONTEXT, .sequences = 2, .reuses_prefixes = true};
        toy *t = toy_open(model_path, KINDS[kind], options, kind);
        nib_sequence *s = start(t, 1, LONG);
        reply(t, s, TURN);
        for (uint32_t turn = 0; turn < 5; turn++) {
            size_t length;
            const nib_token *tokens = nib_sequence_tokens(s, &length);
            nib_sequence *later = start(t, 0, 0);
            ASSERT_OK(nib_sequence_append(later, tokens, length, &err));
            append(later, turn, TURN);
            nib_sequence_destroy(s);
            s = later;
            assert_true(reply(t, s, TURN) <= 2 * TURN + NIB_PAGE_TOKENS);
            assert_true(nib_sequence_reused(s) + NIB_PAGE_TOKENS >= length);
        }
        toy_close(t);
    }
}

// The first two texts show where they part, and a checkpoint there serves the rest.
static void a_long_system_prompt_is_shared(void **state) {
    enum { QUESTION = 1000 };
    (void)state;
    for (size_t kind = 0; kind < NIB_COUNT(KINDS); kind++) {
        nib_context_options options = {.tokens = CONTEXT, .sequences = 4, .batch = 64, .reuses_prefixes = true};
        toy *t = toy_open(model_path, KINDS[kind], options, kind);
        for (uint32_t user = 0; user < 20; user++) {
            nib_sequence *s = start(t, 1, LONG);
            append(s, 2 + user, QUESTION);
            uint64_t rows = reply(t, s, 1);
            assert_true(user < (kind ? 2 : 1) || rows <= QUESTION + NIB_PAGE_TOKENS);
            nib_sequence_destroy(s);
        }
        toy_close(t);
    }
}

static void limits_are_reported(void **state) {
    (void)state;
    toy *t = toy_open(model_path, KINDS[0], (nib_context_options){.tokens = 35}, 1);
    nib_sequence *s = start(t, 1, 0), *extra;
    nib_generate_params params = {.struct_size = sizeof params, .top_p = NAN};
    ASSERT_FAILS(nib_sequence_create(t->context, &extra, &err), NIB_CONTEXT_FULL, "1 sequences");
    ASSERT_FAILS(nib_sequence_generate(s, &params, &err), NIB_BAD_ARGUMENT, "top_p");
    params.top_p = 0;
    ASSERT_FAILS(nib_sequence_generate(s, &params, &err), NIB_BAD_ARGUMENT, "no token");
    ASSERT_FAILS(nib_sequence_append(s, &t->model->info.vocabulary, 1, &err), NIB_BAD_ARGUMENT, "vocabulary");
    append(s, 1, 23);
    ASSERT_FAILS(nib_sequence_append(s, (nib_token[13]){0}, 13, &err), NIB_CONTEXT_FULL, "36 tokens");
    ASSERT_FAILS(nib_sequence_logits(s, 23, 1, &(float){0}, &err), NIB_BAD_ARGUMENT, "sequence of 23");
    generate(s, params);
    assert_int_equal(finish(t, s), NIB_OUTCOME_FULL);
    assert_int_equal(length_of(s), 35);
    toy_close(t);
}

static void a_shape_is_planned_once_for_all_slots(void **state) {
    (void)state;
    toy *t = toy_open(model_path, KINDS[0], (nib_context_options){0}, 1);
    reply(t, start(t, 1, 1), 100);
    uint32_t plans = 0;
    for (size_t i = 0; i < NIB_KEPT_PLANS; i++)
        plans += t->context->plans[i].last_used != 0;
    assert_int_equal(plans, 1);
    toy_close(t);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prompt_moves_on_beside_streams_that_fill_the_batch),
        cmocka_unit_test(a_stream_moves_on_beside_a_long_prompt),
        cmocka_unit_test(steps_that_ran_past_a_stop_cost_no_second_run),
        cmocka_unit_test(a_cut_costs_little_unless_it_goes_past_what_is_kept),
        cmocka_unit_test(a_conversation_is_found_again_by_another_sequence),
        cmocka_unit_test(a_long_system_prompt_is_shared),
        cmocka_unit_test(limits_are_reported),
        cmocka_unit_test(a_shape_is_planned_once_for_all_slots),
    };
    assert_int_equal(argc, 2);
    model_path = argv[1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
