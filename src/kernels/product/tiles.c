#include "kernels/product/tiles.h"

// A patch of matmul.comp: its threads, its rows, and its tokens for each of a thread's.
enum { PATCH_THREADS = 32, PATCH_ROWS = 64, PATCH_TOKENS = 4 };

enum { QUAD_BYTES = 16, TABLE_BYTES = 64 }; // of shared memory: a uvec4, and weights.glsl's table for NF4

enum { LEAST_TOKENS = 16, MOST_STEP_BLOCKS = 4 };

static nib_tile measure_patches(nib_tile_tuning s, uint32_t planes) {
    enum { MOST_PADDING_QUADS = 8 };
    nib_tile t = {.shape = s,
                  .rows = s.row_parts * PATCH_ROWS,
                  .tokens = s.token_parts * s.token_units * PATCH_TOKENS,
                  .threads = s.row_parts * s.token_parts * PATCH_THREADS};
    t.shared_bytes = (s.step_blocks * planes * (t.rows + t.tokens) + MOST_PADDING_QUADS) * QUAD_BYTES + TABLE_BYTES;
    return t;
}

static nib_tile measure_matrices(const nib_gpu *gpu, nib_tile_tuning s) {
    uint32_t own_rows = s.row_units * gpu->matrix.n, subgroups = s.row_parts * s.token_parts;
    nib_tile t = {.shape = s,
                  .rows = s.row_parts * own_rows,
                  .tokens = s.token_parts * s.token_units * gpu->matrix.m,
                  .threads = subgroups * gpu->info.subgroup_size};
    uint32_t operands = (t.rows + t.tokens) * (4 * s.step_blocks + 1);
    uint32_t sums = subgroups * gpu->matrix.m * (own_rows / 4 + 1);
    t.shared_bytes = NIB_MAX(operands, sums) * QUAD_BYTES + TABLE_BYTES;
    return t;
}

// The shaders' arrays have the same arithmetic.
static nib_tile measure(const nib_gpu *gpu, nib_tile_kind kind, nib_tile_tuning s) {
    enum { BYTE_PLANES = 3, FLOAT_PLANES = 8 };
    return kind == NIB_TILE_MATRICES ? measure_matrices(gpu, s)
                                     : measure_patches(s, kind == NIB_TILE_BYTES ? BYTE_PLANES : FLOAT_PLANES);
}

static bool halve(uint32_t *count) {
    bool can = *count > 1;
    *count /= can ? 2 : 1;
    return can;
}

// A workgroup keeps its threads for as long as it can, since they share the loading and decoding.
static bool halve_tokens(nib_tile_tuning *s) {
    return halve(&s->token_units) || halve(&s->token_parts);
}

// Gives up what costs least. On matrices a step of one block is dearer than half of a large tile's rows.
static bool use_less_memory(nib_tile t, nib_tile_tuning *s) {
    enum { MANY_ROWS = 128 };
    if (t.rows >= MANY_ROWS && s->step_blocks == 2 && halve(&s->row_parts))
        return true;
    return halve(&s->step_blocks) || halve(&s->row_parts) || halve_tokens(s);
}

static nib_tile fit(const nib_gpu *gpu, nib_tile_kind kind, nib_tile_tuning s) {
    while (measure(gpu, kind, s).threads > gpu->info.max_invocations)
        if (!halve(&s.row_parts) && !halve(&s.token_parts))
            break;
    while (measure(gpu, kind, s).shared_bytes > gpu->info.max_shared_bytes)
        if (!use_less_memory(measure(gpu, kind, s), &s))
            break;
    return measure(gpu, kind, s);
}

static nib_tile largest_tile(const nib_gpu *gpu, nib_tile_kind kind) {
    return fit(gpu, kind, gpu->tuning.tiles[kind]);
}

static uint64_t count_threads(nib_tile t, uint32_t rows, uint32_t tokens) {
    return (uint64_t)NIB_DIV_UP(rows, t.rows) * NIB_DIV_UP(tokens, t.tokens) * t.threads;
}

// Threads that own less repeat more loads, which pays only while much of the device would have nothing to do. Nothing
// then hides the wait for each step's loads either, so steps are longer.
static nib_tile spread(const nib_gpu *gpu, nib_tile_kind kind, nib_tile t, uint32_t rows, uint32_t tokens) {
    uint32_t longer_step = NIB_MIN(2 * t.shape.step_blocks, MOST_STEP_BLOCKS);
    while (count_threads(t, rows, tokens) < t.shape.busy_threads) {
        nib_tile_tuning s = t.shape;
        s.step_blocks = longer_step;
        bool is_smaller = halve(&s.row_units) || (t.tokens > LEAST_TOKENS && halve(&s.token_units));
        t = fit(gpu, kind, s);
        if (!is_smaller)
            break;
    }
    return t;
}

nib_tile nib_shape_tile(const nib_gpu *gpu, nib_tile_kind kind, uint32_t rows, uint32_t tokens, uint32_t routed_tile) {
    nib_tile_tuning s = gpu->tuning.tiles[kind];
    nib_tile t = fit(gpu, kind, s);
    bool adapts = !routed_tile && s.busy_threads;
    uint32_t most_tokens = routed_tile ? routed_tile : t.tokens;
    if (adapts)
        most_tokens = NIB_MAX(nib_pow2_ceil(NIB_MIN(tokens, t.tokens)), LEAST_TOKENS);
    while (t.tokens > most_tokens && halve_tokens(&s))
        t = fit(gpu, kind, s);
    return adapts ? spread(gpu, kind, t, rows, tokens) : t;
}

// The weights' format is not known here, and it decides between bytes and floats.
uint32_t nib_tile_for_slots(const nib_gpu *gpu, bool has_matrices, double slots) {
    nib_tile t = largest_tile(gpu, has_matrices ? NIB_TILE_MATRICES : NIB_TILE_FLOATS);
    uint32_t tokens = has_matrices ? t.tokens : NIB_MIN(t.tokens, largest_tile(gpu, NIB_TILE_BYTES).tokens);
    while (t.shape.busy_threads && tokens > LEAST_TOKENS && tokens >= 2 * slots)
        tokens /= 2;
    return tokens;
}
