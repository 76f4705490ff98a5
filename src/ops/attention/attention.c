// Planning attention: how to share its rows, heads and keys among workgroups. With many keys and too few workgroups to
// fill the GPU, the keys are split, each split gives a part, and a second dispatch merges the parts (flash decoding).
#include "ops/attention/attention.h"

#include <math.h>

#include "base/arith.h"
#include "kernels/product/matrices.h"
#include "ops/attention/shaders.h"

enum {
    FEWEST_SPLIT_KEYS = 64,
    MOST_INVARIANT_SPLITS = 8, // every row of a prompt then has parts too
    PART_EXTRA_FLOATS = 4,     // after a head's sums in a part: the largest score, the sum of the weights, and padding
};

// attend.comp
enum {
    MAX_HEADS = 4,         // for one workgroup, which reads each key once for all of them
    VALUES_A_LANE = 8,     // of a head
    FEWEST_THREADS = 128,  // which every device has, with shared memory for one head at least
    THREAD_SUM_BYTES = 32, // of shared memory for each head of a thread, and at most as much again for the totals
};

// attend_fragments.comp, in which a subgroup takes a tile of rows for one head, or for a slice of one.
enum {
    TILE_ROWS = 16,
    TILE_SUBGROUPS = 8,
    SLICED_SHARED_BYTES = 42000,
    TILE_GROUP_WEIGHT = 2, // a workgroup takes the registers of two of attend.comp's
};

// One dispatch while it is being chosen.
typedef struct attend_call {
    nib_step *step;
    const nib_attention_settings *settings;
    nib_attend_args args;
    nib_call call;
} attend_call;

static uint64_t part_bytes(const nib_attention_settings *settings) {
    return (settings->head_size + PART_EXTRA_FLOATS) * sizeof(float);
}

static uint32_t tiles_a_group(const nib_attention_settings *settings) {
    return TILE_SUBGROUPS / NIB_DIV_UP(settings->head_size, NIB_SLICE_SIZE);
}

// Keys are split only until there are tuning.split_groups workgroups, which bounds the parts whatever the rows.
static uint64_t room_for_parts(const nib_gpu *gpu, const nib_attention_settings *settings, bool may_use_tiles) {
    uint64_t parts_a_group = may_use_tiles ? tiles_a_group(settings) * TILE_ROWS / TILE_GROUP_WEIGHT : MAX_HEADS;
    return NIB_MIN(gpu->tuning.split_groups * parts_a_group * part_bytes(settings), gpu->info.max_binding_bytes);
}

// Chooses attend.comp, with as many of the threads and heads asked for as fit.
static void go_by_rows(attend_call *c, uint32_t threads, uint32_t heads) {
    const nib_attention_settings *s = c->settings;
    uint32_t lanes = nib_pow2_ceil(s->head_size / VALUES_A_LANE), shared = c->step->plan->gpu->info.max_shared_bytes;
    uint32_t threads_a_head = 2 * lanes; // to finish it, four values each
    threads = nib_plan_threads(c->step->plan, NIB_MAX(threads, threads_a_head * nib_pow2_ceil(heads)));
    while (threads > FEWEST_THREADS && threads * THREAD_SUM_BYTES * (heads + 1) > shared)
        threads /= 2;
    heads = NIB_MIN(heads, NIB_MIN(shared / (threads * THREAD_SUM_BYTES) - 1, threads / threads_a_head));
    c->call.shader = &nib_shader_attend;
    c->call.threads = threads;
    c->call.groups = (uint64_t)c->step->shape.rows * s->kv_heads * NIB_DIV_UP(s->heads / s->kv_heads, heads);
    c->args.constants.lanes = lanes;
    c->args.constants.heads = heads;
}

static void go_by_tiles(attend_call *c) {
    const nib_attention_settings *s = c->settings;
    uint64_t tiles = (uint64_t)NIB_DIV_UP(c->step->shape.rows, TILE_ROWS) * (s->heads / s->kv_heads);
    c->call.shader = &nib_shader_attend_fragments;
    c->call.threads = NIB_FRAGMENT_LANES * TILE_SUBGROUPS;
    c->call.groups = s->kv_heads * NIB_DIV_UP(tiles, tiles_a_group(s));
}

// Tiles pay where rows share their keys. They do not if each row is the next token of a sequence of its own.
static bool wants_tiles(const nib_step *step, const nib_attention_settings *settings) {
    const nib_gpu *gpu = step->plan->gpu;
    uint32_t size = settings->head_size;
    bool can_slice = (size == 256 || size == 512) && gpu->info.max_shared_bytes >= SLICED_SHARED_BYTES;
    bool has_variant = size == 32 || size == 64 || size == 96 || size == 128 || can_slice;
    return gpu->knows_fragments && has_variant && !nib_is_matvec(step->plan, step->shape.rows) &&
           !nib_rows_are_runs(&step->shape);
}

static void choose_shader(attend_call *c, uint32_t keys) {
    const nib_attention_settings *s = c->settings;
    const nib_tuning *tuning = &c->step->plan->gpu->tuning;
    // Few keys and few rows are bound by latency: a large workgroup for each head is then quickest.
    bool is_small = keys <= tuning->unsplit_keys && (uint64_t)c->step->shape.rows * s->heads <= tuning->split_groups;
    if (wants_tiles(c->step, s))
        go_by_tiles(c);
    else if (is_small)
        go_by_rows(c, tuning->head_threads, 1);
    else
        go_by_rows(c, tuning->attention_threads, NIB_MIN(s->heads / s->kv_heads, tuning->registers.heads));
}

// A power of two, since each count is a pipeline of its own.
static uint32_t count_splits(const attend_call *c, uint32_t keys) {
    const nib_gpu *gpu = c->step->plan->gpu;
    if (keys <= gpu->tuning.unsplit_keys)
        return 1;
    uint64_t groups = c->call.groups * (c->call.shader == &nib_shader_attend_fragments ? TILE_GROUP_WEIGHT : 1);
    uint64_t split_bytes = (uint64_t)c->step->shape.rows * c->settings->heads * part_bytes(c->settings);
    uint64_t fitting = room_for_parts(gpu, c->settings, gpu->knows_fragments) / split_bytes;
    return nib_pow2_floor(
        (uint32_t)NIB_MIN(NIB_MIN(gpu->tuning.split_groups / groups, fitting), keys / FEWEST_SPLIT_KEYS));
}

// Each row's own keys are split into the same number of runs, however few they are, and whatever the other rows.
static uint32_t choose_invariantly(attend_call *c) {
    const nib_tuning *tuning = &c->step->plan->gpu->tuning;
    go_by_rows(c, tuning->attention_threads, NIB_MIN(c->settings->heads / c->settings->kv_heads, MAX_HEADS));
    uint64_t row_threads = c->call.groups / c->step->shape.rows * c->call.threads;
    return nib_pow2_floor((uint32_t)NIB_MIN(tuning->busy_threads / row_threads, MOST_INVARIANT_SPLITS));
}

// Plans the call as one that writes parts, and turns it into the one that merges them.
static void plan_parts(attend_call *c, uint32_t splits, nib_span parts) {
    c->args.constants.mode = NIB_ATTEND_PART;
    c->args.constants.splits = splits;
    c->args.bindings.result = parts;
    c->call.groups *= splits;
    nib_plan_call(c->step->plan, &c->call);

    uint32_t threads = splits * c->settings->head_size / VALUES_A_LANE;
    go_by_rows(c, NIB_MIN(threads, c->step->plan->gpu->tuning.head_threads), 1);
    c->args.constants.mode = NIB_ATTEND_MERGE;
    c->args.constants.window = c->args.constants.is_two_way = 0;
    c->args.bindings.source = parts;
    c->call.bytes = c->call.operations = 0;
}

// The shaders can write activations only if each head is whole blocks, or for f16 if a row needs no padding.
static nib_activation_format format_to_emit(const attend_call *c, nib_reader next) {
    const nib_attention_settings *s = c->settings;
    nib_activation_format format = nib_format_to_emit(c->step, next, c->step->shape.rows);
    if (format == NIB_ACT_F16_BLOCKS && c->call.shader == &nib_shader_attend_fragments)
        format = NIB_ACT_F16;
    uint32_t excess =
        format == NIB_ACT_F16 ? s->heads * s->head_size % NIB_F16_ROW_MULTIPLE : s->head_size % NIB_BLOCK_VALUES;
    return excess ? NIB_ACT_NONE : format;
}

static nib_activations plan_result(attend_call *c, nib_reader next) {
    nib_step *step = c->step;
    nib_span plain = nib_step_take_rows(step, (uint64_t)c->settings->heads * c->settings->head_size);
    c->args.constants.emit = format_to_emit(c, next);
    if (!c->args.constants.emit) {
        c->args.bindings.result = plain;
        nib_plan_call(step->plan, &c->call);
        return nib_convert_rows(step, plain, step->shape.rows, next);
    }
    nib_activations emitted = nib_new_activations(step, next, c->args.constants.emit, step->shape.rows);
    c->args.bindings.emitted = emitted.span;
    c->args.bindings.places = next.matrix->segments[0].order.places;
    c->args.constants.scatters = c->args.bindings.places.size != 0;
    nib_plan_call(step->plan, &c->call);
    return emitted;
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

nib_activations nib_op_attend(nib_step *step, const nib_attention_settings *settings, const nib_qkv *weights,
                              const nib_layer_cache *cache, nib_queries queries, nib_reader next) {
    const nib_step_memory *memory = step->memory;
    const nib_gpu *gpu = step->plan->gpu;
    // A window that holds every key is left out, so that the layer shares its pipelines with those that have none.
    bool is_invariant = step->plan->is_batch_invariant;
    uint32_t window = settings->window < step->shape.keys || is_invariant ? settings->window : 0;
    uint32_t seen = window ? NIB_MIN(window, step->shape.keys) : step->shape.keys, keys = nib_pow2_ceil(seen);
    attend_call c = {
        .step = step,
        .settings = settings,
        .args.constants = {.mode = NIB_ATTEND_WHOLE,
                           .head_size = settings->head_size,
                           .all_heads = settings->heads,
                           .kv_heads = settings->kv_heads,
                           .splits = 1,
                           .window = window,
                           .is_two_way = settings->is_two_way},
        .args.params = {.page_stride = memory->page_stride,
                        .scale = (float)((float)settings->score_gain * NIB_LOG2E / sqrt(settings->head_size)),
                        .row_count = step->shape.rows},
        .args.bindings = {.source = queries.span,
                          .cache = cache->keys_and_values,
                          .rows = step->rows.table,
                          .pages = cache->has_window_pages ? memory->window_pages : memory->pages},
        .call = {.args = &c.args,
                 .bytes = (double)seen * nib_attention_token_bytes(settings),
                 // A multiplication and an addition, for the scores and again for the values.
                 .operations = 4.0 * step->shape.rows * seen * settings->heads * settings->head_size},
    };
    set_options(&c.args, settings, weights, queries.gates);
    uint32_t splits;
    uint64_t room = room_for_parts(gpu, settings, nib_may_know_fragments(gpu));
    if (is_invariant) {
        splits = choose_invariantly(&c);
        room = (uint64_t)step->shape.rows * settings->heads * MOST_INVARIANT_SPLITS * part_bytes(settings);
    } else {
        choose_shader(&c, keys);
        splits = count_splits(&c, keys);
    }
    nib_span parts = nib_step_take(step, room);
    if (splits > 1)
        plan_parts(&c, splits, parts);
    return plan_result(&c, next);
}
