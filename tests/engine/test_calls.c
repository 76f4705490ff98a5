// engine_calls MODEL LOGITS [floats|fetching|window]: the engine's public calls. LOGITS is f64 [tokens][vocabulary],
// for sequence 0's prompt. With any of those words there are no integer activations. `fetching` sets per_layer_in_file.
// What does not depend on the shaders is tested on the toy model instead.
#include <stdio.h>

#include "base/arith.h"
#include "engine/context.h"
#include "gpu/fallback.h"
#include "gpu/harness.h"

enum { TOKENS = 70, SEQUENCES = 3, BATCH = 23 };

static const char *model_path, *logits_path;
static bool wants_floats, is_fetching;

typedef struct engine {
    nib_model *model;
    nib_context *context;
    nib_sequence *sequences[SEQUENCES];
    uint32_t vocabulary;
    bool rounds_to_int8;
} engine;

static engine start(const harness *h, uint32_t tokens) {
    if (wants_floats)
        nib_gpu_give_up(h->gpu, NIB_FEATURE_INTEGER_DOT, "the test wants floats");
    engine e = {.rounds_to_int8 = h->info->features & NIB_FEATURE_INTEGER_DOT};
    nib_model_options model_options = {.struct_size = sizeof model_options, .per_layer_in_file = is_fetching};
    ASSERT_OK(nib_model_open(h->gpu, model_path, &model_options, &e.model, &err));
    nib_context_options options = {.struct_size = sizeof options,
                                   .tokens = tokens,
                                   .sequences = SEQUENCES,
                                   .batch = BATCH,
                                   .reuses_prefixes = true};
    ASSERT_OK(nib_context_create(e.model, &options, &e.context, &err));
    for (size_t i = 0; i < SEQUENCES; i++)
        ASSERT_OK(nib_sequence_create(e.context, &e.sequences[i], &err));
    e.vocabulary = nib_model_get_info(e.model)->vocabulary;
    return e;
}

static void shut_down(engine e) {
    nib_context_destroy(e.context);
    nib_model_close(e.model);
}

static void prompt(engine e, uint32_t which, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        ASSERT_OK(nib_sequence_append(e.sequences[which], &(nib_token){(7 * i + 3 + which) % e.vocabulary}, 1, &err));
}

static size_t length_of(const nib_sequence *s) {
    size_t length;
    nib_sequence_tokens(s, &length);
    return length;
}

static void generate(nib_sequence *s, nib_generate_params params) {
    params.struct_size = sizeof params;
    ASSERT_OK(nib_sequence_generate(s, &params, &err));
}

static nib_outcome finish(nib_sequence *s) {
    nib_outcome outcome = NIB_OUTCOME_TOKEN;
    for (nib_token token; outcome == NIB_OUTCOME_TOKEN;)
        ASSERT_OK(nib_sequence_next(s, &outcome, &token, &err));
    return outcome;
}

static float *all_logits(engine e, nib_sequence *s) {
    size_t length = length_of(s);
    if (length == 0 || e.vocabulary == 0)
        STOP("%s", "there are no logits");
    float *logits = malloc(length * e.vocabulary * sizeof *logits);
    ASSERT_OK(nib_sequence_logits(s, 0, length, logits, &err));
    return logits;
}

// Each token from `first` on is the best, or nearly, when the sequence is run again alone and from its start.
static void assert_greedy(engine e, nib_sequence *s, size_t first) {
    size_t length;
    const nib_token *tokens = nib_sequence_tokens(s, &length);
    float *logits = all_logits(e, s);
    for (size_t i = first; i < length; i++) {
        const float *row = logits + (i - 1) * e.vocabulary;
        for (size_t other = 0; other < e.vocabulary; other++)
            assert_true(row[other] <= row[tokens[i]] + (e.rounds_to_int8 ? 0.5F : 0.1F));
    }
    free(logits);
}

static double *expected_logits(engine e, size_t tokens) {
    size_t count = tokens * e.vocabulary;
    double *expected = must_alloc(count, sizeof *expected);
    FILE *file = fopen(logits_path, "rb");
    if (!file || fread(expected, sizeof *expected, count, file) != count)
        STOP("could not read %s", logits_path);
    fclose(file);
    return expected;
}

// The bounds are accuracy.py's.
static void assert_logits(engine e, nib_sequence *s, size_t first, size_t count, const double *expected) {
    float *logits = must_alloc(count * e.vocabulary, sizeof *logits);
    ASSERT_OK(nib_sequence_logits(s, first, count, logits, &err));
    expected += first * e.vocabulary;
    assert_true(relative_error(logits, expected, count * e.vocabulary) <= (e.rounds_to_int8 ? 5e-2 : 1e-2));
    assert_true(worst_row_error(logits, expected, count, e.vocabulary) <= (e.rounds_to_int8 ? 15e-2 : 1e-2));
    free(logits);
}

static void logits_match(void **state) {
    engine e = start(*state, 128); // three prompts' steps, and one of decoding
    double *expected = expected_logits(e, TOKENS);
    prompt(e, 0, TOKENS);
    assert_logits(e, e.sequences[0], 0, TOKENS, expected);
    free(expected);
    shut_down(e);
}

// Their pages interleave, and one's prompt shares steps with the others' decoding.
static void sequences_run_together(void **state) {
    static const uint32_t prompts[SEQUENCES] = {1, 24, 47};
    engine e = start(*state, 192);
    for (uint32_t i = 0; i < SEQUENCES; i++) {
        prompt(e, i, prompts[i]);
        generate(e.sequences[i], (nib_generate_params){.max_tokens = 40});
    }
    for (bool busy = true; busy;)
        ASSERT_OK(nib_context_wait(e.context, &busy, &err));
    for (uint32_t i = 0; i < SEQUENCES; i++) {
        assert_int_equal(finish(e.sequences[i]), NIB_OUTCOME_LIMIT);
        assert_int_equal(length_of(e.sequences[i]), prompts[i] + 40);
        assert_greedy(e, e.sequences[i], prompts[i]);
    }
    shut_down(e);
}

static void a_seed_fixes_the_text_and_a_stop_ends_it(void **state) {
    engine e = start(*state, 128);
    nib_sequence *s = e.sequences[0];
    size_t length;
    const nib_token *tokens = nib_sequence_tokens(s, &length);
    nib_token first[31];
    prompt(e, 0, 1);
    for (uint64_t run = 0; run < 3; run++) {
        nib_sequence_truncate(s, 1);
        generate(s, (nib_generate_params){.temperature = 1, .seed = run / 2 << 40, .max_tokens = 30});
        assert_int_equal(finish(s), NIB_OUTCOME_LIMIT);
        if (run == 0)
            memcpy(first, tokens, sizeof first);
        assert_int_equal(memcmp(first, tokens, sizeof first) == 0, run < 2);
    }

    size_t stop_at = 1;
    while (first[stop_at] != first[12])
        stop_at++;
    nib_sequence_truncate(s, 1);
    generate(s, (nib_generate_params){.temperature = 1, .stop_tokens = &first[12], .stop_count = 1});
    assert_int_equal(finish(s), NIB_OUTCOME_STOP);
    assert_int_equal(length_of(s), stop_at + 1);
    assert_int_equal(finish(s), NIB_OUTCOME_IDLE);
    // The steps that ran past the stop have left no trace.
    prompt(e, 0, 2);
    generate(s, (nib_generate_params){.max_tokens = 8});
    finish(s);
    assert_greedy(e, s, stop_at + 3);
    shut_down(e);
}

static void work_in_flight_can_be_dropped(void **state) {
    engine e = start(*state, 96);
    prompt(e, 0, 40);
    generate(e.sequences[0], (nib_generate_params){.temperature = 2});
    ASSERT_OK(nib_context_wait(e.context, NULL, &err));
    nib_sequence_destroy(e.sequences[0]);
    ASSERT_OK(nib_sequence_create(e.context, &e.sequences[0], &err));
    prompt(e, 1, 33);
    generate(e.sequences[1], (nib_generate_params){.max_tokens = 10});
    assert_int_equal(finish(e.sequences[1]), NIB_OUTCOME_LIMIT);
    assert_int_equal(length_of(e.sequences[0]), 0);
    assert_greedy(e, e.sequences[1], 33);
    generate(e.sequences[1], (nib_generate_params){0});
    ASSERT_OK(nib_context_poll(e.context, NULL, &err));
    shut_down(e);
}

// Sequences copy each other's tokens, and are cut back at random, often into pages that others are reading.
static void shared_prefixes_change_nothing(void **state) {
    engine e = start(*state, 3 * 128);
    uint64_t seed = 1;
    size_t reused = 0, length;
    prompt(e, 0, 100);
    for (uint32_t turn = 1; turn < 24; turn++) {
        nib_sequence *s = e.sequences[turn % SEQUENCES], *other = e.sequences[(turn + 2) % SEQUENCES];
        const nib_token *tokens = nib_sequence_tokens(other, &length);
        size_t before = nib_sequence_reused(s);
        if (turn % 4) {
            nib_sequence_truncate(s, 0);
            ASSERT_OK(nib_sequence_append(s, tokens, NIB_MIN(length, 60 + random_u64(&seed) % 50), &err));
        } else {
            nib_sequence_truncate(s, 30 + random_u64(&seed) % 40);
        }
        prompt(e, turn % SEQUENCES, turn % 3);
        generate(s, (nib_generate_params){.max_tokens = 1 + turn % 7});
        finish(s);
        reused += nib_sequence_reused(s) - before;

        // A context of its own has nothing to find.
        engine alone = e;
        nib_context_options options = {.struct_size = sizeof options, .tokens = 128, .batch = BATCH};
        ASSERT_OK(nib_context_create(e.model, &options, &alone.context, &err));
        ASSERT_OK(nib_sequence_create(alone.context, alone.sequences, &err));
        tokens = nib_sequence_tokens(s, &length);
        ASSERT_OK(nib_sequence_append(alone.sequences[0], tokens, length, &err));
        float *expected = all_logits(e, alone.sequences[0]), *last = must_alloc(e.vocabulary, sizeof *last);
        ASSERT_OK(nib_sequence_logits(s, length - 1, 1, last, &err));
        for (size_t i = 0; i < e.vocabulary; i++)
            assert_true(fabsf(last[i] - expected[(length - 1) * e.vocabulary + i]) < 0.2F);
        free(last);
        free(expected);
        nib_context_destroy(alone.context);
    }
    assert_true(reused > 500);
    shut_down(e);
}

// For a model with a short window. Its pool of window pages is smaller than the text, so pages are used again.
static void a_window_outlasts_cuts_and_sharing(void **state) {
    enum { LONG = 40 * BATCH, FAR_BACK = 12 * BATCH, SHARED = LONG / NIB_PAGE_TOKENS * NIB_PAGE_TOKENS };
    engine e = start(*state, 2 * LONG + 64);
    nib_sequence *s = e.sequences[0], *other = e.sequences[1];
    double *expected = expected_logits(e, LONG);
    size_t length;
    assert_true(e.context->cache.pages.attachments[NIB_WINDOW_PAGE].count * NIB_PAGE_TOKENS < LONG);
    prompt(e, 0, LONG);
    assert_logits(e, s, 0, LONG, expected);
    assert_logits(e, s, LONG - BATCH, BATCH, expected);

    const nib_token *tokens = nib_sequence_tokens(s, &length);
    ASSERT_OK(nib_sequence_append(other, tokens, SHARED + 1, &err));
    generate(other, (nib_generate_params){.max_tokens = 1});
    finish(other);
    assert_int_equal(nib_sequence_reused(other), SHARED);
    assert_logits(e, other, SHARED, 1, expected);

    nib_sequence_truncate(s, FAR_BACK);
    assert_true(s->cache.length < FAR_BACK);
    assert_logits(e, s, FAR_BACK - BATCH, BATCH, expected);
    free(expected);
    shut_down(e);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(logits_match),
        cmocka_unit_test(sequences_run_together),
        cmocka_unit_test(a_seed_fixes_the_text_and_a_stop_ends_it),
        cmocka_unit_test(work_in_flight_can_be_dropped),
        cmocka_unit_test(shared_prefixes_change_nothing),
    };
    const struct CMUnitTest window_tests[] = {cmocka_unit_test(a_window_outlasts_cuts_and_sharing)};
    assert_true(argc >= 3);
    model_path = argv[1];
    logits_path = argv[2];
    wants_floats = argc > 3;
    is_fetching = wants_floats && strcmp(argv[3], "fetching") == 0;
    if (wants_floats && strcmp(argv[3], "window") == 0)
        return harness_main(window_tests, NIB_COUNT(window_tests));
    return harness_main(tests, NIB_COUNT(tests));
}
