// Planning attention: how to share its rows, heads and keys among workgroups.
#include <math.h>

#include "base/arith.h"
#include "ops/attention/shaders.h"
#include "ops/feeds.h"

enum { MAX_HEADS = 4, KEYS_A_SPLIT = 64, TILE_ROWS = 16, TILES_A_GROUP = 8 };

uint64_t nib_parts_size(nib_gpu *gpu, const nib_dimensions *dims) {
    uint64_t parts_a_group = gpu->knows_fragments ? TILES_A_GROUP * TILE_ROWS / 2 : MAX_HEADS;
    uint64_t size = gpu->tuning.split_groups * parts_a_group * (dims->head_size + 4) * sizeof(float);
    return NIB_MIN(size, gpu->info.max_binding_bytes);
}

// Makes the call one of attend.comp, with as many of the threads and heads asked for as fit.
static void by_rows(const nib_step *step, nib_call *call, nib_attend_args *args, uint32_t threads, uint32_t heads) {
    const nib_dimensions *dims = step->dims;
    uint32_t lanes = nib_pow2_ceil(dims->head_size / 8), shared = step->plan->gpu->info.max_shared_bytes;
    threads = nib_plan_threads(step->plan, NIB_MAX(threads, 2 * lanes * nib_pow2_ceil(heads)));
    // A thread has 32 bytes of sums for each head, and at most 32 more for the totals.
    while (threads > 128 && threads * 32 * (heads + 1) > shared)
        threads /= 2;
    heads = NIB_MIN(heads, NIB_MIN(shared / (threads * 32) - 1, threads / (2 * lanes)));
    call->shader = &nib_shader_attend;
    call->threads = threads;
    call->groups = (uint64_t)step->shape.rows * dims->kv_heads * NIB_DIV_UP(dims->heads / dims->kv_heads, heads);
    args->constants.lanes = lanes;
    args->constants.heads = heads;
}

// Tiles pay where rows share their keys, which those of different sequences, one each, do not.
static bool by_tiles(const nib_step *step, nib_call *call) {
    const nib_dimensions *dims = step->dims;
    if (!step->plan->gpu->knows_fragments || nib_is_matvec(step->plan, step->shape.rows) ||
        (step->shape.sampling && step->shape.outputs == step->shape.rows) ||
        (dims->head_size != 64 && dims->head_size != 128))
        return false;
    call->shader = &nib_shader_attend_fragments;
    call->threads = NIB_FRAGMENT_LANES * TILES_A_GROUP;
    uint64_t tiles = (uint64_t)NIB_DIV_UP(step->shape.rows, TILE_ROWS) * (dims->heads / dims->kv_heads);
    call->groups = dims->kv_heads * NIB_DIV_UP(tiles, TILES_A_GROUP);
    return true;
}

static uint32_t count_splits(const nib_step *step, uint64_t groups, uint32_t keys) {
    const nib_tuning *tuning = &step->plan->gpu->tuning;
    uint64_t one_split = (uint64_t)step->shape.rows * step->dims->heads * (step->dims->head_size + 4) * sizeof(float);
    uint64_t splits = NIB_MIN(tuning->split_groups / groups, step->memory->scratch[NIB_SCRATCH_PARTS].size / one_split);
    // A power of two, since each count is a pipeline of its own.
    return keys > tuning->unsplit_keys ? nib_pow2_floor((uint32_t)NIB_MIN(splits, keys / KEYS_A_SPLIT)) : 1;
}

void nib_op_attend(nib_step *step, nib_span cache, uint32_t window, nib_reader next) {
    const nib_dimensions *dims = step->dims;
    const nib_step_memory *memory = step->memory;
    const nib_tuning *tuning = &step->plan->gpu->tuning;
    window = window < step->shape.keys ? window : 0;
    uint32_t rows = step->shape.rows, seen = window ? window : step->shape.keys, keys = nib_pow2_ceil(seen);
    nib_attend_args args = {
        .constants = {.mode = NIB_ATTEND_WHOLE,
                      .head_size = dims->head_size,
                      .all_heads = dims->heads,
                      .kv_heads = dims->kv_heads,
                      .splits = 1,
                      .window = window},
        .params = {.page_stride = memory->page_stride,
                   .scale = (float)(dims->attention_gain * NIB_LOG2E / sqrt(dims->head_size)),
                   .row_count = rows},
        .bindings = {.source = memory->scratch[NIB_SCRATCH_QUERIES],
                     .cache = cache,
                     .rows = memory->rows,
                     .pages = memory->pages},
    };
    nib_call call = {
        .args = &args,
        .bytes = 4.0 * seen * dims->kv_heads * dims->head_size,
        .operations = 4.0 * rows * seen * dims->heads * dims->head_size,
    };
    bool tiled = by_tiles(step, &call);
    // Few keys and few rows are bound by latency: a large workgroup for each head is then quickest.
    if (!tiled && keys <= tuning->unsplit_keys && (uint64_t)rows * dims->heads <= tuning->split_groups)
        by_rows(step, &call, &args, tuning->head_threads, 1);
    else if (!tiled)
        by_rows(step, &call, &args, tuning->attention_threads, NIB_MIN(dims->heads / dims->kv_heads, MAX_HEADS));

    uint32_t splits = count_splits(step, tiled ? 2 * call.groups : call.groups, keys); // tiles take twice the registers
    if (splits > 1) {
        args.constants.mode = NIB_ATTEND_PART;
        args.constants.splits = splits;
        call.groups *= splits;
        args.bindings.result = memory->scratch[NIB_SCRATCH_PARTS];
        nib_plan_call(step->plan, &call);
        by_rows(step, &call, &args, NIB_MIN(splits * dims->head_size / 8, tuning->head_threads), 1);
        args.constants.mode = NIB_ATTEND_MERGE;
        args.constants.window = 0;
        args.bindings.source = args.bindings.result;
        call.bytes = call.operations = 0;
    }
    // Heads have to be whole blocks of a feed, and an f16 one can have no padding.
    nib_activation_format feed = nib_feed_for(step, next, rows);
    if (feed == NIB_ACT_F16 ? dims->heads * dims->head_size % NIB_F16_ROW_MULTIPLE != 0 : dims->head_size % 32 != 0)
        feed = NIB_ACT_NONE;
    args.constants.emit = feed;
    args.bindings.result = feed ? nib_begin_feed(step, next, feed, false) : memory->scratch[NIB_SCRATCH_HIDDEN];
    args.bindings.places = feed ? next.matrix->slabs[0].order.places : (nib_span){0};
    args.constants.scatters = args.bindings.places.size != 0;
    nib_plan_call(step->plan, &call);
    if (!feed)
        nib_stage_feed(step, memory->scratch[NIB_SCRATCH_HIDDEN], next);
}
