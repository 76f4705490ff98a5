// Timing a model by the wall clock, from giving it tokens to having its own, with sampling included.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench/bench.h"

// A prompt and one token after it, or one token and many after it.
typedef struct trial {
    uint32_t prompt, decode, depth, sequences;
} trial;

typedef struct runner {
    const bench_settings *settings;
    cli_session session;
    double bandwidth;
    nib_sequence **sequences;
    uint64_t random;
    nib_tokenizer *tokenizer;
    nib_constraint *constraint;
} runner;

static nib_status append_random(runner *r, nib_sequence *sequence, uint32_t count, nib_error *err) {
    for (uint32_t i = 0; i < count; i++) {
        r->random = r->random * 6364136223846793005U + 1442695040888963407U;
        nib_token token = (nib_token)(r->random >> 33) % nib_model_get_info(r->session.model)->vocabulary;
        TRY(nib_sequence_append(sequence, &token, 1, err));
    }
    return NIB_OK;
}

// Makes a context whose sequences are at the trial's depth.
static nib_status prepare(runner *r, trial t, bool profile, nib_error *err) {
    uint64_t tokens = ((uint64_t)t.depth + t.prompt + t.decode) * t.sequences;
    nib_context_options options = {.tokens = tokens < UINT32_MAX ? (uint32_t)tokens : UINT32_MAX,
                                   .sequences = t.sequences,
                                   .batch = r->settings->batch,
                                   .profile = profile,
                                   .sequence_tokens = (uint32_t)(tokens / t.sequences)};
    TRY(cli_create_context(&r->session, options, err));
    free((void *)r->sequences);
    r->sequences = (nib_sequence **)calloc(t.sequences, sizeof(nib_sequence *));
    if (!r->sequences)
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    for (uint32_t i = 0; i < t.sequences; i++) {
        TRY(cli_add_sequence(&r->session, &r->sequences[i], err));
        TRY(append_random(r, r->sequences[i], t.depth, err));
    }
    for (bool busy = true; busy;)
        TRY(nib_context_wait(r->session.context, &busy, err));
    return NIB_OK;
}

static nib_status run_once(runner *r, trial t, double *seconds, nib_error *err) {
    nib_generate_params params = r->settings->sampling;
    params.max_tokens = t.decode;
    params.constraint = r->constraint;
    double start = cli_seconds();
    for (uint32_t i = 0; i < t.sequences; i++) {
        nib_sequence_truncate(r->sequences[i], t.depth);
        TRY(append_random(r, r->sequences[i], t.prompt, err));
        params.seed = r->random;
        TRY(nib_sequence_generate(r->sequences[i], &params, err));
    }
    for (uint32_t i = 0; i < t.sequences * t.decode; i++) {
        nib_outcome outcome;
        nib_token token;
        TRY(nib_sequence_next(r->sequences[i % t.sequences], &outcome, &token, err));
        if (outcome != NIB_OUTCOME_TOKEN)
            return cli_fail(err, NIB_CONTEXT_FULL, "generation ended after %u tokens", i / t.sequences);
    }
    *seconds = cli_seconds() - start;
    return NIB_OK;
}

// Builds the pipelines and raises the GPU's clocks.
static nib_status warm_up(runner *r, trial t, nib_error *err) {
    double seconds = 0;
    if (r->settings->warm_up > 0)
        TRY(run_once(r, t, &seconds, err));
    for (double start = cli_seconds(); cli_seconds() - start < r->settings->warm_up;)
        TRY(run_once(r, t, &seconds, err));
    return NIB_OK;
}

static nib_status profile(runner *r, trial t, json_object *result, nib_error *err) {
    double seconds;
    TRY(prepare(r, t, true, err));
    TRY(warm_up(r, t, err));
    nib_context_clear_stages(r->session.context);
    TRY(run_once(r, t, &seconds, err));
    json_object *stages = json_object_new_array();
    if (!r->settings->json)
        printf("    %-18s%12s%12s%10s%14s%10s\n", "stage", "dispatches", "us a step", "GB/s", "of bandwidth", "Tops/s");
    const nib_stage *s;
    for (size_t i = 0; (s = nib_context_stage(r->session.context, i)); i++) {
        double rate = s->bytes / s->seconds, dispatches = (double)s->dispatches / t.decode;
        json_append(stages, JSON_OBJECT({"stage", json_text(s->name)}, {"dispatches", json_real(dispatches)},
                                        {"seconds", json_real(s->seconds / t.decode)},
                                        {"bytes", json_real(s->bytes / t.decode)},
                                        {"operations", json_real(s->operations / t.decode)}));
        if (!r->settings->json)
            printf("    %-18s%12.0f%12.1f%10.0f%13.0f%%%10.1f\n", s->name, dispatches, s->seconds / t.decode * 1e6,
                   rate / 1e9, 100 * rate / r->bandwidth, s->operations / s->seconds / 1e12);
    }
    JSON_ADD(result, {"stages", stages});
    return NIB_OK;
}

typedef struct draft_counts {
    size_t accepted, rejected;
} draft_counts;

static draft_counts count_drafts(const runner *r, trial t, draft_counts before) {
    draft_counts sum = {0};
    for (uint32_t i = 0; i < t.sequences; i++) {
        draft_counts own;
        nib_sequence_count_drafts(r->sequences[i], &own.accepted, &own.rejected);
        sum.accepted += own.accepted;
        sum.rejected += own.rejected;
    }
    return (draft_counts){sum.accepted - before.accepted, sum.rejected - before.rejected};
}

// Random prompts say little about how many drafts a real one gets, so a speed with drafts is never given without them.
static void report_drafts(const runner *r, trial t, draft_counts drafts, json_object *result) {
    double tokens = (double)t.decode * t.sequences * r->settings->repeats,
           a_step = tokens / (tokens - (double)drafts.accepted);
    JSON_ADD(result, {"accepted_drafts", json_integer(drafts.accepted)},
             {"rejected_drafts", json_integer(drafts.rejected)}, {"tokens_per_step", json_real(a_step)});
    if (!r->settings->json)
        printf("    %zu of %zu drafts were accepted: %.2f tokens a step\n", drafts.accepted,
               drafts.accepted + drafts.rejected, a_step);
}

static nib_status run_trial(runner *r, trial t, bool is_prompt, json_object *results, nib_error *err) {
    double rates[BENCH_MOST_REPEATS], sum = 0, squares = 0;
    uint32_t repeats = r->settings->repeats, tokens = is_prompt ? t.prompt : t.decode;
    if (tokens == 0)
        return NIB_OK;
    TRY(prepare(r, t, false, err));
    TRY(warm_up(r, t, err));
    draft_counts warming_up = count_drafts(r, t, (draft_counts){0});
    for (uint32_t i = 0; i < repeats; i++) {
        double seconds = 0;
        TRY(run_once(r, t, &seconds, err));
        rates[i] = (double)tokens * t.sequences / seconds;
        sum += rates[i];
    }
    double mean = sum / repeats;
    for (uint32_t i = 0; i < repeats; i++)
        squares += (rates[i] - mean) * (rates[i] - mean);
    double deviation = repeats > 1 ? sqrt(squares / (repeats - 1)) : 0;
    const char *test = is_prompt ? "prompt" : "decode";
    json_object *result = JSON_OBJECT({"test", json_text(test)}, {"tokens", json_integer(tokens)},
                                      {"depth", json_integer(t.depth)}, {"sequences", json_integer(t.sequences)},
                                      {"tokens_per_second", json_real(mean)}, {"deviation", json_real(deviation)});
    if (!json_append(results, result))
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    if (!r->settings->json)
        printf("%-8s%8u%8u%11u%12.1f +- %-8.1f%10.3f\n", test, tokens, t.depth, t.sequences, mean, deviation,
               1e3 * t.sequences * (is_prompt ? tokens : 1) / mean);
    if (r->session.draft && !is_prompt)
        report_drafts(r, t, count_drafts(r, t, warming_up), result);
    if (r->settings->profile)
        TRY(profile(r, t, result, err));
    return cli_flush_stdout(err);
}

static nib_status read_schema(runner *r, nib_error *err) {
    TRY(cli_open_tokenizer(r->settings->tokenizer_path ? r->settings->tokenizer_path : r->session.path, &r->tokenizer,
                           err));
    char *schema;
    nib_status status = cli_read_text(r->settings->schema_path, &schema, err);
    if (!status)
        status = nib_constraint_create(r->tokenizer, NIB_CONSTRAINT_SCHEMA, schema, &r->constraint, err);
    free(schema);
    return status;
}

static nib_status run_trials(runner *r, json_object *report, nib_error *err) {
    const bench_settings *s = r->settings;
    TRY(cli_find_model(&r->session, &s->gpu, s->model_name, (cli_needs){.weights = s->weights}, err));
    const char *device = nib_gpu_get_info(r->session.gpu)->name;
    JSON_ADD(report, {"device", json_text(device)});
    if (s->profile) {
        TRY(bench_bandwidth(r->session.gpu, s->warm_up, &r->bandwidth, err));
        JSON_ADD(report, {"read_bytes_per_second", json_real(r->bandwidth)});
    }
    TRY(cli_open_draft(&r->session, s->weights, err));
    double start = cli_seconds();
    TRY(cli_load_model(&r->session, s->weights, err));
    const nib_model_info *info = nib_model_get_info(r->session.model);
    double load = cli_seconds() - start, bytes = (double)info->weight_bytes;
    if (s->schema_path)
        TRY(read_schema(r, err));
    json_object *results = json_object_new_array();
    if (!JSON_ADD(report, {"load_seconds", json_real(load)}, {"weight_bytes", json_integer(info->weight_bytes)},
                  {"cache_bytes_per_token", json_integer(info->cache_bytes_per_token)}, {"results", results}))
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    if (!s->json)
        printf("%s: %.2f GB of weights loaded in %.2f s\n%-8s%8s%8s%11s%12s%22s\n", device, bytes / 1e9, load, "test",
               "tokens", "depth", "sequences", "tokens/s", "ms a step");
    for (const uint32_t *depth = s->depths.items; depth < s->depths.items + s->depths.count; depth++) {
        for (size_t i = 0; i < s->prompts.count; i++)
            TRY(run_trial(r, (trial){s->prompts.items[i], 1, *depth, 1}, true, results, err));
        for (size_t i = 0; i < s->decodes.count; i++)
            for (size_t j = 0; j < s->sequences.count; j++)
                TRY(run_trial(r, (trial){1, s->decodes.items[i], *depth, s->sequences.items[j]}, false, results, err));
    }
    return NIB_OK;
}

nib_status bench_model(const bench_settings *settings, json_object *report, nib_error *err) {
    runner r = {settings};
    nib_status status = run_trials(&r, report, err);
    cli_close(&r.session);
    nib_constraint_destroy(r.constraint);
    nib_tokenizer_close(r.tokenizer);
    free((void *)r.sequences);
    return status;
}
