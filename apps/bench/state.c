// Timing the two ways to the first token after a text: running it, and restoring its saved state from memory.
#include <stdio.h>
#include <stdlib.h>

#include "bench/bench.h"
#include "nibble/state.h"

typedef struct trial {
    cli_session session;
    nib_token *tokens;
    uint32_t count;
    void *state;
    size_t size;
} trial;

static nib_status take_first_token(const trial *t, nib_error *err) {
    nib_outcome outcome;
    nib_token token;
    nib_generate_params params = {sizeof params, .max_tokens = 1};
    TRY(nib_sequence_generate(t->session.sequence, &params, err));
    TRY(nib_sequence_next(t->session.sequence, &outcome, &token, err));
    nib_sequence_truncate(t->session.sequence, t->count);
    return NIB_OK;
}

static nib_status run(trial *t, nib_error *err) {
    nib_sequence_truncate(t->session.sequence, 0);
    TRY(nib_sequence_append(t->session.sequence, t->tokens, t->count, err));
    return take_first_token(t, err);
}

static nib_status save(trial *t, nib_error *err) {
    nib_free(t->state);
    t->state = NULL;
    TRY(nib_sequence_save(t->session.sequence, err));
    TRY(nib_sequence_finish_transfer(t->session.sequence, err));
    return nib_sequence_take_state(t->session.sequence, &t->state, &t->size, err);
}

static nib_status restore(trial *t, nib_error *err) {
    TRY(nib_sequence_restore(t->session.sequence, t->state, t->size, NULL, err));
    TRY(nib_sequence_finish_transfer(t->session.sequence, err));
    return take_first_token(t, err);
}

static nib_status measure(const bench_settings *settings, trial *t, json_object *report, nib_error *err) {
    static const struct {
        const char *name;
        nib_status (*perform)(trial *t, nib_error *err);
    } ways[] = {{"run", run}, {"save", save}, {"restore", restore}};
    TRY(cli_find_model(&t->session, &settings->gpu, settings->model_name, (cli_needs){.weights = settings->weights},
                       err));
    TRY(cli_load_model(&t->session, settings->weights, err));
    TRY(cli_start_sequence(&t->session, t->count + 1, settings->batch, err));
    t->tokens = calloc(t->count + 1ULL, sizeof *t->tokens);
    if (!t->tokens)
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    for (uint32_t i = 0; i < t->count; i++)
        t->tokens[i] = i * 7919 % nib_model_get_info(t->session.model)->vocabulary;
    for (size_t way = 0; way < COUNT(ways); way++) {
        double seconds[BENCH_MOST_REPEATS];
        for (double start = cli_seconds(); cli_seconds() - start < settings->warm_up;)
            TRY(ways[way].perform(t, err));
        for (uint32_t i = 0; i < settings->repeats; i++) {
            double start = cli_seconds();
            TRY(ways[way].perform(t, err));
            seconds[i] = cli_seconds() - start;
        }
        double median = bench_median(seconds, settings->repeats);
        JSON_ADD(report, {ways[way].name, json_real(median)});
        if (!settings->json)
            printf("%-8s%u tokens in %.1f ms\n", ways[way].name, t->count, 1e3 * median);
    }
    JSON_ADD(report, {"tokens", json_integer(t->count)}, {"bytes", json_integer(t->size)});
    if (!settings->json)
        printf("The state has %.1f MB.\n", (double)t->size / 1e6);
    return NIB_OK;
}

nib_status bench_state(const bench_settings *settings, json_object *report, nib_error *err) {
    trial t = {.count = settings->prompts.items[0]};
    nib_status status = measure(settings, &t, report, err);
    nib_free(t.state);
    free(t.tokens);
    cli_close(&t.session);
    return status;
}
