// Timing an embedding model by the wall clock, from texts to vectors.
#include <stdio.h>

#include "bench/bench.h"
#include "common/embedding.h"

static nib_status print_profile(embedding *e, nib_error *err) {
    TRY(embedding_start(e, true, err));
    TRY(embedding_run(e, err));
    printf("    %-18s%12s%12s%10s%10s\n", "stage", "dispatches", "ms", "GB/s", "Tops/s");
    const nib_stage *s;
    for (size_t i = 0; (s = nib_context_stage(e->session.context, i)); i++)
        printf("    %-18s%12.0f%12.1f%10.0f%10.1f\n", s->name, (double)s->dispatches, s->seconds * 1e3,
               s->bytes / s->seconds / 1e9, s->operations / s->seconds / 1e12);
    return NIB_OK;
}

static nib_status measure(const bench_settings *settings, embedding *e, json_object *report, nib_error *err) {
    double seconds[BENCH_MOST_REPEATS];
    TRY(embedding_read(e, settings->texts_path, err));
    TRY(cli_find_model(&e->session, &settings->gpu, settings->model_name,
                       (cli_needs){.weights = settings->weights, .tokenizer = true, .embeddings = true}, err));
    TRY(embedding_load(e, settings->weights, err));
    TRY(embedding_start(e, false, err));
    for (double start = cli_seconds(); cli_seconds() - start < settings->warm_up;)
        TRY(embedding_run(e, err));
    for (uint32_t i = 0; i < settings->repeats; i++) {
        double start = cli_seconds();
        TRY(embedding_run(e, err));
        seconds[i] = cli_seconds() - start;
    }
    double median = bench_median(seconds, settings->repeats);
    JSON_ADD(report, {"texts", json_integer(e->count)}, {"tokens", json_integer(e->tokens)},
             {"texts_per_second", json_real((double)e->count / median)});
    if (settings->json)
        return NIB_OK;
    printf("%zu texts, %zu tokens, in %.1f ms: %.0f texts/s\n", e->count, e->tokens, 1e3 * median,
           (double)e->count / median);
    return settings->profile ? print_profile(e, err) : NIB_OK;
}

nib_status bench_texts(const bench_settings *settings, json_object *report, nib_error *err) {
    embedding e = {.usual.cuts = true, .batch = settings->batch};
    nib_status status = measure(settings, &e, report, err);
    embedding_close(&e);
    return status;
}
