// Planning attention: how to share its rows and keys among workgroups. A prompt's rows go in tiles, and the others one
// at a time. With many keys and too few workgroups to fill the GPU, the keys are split, each split gives a part, and a
// second dispatch merges the parts (flash decoding).
#include "ops/attention/attention.h"

#include <math.h>

#include "base/arith.h"
#include "kernels/product/matrices.h"
#include "ops/attention/workgroups.h"

enum {
    FEWEST_SPLIT_KEYS = 64,
    FIXED_SPLITS = 8,      // the most, where one pipeline has to merge for every batch
    PART_EXTRA_FLOATS = 4, // after a head's sums in a part: the largest score, the sum of the weights, and padding
    TILE_GROUP_WEIGHT = 2, // a workgroup of tiles takes the registers of two others
};

// One layer's attention in one step.
typedef struct attention_job {
    nib_plan *plan;
    nib_attend_args args; // what its dispatches have in common
    uint32_t keys;        // the most that a row sees
    uint32_t token_bytes;
    nib_span parts;
    uint64_t most_parts;
} attention_job;

// Each head of a row has a part for each split.
static uint64_t count_queries(const nib_attend_call *c) {
    return (uint64_t)(c->args.params.end_row - c->args.params.first_row) * c->args.constants.all_heads;
}

static nib_attend_call call_for_rows(const attention_job *job, uint32_t first, uint32_t end) {
    nib_attend_call c = {.plan = job->plan, .args = job->args};
    c.args.params.first_row = first;
    c.args.params.end_row = end;
    return c;
}

static void plan_call(nib_attend_call *c) {
    c->call.args = &c->args;
    nib_plan_call(c->plan, &c->call);
}

static void plan_over_keys(const attention_job *job, nib_attend_call *c) {
    c->call.bytes = (double)job->keys * job->token_bytes;
    // A multiplication and an addition, for the scores and again for the values.
    c->call.operations = 4.0 * (double)count_queries(c) * job->keys * c->args.constants.head_size;
    plan_call(c);
}

// Plans the call as one that writes parts, and then their merging. Each value of `most_splits` is a pipeline.
static void plan_in_parts(const attention_job *job, nib_attend_call *c, uint32_t splits, uint32_t most_splits) {
    c->args.params.splits = splits;
    c->args.params.shares = c->args.params.least_share ? most_splits : splits;
    c->args.constants.mode = NIB_ATTEND_PART;
    c->args.constants.emit = NIB_ACT_NONE;
    c->args.constants.scatters = false;
    c->args.bindings.result = job->parts;
    c->call.groups *= splits;
    plan_over_keys(job, c);

    nib_attend_call merge = call_for_rows(job, c->args.params.first_row, c->args.params.end_row);
    merge.args.constants.mode = NIB_ATTEND_MERGE;
    merge.args.constants.most_splits = most_splits;
    merge.args.constants.window = merge.args.constants.is_two_way = 0;
    merge.args.params.splits = splits;
    merge.args.params.least_share = c->args.params.least_share;
    merge.args.bindings.source = job->parts;
    // A thread takes 8 values of a part.
    nib_attend_by_heads(&merge,
                        NIB_MIN(most_splits * c->args.constants.head_size / 8, job->plan->gpu->tuning.head_threads));
    plan_call(&merge);
}

static uint32_t count_splits(const attention_job *job, const nib_attend_call *c, uint32_t group_weight) {
    const nib_tuning *tuning = &job->plan->gpu->tuning;
    if (job->keys <= tuning->unsplit_keys)
        return 1;
    uint64_t splits = NIB_MIN(tuning->split_groups / (c->call.groups * group_weight), job->keys / FEWEST_SPLIT_KEYS);
    return (uint32_t)NIB_MAX(NIB_MIN(splits, job->most_parts / count_queries(c)), 1);
}

static void plan_rows(const attention_job *job, uint32_t rows) {
    const nib_tuning *tuning = &job->plan->gpu->tuning;
    nib_attend_call c = call_for_rows(job, 0, rows);
    // Few keys and few rows are bound by latency: a large workgroup for each head is then quickest.
    if (job->keys <= tuning->unsplit_keys &&
        count_queries(&c) <= tuning->split_groups / (nib_rows_take_fragments(&c) ? 2 : 1)) {
        nib_attend_by_heads(&c, tuning->head_threads);
        plan_over_keys(job, &c);
        return;
    }
    nib_attend_by_rows(&c, 0);
    uint32_t splits = count_splits(job, &c, 1);
    nib_attend_by_rows(&c, splits);
    if (splits > 1)
        plan_in_parts(job, &c, splits, nib_pow2_ceil(splits));
    else
        plan_over_keys(job, &c);
}

// Such steps come in too many shapes to have pipelines for each.
static void plan_rows_before_tiles(const attention_job *job, uint32_t rows) {
    nib_attend_call c = call_for_rows(job, 0, rows);
    nib_attend_by_rows(&c, 0);
    plan_in_parts(job, &c, NIB_MIN(count_splits(job, &c, 1), FIXED_SPLITS), FIXED_SPLITS);
}

// Only the shader that merges undoes the rotation of a cache in q8 for tiles.
static void plan_tiles(const attention_job *job, uint32_t first, uint32_t end) {
    nib_attend_call c = call_for_rows(job, first, end);
    nib_attend_by_tiles(&c);
    uint32_t splits = count_splits(job, &c, TILE_GROUP_WEIGHT);
    if (splits > 1 || c.args.constants.is_q8)
        plan_in_parts(job, &c, splits, nib_pow2_ceil(splits));
    else
        plan_over_keys(job, &c);
}

// Whether a row's keys are split, and how, depends only on its position. What no row of this step needs is left out.
static void plan_invariantly(const attention_job *job, uint32_t rows) {
    uint32_t least_share = job->plan->gpu->tuning.unsplit_keys / 2, window = job->args.constants.window;
    nib_attend_call c = call_for_rows(job, 0, rows);
    nib_attend_by_rows(&c, 0);
    c.args.params.least_share = job->keys > least_share ? least_share : 0;
    if (!c.args.params.least_share) {
        plan_over_keys(job, &c);
        return;
    }
    plan_call(&c);
    c.call.concurrent = true;
    // A window may start within a page, and one that goes both ways is twice as wide.
    uint32_t keys = window ? (1 + c.args.constants.is_two_way) * job->keys + NIB_PAGE_TOKENS : job->keys;
    plan_in_parts(job, &c, NIB_MIN(NIB_DIV_UP(keys, least_share), FIXED_SPLITS), FIXED_SPLITS);
}

// A tile would go through the keys of each sequence that is decoding, for one row each. Such rows come first in a step,
// and each is sampled, so they are among its first `outputs`. Either way of attending is right for any row.
static uint32_t find_first_tiled_row(const nib_step *step, const attention_job *job) {
    const nib_step_shape *shape = &step->shape;
    nib_attend_call c = call_for_rows(job, 0, shape->rows);
    uint32_t fewest = nib_fewest_tile_rows(&c);
    uint32_t decoding = shape->sampling && shape->outputs > 1 && step->memory->sequences > 1 ? shape->outputs : 0;
    if (step->plan->is_batch_invariant || shape->rows < fewest || decoding >= shape->rows)
        return shape->rows;
    return NIB_MIN(decoding, shape->rows - fewest);
}

// Keys are split only until there are tuning.split_groups workgroups, which bounds the parts whatever the rows. But
// some steps have parts for every row.
static void take_parts(nib_step *step, attention_job *job) {
    const nib_gpu *gpu = step->plan->gpu;
    uint64_t part_bytes = (job->args.constants.head_size + PART_EXTRA_FLOATS) * sizeof(float);
    uint64_t row_parts = job->args.constants.all_heads, step_parts = step->shape.rows * row_parts;
    uint64_t wanted = (uint64_t)gpu->tuning.split_groups * NIB_MOST_TILE_QUERIES / TILE_GROUP_WEIGHT;
    wanted = NIB_MIN(wanted, step_parts * NIB_DIV_UP(nib_pow2_ceil(step->memory->history_stride), FEWEST_SPLIT_KEYS));
    uint64_t needed = job->args.constants.is_q8 ? step_parts : step->memory->max_samples * row_parts;
    job->most_parts = step->plan->is_batch_invariant
                          ? step_parts * FIXED_SPLITS
                          : NIB_MAX(NIB_MIN(wanted, gpu->info.max_binding_bytes / part_bytes), needed);
    job->parts = nib_step_take(step, job->most_parts * part_bytes);
}

// The shaders can write activations only if each head is whole blocks, or for f16 if a row needs no padding. Those that
// take tiles write no blocks.
static nib_activation_format format_to_emit(const nib_step *step, const nib_attention_settings *s, nib_reader next,
                                            bool has_tiles) {
    nib_activation_format format = nib_format_to_emit(step, next, step->shape.rows);
    if (nib_is_f16(format) && s->heads * s->head_size % NIB_F16_ROW_MULTIPLE == 0)
        return NIB_ACT_F16; // which is the quicker to read
    return has_tiles || format == NIB_ACT_F16 || s->head_size % NIB_BLOCK_VALUES ? NIB_ACT_NONE : format;
}

static void set_options(nib_attend_args *args, const nib_attention_settings *s, const nib_qkv *weights,
                        nib_span gates) {
    bool has_all_gates = s->gate == NIB_GATE_IN_QUERIES;
    args->constants.has_cap = s->score_cap != 0;
    args->params.cap = (float)(s->score_cap * NIB_LOG2E);
    args->constants.grows_queries = s->growth_interval != 0;
    args->params.query_growth = (float)s->query_growth;
    args->params.growth_interval = s->growth_interval;
    args->constants.has_sinks = s->has_sinks;
    args->bindings.sinks = weights->sinks;
    args->constants.gates_a_head = has_all_gates ? s->head_size : s->gate == NIB_GATE_PER_HEAD;
    args->params.first_gate = has_all_gates ? s->head_size : weights->matrix.rows - s->heads;
    args->params.gate_row_stride = nib_result_stride(&weights->matrix);
    args->params.gate_head_stride = has_all_gates ? 2 * s->head_size : 1;
    args->bindings.gates = gates;
}

static attention_job describe_job(const nib_step *step, const nib_attention_settings *settings,
                                  const nib_layer_cache *cache, nib_span queries) {
    const nib_step_memory *memory = step->memory;
    // A window that holds every key is left out, so that the layer shares its pipelines with those that have none.
    uint32_t window = settings->window < step->shape.keys || step->plan->is_batch_invariant ? settings->window : 0;
    return (attention_job){
        .plan = step->plan,
        .keys = window ? NIB_MIN(window, step->shape.keys) : step->shape.keys,
        .token_bytes = nib_attention_token_bytes(settings) / (cache->is_q8 ? 2 : 1),
        .args.constants = {.mode = NIB_ATTEND_WHOLE,
                           .head_size = settings->head_size,
                           .all_heads = settings->heads,
                           .kv_heads = settings->kv_heads,
                           .is_q8 = cache->is_q8,
                           .window = window,
                           .is_two_way = settings->is_two_way},
        .args.params = {.page_stride = memory->page_stride,
                        .scale = (float)((float)settings->score_gain * NIB_LOG2E / sqrt(settings->head_size))},
        .args.bindings = {.source = queries,
                          .cache = cache->keys_and_values,
                          .rows = step->rows.table,
                          .pages = cache->has_window_pages ? memory->window_pages : memory->pages},
    };
}

nib_activations nib_op_attend(nib_step *step, const nib_attention_settings *settings, const nib_qkv *weights,
                              const nib_layer_cache *cache, nib_queries queries, nib_reader next) {
    attention_job job = describe_job(step, settings, cache, queries.span);
    set_options(&job.args, settings, weights, queries.gates);
    take_parts(step, &job);
    uint32_t rows = step->shape.rows, first_tiled = find_first_tiled_row(step, &job);
    nib_span plain = nib_step_take_rows(step, (uint64_t)settings->heads * settings->head_size);
    nib_activations emitted = {0};
    job.args.bindings.result = plain;
    job.args.constants.emit = format_to_emit(step, settings, next, first_tiled < rows);
    if (job.args.constants.emit) {
        emitted = nib_new_activations(step, next, job.args.constants.emit, rows);
        job.args.bindings.emitted = emitted.span;
        job.args.bindings.places = next.matrix->segments[0].order.places;
        job.args.constants.scatters = job.args.bindings.places.size != 0;
    }
    if (step->plan->is_batch_invariant)
        plan_invariantly(&job, rows);
    else if (first_tiled == rows)
        plan_rows(&job, rows);
    else if (first_tiled)
        plan_rows_before_tiles(&job, first_tiled);
    if (first_tiled < rows)
        plan_tiles(&job, first_tiled, rows);
    return job.args.constants.emit ? emitted : nib_convert_rows(step, plain, rows, next);
}
