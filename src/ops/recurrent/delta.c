// Planning Gated DeltaNet: one dispatch if sequences have few rows each, and otherwise three, around chunks of tokens.
#include "base/arith.h"
#include "base/error.h"
#include "kernels/product/product.h"
#include "ops/recurrent/convolution.h"

// delta_step.comp's shared memory: two sums for each thread and its share of a reduction, and a head's vectors for
// each of the tokens that it takes together.
enum { THREAD_SHARED_BYTES = 3 * 16, OTHER_SHARED_BYTES = 4096, TOKEN_SHARED_BYTES = 2048, MOST_TOGETHER = 4 };

// delta_chunks.comp takes the longer chunks where it has the shared memory.
enum { SHORT_CHUNK = 4, LONG_CHUNK = 8, LONG_CHUNK_BYTES = 27 << 10 };

enum { FINISHING_THREADS = 256 };

static uint32_t most_runs(const nib_step *step) {
    return NIB_MIN(step->shape.rows, step->memory->sequences);
}

static nib_call with_costs(const nib_step *step, const nib_delta_settings *delta, nib_call call) {
    double matrices = (double)delta->value_heads * delta->key_size * delta->value_size;
    call.bytes = 2 * sizeof(float) * matrices * most_runs(step);
    call.operations = 6 * matrices * step->shape.rows; // a multiplication and an addition for the key, query and update
    return call;
}

static nib_activations go_by_tokens(nib_step *step, const nib_delta_settings *delta, nib_delta_step_args args,
                                    nib_reader next) {
    const nib_gpu *gpu = step->plan->gpu;
    uint32_t fitting = (gpu->info.max_shared_bytes - OTHER_SHARED_BYTES) / THREAD_SHARED_BYTES;
    // Each thread has four rows or more.
    uint32_t most = delta->key_size / 4 * (delta->value_size / 4),
             threads = NIB_MAX(gpu->tuning.head_threads, delta->value_size);
    nib_emission emission = nib_begin_emission(step, next);
    args.constants.rows_are_runs = nib_rows_are_runs(&step->shape) && !step->plan->is_batch_invariant;
    args.constants.emit = emission.format;
    args.constants.scatters = emission.places.size != 0;
    args.bindings.result = emission.span;
    args.bindings.places = emission.places;
    threads = nib_plan_threads(step->plan, NIB_MIN(threads, NIB_MIN(most, fitting)));
    uint32_t spare_tokens = (fitting - NIB_MIN(threads, fitting)) * THREAD_SHARED_BYTES / TOKEN_SHARED_BYTES,
             parts = threads / (delta->value_size / 4);
    args.constants.together =
        args.constants.rows_are_runs ? 1 : NIB_MIN(NIB_MIN(1 + spare_tokens, parts), MOST_TOGETHER);
    nib_call call = {NIB_SHADER(delta_step, &args), .threads = threads,
                     .groups = (uint64_t)most_runs(step) * delta->value_heads};
    call = with_costs(step, delta, call);
    nib_plan_call(step->plan, &call);
    return nib_end_emission(step, emission, next);
}

static nib_activations go_by_chunks(nib_step *step, const nib_delta_settings *delta, nib_delta_step_args args,
                                    nib_reader next) {
    uint32_t rows = step->shape.rows, values = delta->value_heads * delta->value_size;
    const nib_gpu *gpu = step->plan->gpu;
    bool is_short = gpu->info.max_shared_bytes < LONG_CHUNK_BYTES || gpu->tuning.registers.has_short_chunks;
    args.constants.chunk = is_short ? SHORT_CHUNK : LONG_CHUNK;
    args.bindings.result = nib_step_take_rows(step, values);
    nib_call call = {NIB_SHADER(delta_chunks, &args), .threads = NIB_DELTA_COLUMNS * NIB_DELTA_PARTS,
                     .groups = (uint64_t)most_runs(step) * (values / NIB_DELTA_COLUMNS)};
    call = with_costs(step, delta, call);
    nib_plan_call(step->plan, &call);

    uint32_t threads = nib_plan_threads(step->plan, FINISHING_THREADS);
    step->plan->stage = "norm and round";
    nib_plan_call(step->plan, &(nib_call){NIB_SHADER(delta_finish, &args), .threads = threads,
                                          .groups = NIB_DIV_UP((uint64_t)rows * values / 4, threads),
                                          .bytes = 3.0 * sizeof(float) * rows * values});
    return nib_convert_rows(step, args.bindings.result, rows, next);
}

nib_activations nib_op_delta(nib_step *step, const nib_mixer_settings *settings, const nib_recurrent_weights *weights,
                             const nib_layer_cache *cache, nib_span projected, nib_reader next) {
    const nib_delta_settings *delta = &settings->delta;
    nib_convolve_args convolution = nib_convolution_args(step, settings, weights, cache, projected);
    nib_delta_step_args args = {
        .constants = {.convolution = convolution.constants.convolution,
                      .key_heads = delta->key_heads,
                      .value_heads = delta->value_heads,
                      .key_size = delta->key_size,
                      .value_size = delta->value_size,
                      .are_heads_tiled = delta->are_heads_tiled},
        .params = {.row_count = step->shape.rows, .epsilon = step->norm_epsilon},
        .bindings = {.source = projected,
                     .weights = weights->vectors,
                     .rows = step->rows.table,
                     .states = cache->states},
    };
    // The smallest heads have too few values for the widest subgroups.
    bool fills_subgroup = delta->key_size / 4 * (delta->value_size / 4) >= step->plan->gpu->info.subgroup_size;
    args.bindings.convolved = convolution.bindings.result = nib_step_take_rows(step, nib_delta_channels(delta));
    bool is_invariant = step->plan->is_batch_invariant; // where a chunk starts changes its sums
    if (is_invariant && !fills_subgroup)
        nib_plan_fail(step->plan, NIB_UNSUPPORTED, "recurrent heads this small cannot be deterministic on this GPU");
    bool only_decodes = step->shape.sampling && step->shape.outputs == step->shape.rows;
    if (fills_subgroup && (is_invariant || only_decodes || step->shape.rows <= LONG_CHUNK))
        return go_by_tokens(step, delta, args, next);
    const char *stage = step->plan->stage;
    step->plan->stage = "convolution";
    nib_plan_convolution(step, &convolution);
    step->plan->stage = stage;
    return go_by_chunks(step, delta, args, next);
}
