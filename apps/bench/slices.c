// Timing a model in slices, as a game at 60 Hz with two frames in flight would run it.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "bench/bench.h"

enum { FRAMES_IN_FLIGHT = 2 };
static const double FRAME_SECONDS = 1.0 / 60, LEEWAY = 1.25;

typedef struct slicing {
    const bench_settings *settings;
    cli_session session;
    nib_cmd *cmds[FRAMES_IN_FLIGHT];
    nib_token *unsliced;
    size_t length;
    uint32_t slices, within; // the budget's leeway
    double gpu_seconds, longest, host_seconds;
} slicing;

static nib_status start(slicing *s, bool is_sliced, nib_error *err) {
    const bench_settings *settings = s->settings;
    uint32_t prompt = settings->prompts.items[0], tokens = prompt + settings->decodes.items[0];
    nib_context_options options = {
        .tokens = tokens, .batch = settings->batch, .sequence_tokens = tokens, .is_sliced = is_sliced};
    TRY(cli_create_context(&s->session, options, err));
    TRY(nib_sequence_create(s->session.context, &s->session.sequence, err));
    for (uint64_t i = 0; i < prompt; i++) {
        nib_token token = (nib_token)(i * 2654435761U % nib_model_get_info(s->session.model)->vocabulary);
        TRY(nib_sequence_append(s->session.sequence, &token, 1, err));
    }
    nib_generate_params params = settings->sampling;
    params.max_tokens = settings->decodes.items[0];
    return nib_sequence_generate(s->session.sequence, &params, err);
}

static nib_status retire(slicing *s, nib_cmd *cmd, nib_outcome *outcome, nib_error *err) {
    double seconds;
    TRY(nib_context_retire(s->session.context, cmd, &seconds, err));
    s->slices += seconds > 0;
    s->within += seconds > 0 && seconds <= LEEWAY * s->settings->slice / 1e3;
    s->gpu_seconds += seconds;
    s->longest = seconds > s->longest ? seconds : s->longest;
    for (*outcome = NIB_OUTCOME_TOKEN; *outcome == NIB_OUTCOME_TOKEN;)
        TRY(nib_sequence_take(s->session.sequence, outcome, &(nib_token){0}, err));
    return nib_cmd_reset(cmd, err);
}

static nib_status run_frames(slicing *s, nib_error *err) {
    for (size_t i = 0; i < FRAMES_IN_FLIGHT; i++)
        TRY(nib_cmd_create(s->session.gpu, &s->cmds[i], err));
    TRY(nib_context_compile(s->session.context, err));
    nib_outcome outcome = NIB_OUTCOME_WAITING;
    for (size_t frame = 0; outcome == NIB_OUTCOME_WAITING; frame++) {
        nib_cmd *cmd = s->cmds[frame % FRAMES_IN_FLIGHT];
        TRY(nib_cmd_wait(cmd, err));
        double begun = cli_seconds();
        TRY(retire(s, cmd, &outcome, err));
        TRY(nib_context_record(s->session.context, cmd, s->settings->slice / 1e3, NULL, err));
        TRY(nib_cmd_submit(cmd, err));
        double spent = cli_seconds() - begun;
        s->host_seconds += spent;
        if (spent < FRAME_SECONDS)
            nanosleep(&(struct timespec){.tv_nsec = (long)((FRAME_SECONDS - spent) * 1e9)}, NULL);
    }
    return NIB_OK;
}

static nib_status measure(slicing *s, json_object *report, nib_error *err) {
    const bench_settings *settings = s->settings;
    TRY(cli_find_model(&s->session, &settings->gpu, settings->model_name, (cli_needs){.weights = settings->weights},
                       err));
    TRY(cli_load_model(&s->session, settings->weights, err));
    TRY(start(s, false, err));
    for (nib_outcome outcome = NIB_OUTCOME_TOKEN; outcome == NIB_OUTCOME_TOKEN;)
        TRY(nib_sequence_next(s->session.sequence, &outcome, &(nib_token){0}, err));
    const nib_token *tokens = nib_sequence_tokens(s->session.sequence, &s->length);
    s->unsliced = malloc(s->length * sizeof *tokens);
    if (!s->unsliced)
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    memcpy(s->unsliced, tokens, s->length * sizeof *tokens);

    TRY(start(s, true, err));
    TRY(run_frames(s, err));
    if (s->slices == 0)
        return cli_fail(err, NIB_UNSUPPORTED, "this GPU's queue has no clock");
    size_t length;
    tokens = nib_sequence_tokens(s->session.sequence, &length);
    bool is_same = length == s->length && cli_common_prefix(tokens, length, s->unsliced, length) == length;
    double budget = settings->slice / 1e3, within = (double)s->within / s->slices,
           used = s->gpu_seconds / s->slices / budget;
    JSON_ADD(report, {"device", json_text(nib_gpu_get_info(s->session.gpu)->name)},
             {"budget_seconds", json_real(budget)}, {"slices", json_integer(s->slices)},
             {"within_leeway", json_real(within)}, {"budget_used", json_real(used)},
             {"longest_seconds", json_real(s->longest)}, {"host_seconds", json_real(s->host_seconds / s->slices)},
             {"same_tokens", json_object_new_boolean(is_same)});
    if (!settings->json)
        printf("%u slices: %.1f%% within %.2f times the budget, the longest %.2f ms; %.0f%% of it used on average, and "
               "%.2f "
               "ms of the host's time.\nThe tokens %s an unsliced run's.\n",
               s->slices, 100 * within, LEEWAY, 1e3 * s->longest, 100 * used, 1e3 * s->host_seconds / s->slices,
               is_same ? "equal" : "differ from");
    return NIB_OK;
}

nib_status bench_slices(const bench_settings *settings, json_object *report, nib_error *err) {
    slicing s = {settings};
    nib_status status = measure(&s, report, err);
    for (size_t i = 0; i < FRAMES_IN_FLIGHT; i++)
        nib_cmd_destroy(s.cmds[i]);
    cli_close(&s.session);
    free(s.unsliced);
    return status;
}
