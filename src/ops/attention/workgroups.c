#include "ops/attention/workgroups.h"

#include "kernels/product/matrices.h"

enum {
    RUN_VALUES = 8,        // of a head, which a thread loads at once
    QUAD_BYTES = 16,       // the unit of the shaders' shared memory
    FEWEST_THREADS = 128,  // which every device has
    THREAD_SUM_BYTES = 32, // of attend.comp's shared memory, for each head of a thread
};

// attend_fragments.comp, in which a subgroup takes 16 rows for one head, or for a slice of one.
enum { FRAGMENT_SUBGROUPS = 8, FRAGMENT_SLICE = 128, SLICED_FRAGMENT_BYTES = 42000 };

enum { USUAL_ROW_THREADS = 128 };                                                         // attend_heads.comp
enum { MATRIX_THREADS = 256, MATRIX_TERMS = 16 };                                         // attend_matrix.comp
enum { TILE_BANDS = 8, TILE_LANES = 16, LEAST_TILE_SIDE = 4, DOUBLE_TILE_BYTES = 28672 }; // attend_tiles.comp

static uint32_t count_rows(const nib_attend_call *c) {
    return c->args.params.end_row - c->args.params.first_row;
}

static uint32_t heads_sharing(const nib_attend_call *c) {
    return c->args.constants.all_heads / c->args.constants.kv_heads;
}

static void give_rows(nib_attend_call *c, const nib_shader *shader, uint32_t threads, uint32_t heads) {
    c->call.shader = shader;
    c->call.threads = threads;
    c->call.groups = (uint64_t)count_rows(c) * c->args.constants.kv_heads * NIB_DIV_UP(heads_sharing(c), heads);
    c->args.constants.heads = heads;
}

// With as many of the threads and heads asked for as fit.
static void use_clusters(nib_attend_call *c, uint32_t threads, uint32_t heads) {
    uint32_t lanes = nib_pow2_ceil(c->args.constants.head_size / RUN_VALUES);
    uint32_t shared = c->plan->gpu->info.max_shared_bytes;
    uint32_t threads_a_head = 2 * lanes;          // to finish it, four values each
    uint32_t spare = 1 + c->args.constants.is_q8; // at most a head's room each: the totals, and the rotation
    threads = nib_plan_threads(c->plan, NIB_MAX(threads, threads_a_head * nib_pow2_ceil(heads)));
    while (threads > FEWEST_THREADS && threads * THREAD_SUM_BYTES * (heads + spare) > shared)
        threads /= 2;
    heads = NIB_MIN(heads, NIB_MIN(shared / (threads * THREAD_SUM_BYTES) - spare, threads / threads_a_head));
    give_rows(c, &nib_shader_attend, threads, heads);
    c->args.constants.lanes = lanes;
}

void nib_attend_by_heads(nib_attend_call *c, uint32_t threads) {
    use_clusters(c, threads, 1);
}

bool nib_rows_take_fragments(const nib_attend_call *c) {
    uint32_t size = c->args.constants.head_size;
    return c->plan->gpu->knows_fragments && (size == 64 || size == 128 || size == 256);
}

// The largest workgroups that all run at once. Its registers let attend_heads.comp have 3/8 of the threads that would
// keep the device busy, or half with q8.
static void use_row_fragments(nib_attend_call *c, uint32_t splits) {
    const nib_gpu *gpu = c->plan->gpu;
    uint32_t heads = NIB_DIV_UP(heads_sharing(c), NIB_DIV_UP(heads_sharing(c), NIB_MOST_ROW_QUERIES));
    uint32_t resident = gpu->tuning.busy_threads / 8 * (c->args.constants.is_q8 ? 4 : 3);
    uint32_t subgroup_bytes = heads * (c->args.constants.head_size + 2) * (uint32_t)sizeof(float);
    give_rows(c, &nib_shader_attend_heads, USUAL_ROW_THREADS, heads);
    uint64_t wanted = splits ? resident / (c->call.groups * splits) : USUAL_ROW_THREADS;
    uint32_t most = NIB_MIN(2 * USUAL_ROW_THREADS, gpu->info.max_shared_bytes / subgroup_bytes * NIB_FRAGMENT_LANES);
    c->call.threads = nib_pow2_floor((uint32_t)NIB_MIN(NIB_MAX(wanted, USUAL_ROW_THREADS / 2), most));
}

void nib_attend_by_rows(nib_attend_call *c, uint32_t splits) {
    const nib_tuning *tuning = &c->plan->gpu->tuning;
    if (nib_rows_take_fragments(c))
        use_row_fragments(c, splits);
    else
        use_clusters(c, tuning->attention_threads, NIB_MIN(heads_sharing(c), tuning->registers.heads));
}

static bool suits_fragments(const nib_attend_call *c) {
    const nib_gpu *gpu = c->plan->gpu;
    uint32_t size = c->args.constants.head_size;
    bool can_slice = (size == 256 || size == 512) && gpu->info.max_shared_bytes >= SLICED_FRAGMENT_BYTES;
    return gpu->knows_fragments && (size == 32 || size == 64 || size == 96 || size == 128 || can_slice);
}

static void use_fragments(nib_attend_call *c) {
    uint32_t slices = NIB_DIV_UP(c->args.constants.head_size, FRAGMENT_SLICE);
    uint64_t tiles = (uint64_t)NIB_DIV_UP(count_rows(c), NIB_FRAGMENT_SIDE) * heads_sharing(c);
    c->call.shader = &nib_shader_attend_fragments;
    c->call.threads = NIB_FRAGMENT_LANES * FRAGMENT_SUBGROUPS;
    c->call.groups = c->args.constants.kv_heads * NIB_DIV_UP(tiles, FRAGMENT_SUBGROUPS / slices);
    c->args.constants.slices = slices;
    c->args.constants.buffers = slices > 2 ? 1 : 2;
}

static uint64_t count_tiles(const nib_attend_call *c, uint32_t queries) {
    return c->args.constants.kv_heads * NIB_DIV_UP((uint64_t)count_rows(c) * heads_sharing(c), queries);
}

// False if attend_matrix.comp cannot run in this shape.
static bool try_matrix_shape(nib_attend_call *c, uint32_t slices, uint32_t subgroups, uint32_t keys) {
    const nib_gpu *gpu = c->plan->gpu;
    uint32_t m = gpu->matrix.m, lanes = gpu->info.subgroup_size, queries = subgroups / slices * m;
    // As the shader lays out its shared memory.
    uint32_t line = c->args.constants.head_size / RUN_VALUES + 1, score_line = keys / RUN_VALUES + MATRIX_TERMS / 4 + 1;
    uint32_t shared_bytes = QUAD_BYTES * NIB_MAX(2 * keys * line + subgroups * m * score_line, queries * line);
    if (subgroups * lanes > gpu->info.max_invocations || shared_bytes > gpu->info.max_shared_bytes ||
        queries > NIB_MOST_TILE_QUERIES || keys * m < RUN_VALUES * lanes) // a lane writes a run of shares at least
        return false;
    c->call.shader = &nib_shader_attend_matrix;
    c->call.threads = subgroups * lanes;
    c->call.groups = count_tiles(c, queries);
    c->args.constants.slices = slices;
    c->args.constants.turn_keys = keys;
    c->args.constants.matrix_m = m;
    c->args.constants.matrix_n = gpu->matrix.n;
    c->args.constants.matrix_k = gpu->matrix.k;
    return true;
}

// Takes the fewest slices whose sums fit the registers, and then the largest workgroup and turn that fit the device.
static bool try_matrices(nib_attend_call *c) {
    const nib_gpu *gpu = c->plan->gpu;
    uint32_t size = c->args.constants.head_size, lanes = gpu->info.subgroup_size, slices = 1;
    if (!nib_has_matrix_product(gpu) || size % MATRIX_TERMS || lanes < gpu->matrix.m)
        return false;
    while (size / MATRIX_TERMS % slices || size / slices * gpu->matrix.m > gpu->tuning.registers.attention_sums * lanes)
        slices++;
    for (uint32_t tiles = MATRIX_THREADS / lanes / slices; tiles; tiles /= 2)
        for (uint32_t keys = 2 * gpu->matrix.k; keys >= MATRIX_TERMS; keys /= 2)
            if (try_matrix_shape(c, slices, tiles * slices, keys))
                return true;
    return false;
}

// A thread sums 4 or 8 dimensions for each of its queries.
static void use_floats(nib_attend_call *c) {
    const nib_gpu *gpu = c->plan->gpu;
    uint32_t sums = gpu->tuning.registers.attention_sums, side = NIB_MAX(sums / RUN_VALUES, LEAST_TILE_SIDE);
    c->args.constants.side = side;
    c->args.constants.buffers = gpu->info.max_shared_bytes >= DOUBLE_TILE_BYTES ? 2 : 1;
    c->args.constants.slices = NIB_DIV_UP(c->args.constants.head_size, sums / side * TILE_LANES);
    c->call.shader = &nib_shader_attend_tiles;
    c->call.threads = TILE_BANDS * TILE_LANES;
    c->call.groups = count_tiles(c, TILE_BANDS * side) * c->args.constants.slices;
}

void nib_attend_by_tiles(nib_attend_call *c) {
    if (suits_fragments(c))
        use_fragments(c);
    else if (!try_matrices(c))
        use_floats(c);
}

uint32_t nib_fewest_tile_rows(const nib_attend_call *c) {
    return 1 + (suits_fragments(c) ? NIB_FRAGMENT_SIDE / 2 : NIB_FRAGMENT_SIDE);
}
