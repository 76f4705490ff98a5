// What the parts of `nibble bench` share.
#ifndef NIB_APPS_BENCH_BENCH_H
#define NIB_APPS_BENCH_BENCH_H

#include "common/cli.h"
#include "common/draft.h"
#include "common/json.h"

enum { BENCH_MOST_REPEATS = 1000 };

typedef struct bench_settings {
    const char *model_name, *schema_path, *tokenizer_path, *texts_path;
    cli_list prompts, decodes, depths, sequences;
    cli_weights weights;
    uint32_t repeats, batch, rows;
    float warm_up; // seconds
    float slice;   // milliseconds
    bool json, profile, restores;
    nib_generate_params sampling;
    cli_gpu gpu;
} bench_settings;

// Sorts the values.
double bench_median(double *values, size_t count);

// How many bytes a second a shader can read.
nib_status bench_bandwidth(nib_gpu *gpu, float warm_up, double *read, nib_error *err);

// Each adds its figures to `report`, and prints them as they come unless the settings ask for JSON.
nib_status bench_kernels(const bench_settings *settings, json_object *report, nib_error *err);
nib_status bench_model(const bench_settings *settings, json_object *report, nib_error *err);
nib_status bench_slices(const bench_settings *settings, json_object *report, nib_error *err);
nib_status bench_state(const bench_settings *settings, json_object *report, nib_error *err);
nib_status bench_texts(const bench_settings *settings, json_object *report, nib_error *err);

#endif
