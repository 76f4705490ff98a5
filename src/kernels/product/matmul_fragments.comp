// matmul_fragments: a weight times f16 activations, with the weights decoded straight into the tensor cores' registers.
// Layout  layouts.glsl for the weight, fragment_inputs.glsl for the input, outputs.glsl for the result.
// Work    A subgroup owns RUNS runs of 32 rows for TOKENS tokens. In a step of 128 columns, lane (g, t) takes block t of
//         four neighbouring rows of each run. ROW_SUBGROUPS subgroups take different rows. Where rows are too few to
//         fill the device, the columns are split as well: COLUMN_SPLITS such sets of subgroups take turns at the steps,
//         and for NIB_Y_PART each workgroup takes only a stretch of them. Nothing else decides the order of a sum's
//         terms. With CHAINS, one set does the work of so many splits, one after the other, and gets the same bits.
//         With under 8 tokens, the matrices' spare columns let one subgroup be SPREAD splits at once, on shorter runs.
//         Its loads are then longer stretches of fewer rows, and of its sums only those count whose splits agree.
// Sync    If the subgroups share the input, one barrier each half step. At the end two for each 16 tokens, whose sums
//         go through shared memory to threads that finish four outputs each.
// Bound   Memory for few tokens. For many, instructions: on an H100 decoding does not overlap the products, and takes as
//         long as those of 45 tokens. Weights interleaved in tiles would gain under 4%. Loads that are two steps ahead
//         leave their arrays in local memory.
#version 460
#include "gpu/common.glsl"
#include "kernels/product/product.glsl"
#include "kernels/product/halves.glsl"
#include "kernels/product/fragments.glsl"

const uint TOKEN_TILES = (TOKENS + 15) / 16, TILE_TOKENS = TOKENS < 16 ? TOKENS : 16;
const uint SPREAD = TOKENS < 8 ? 8 / TOKENS : 1, RUN_ROWS = 32 / SPREAD;
const uint SPLIT_THREADS = 32 * ROW_SUBGROUPS, TILE_ROWS = ROW_SUBGROUPS * RUNS * RUN_ROWS, LANE_ROWS = 4 * RUNS;
const uint HALVES = SHARES_INPUT ? 2 : 1;
const bool IS_EVEN = BLOCKS % (4 * COLUMN_SPLITS) == 0; // no lane meets a block past the end
// A token's sums are an odd number of quads apart, so that the eight lanes that store together meet eight banks.
const uint TOKEN_QUADS = TILE_ROWS / 4 + 1, SUM_QUADS = COLUMN_SPLITS * TILE_TOKENS * TOKEN_QUADS;
const uint HALF_QUADS = 8 * TOKENS, INPUT_QUADS = SHARES_INPUT ? 2 * COLUMN_SPLITS * HALF_QUADS : 0;
const uint RESULTS = TILE_ROWS / ROWS_PER_QUAD, ROUNDS = (TILE_TOKENS * RESULTS + THREADS - 1) / THREADS;

// Two half steps of the input for each split; at the end, the sums of one tile of tokens.
shared uvec4 buffered[INPUT_QUADS > SUM_QUADS ? INPUT_QUADS : SUM_QUADS];

uint split, input_split; // of the lane's weights, and of its activations
uint first_row, member, part, first_step, end_step;

// One past the end reads as the last, and its weights count as zeros.
uint loaded_block(uint step, uint t) {
    return IS_EVEN ? 4 * step + t : min(4 * step + t, BLOCKS - 1);
}

const uint LONGEST_RUN = 8;
const bool SCATTERS = false;
#include "gpu/reduce.glsl"
#include "kernels/product/emit.glsl"
#include "kernels/product/fragment_inputs.glsl"

BUFFER(BINDING_NORM_WEIGHTS, readonly, vec4, norm_weights);

const uint SUM_TILES = 2 * RUNS * TOKEN_TILES;

Sums sums[SUM_TILES], chained[SUM_TILES];
Block coming[LANE_ROWS];

// In the workgroup's tile.
uint lane_row(uint r) {
    return (member / 32 * RUNS + r / 4) * RUN_ROWS + LANE_G / SPREAD * 4 + r % 4;
}

void load_weights(uint start) {
    UNROLLED(r, LANE_ROWS)
        coming[r] = load_block(row_at(first_row + lane_row(r)), loaded_block(start + split, LANE_T));
}

Block weights[LANE_ROWS];
f16vec4 scales[LANE_ROWS];

void open_weights(uint step) {
    UNROLLED(r, LANE_ROWS) {
        coming[r].index = loaded_block(step, LANE_T); // cheaper to work out again than to keep
        weights[r] = open_block(coming[r]);
        scales[r] = IS_EVEN || 4 * step + LANE_T < BLOCKS ? half_scales(weights[r]) : f16vec4(0);
    }
}

void multiply_word(uint w) {
    MatrixA a[LANE_ROWS];
    UNROLLED(i, LANE_ROWS)
        a[i] = matrix_a(half_quad(weights[i / 2 * 2], scales[i / 2 * 2], 2 * w + i % 2),
                        half_quad(weights[i / 2 * 2 + 1], scales[i / 2 * 2 + 1], 2 * w + i % 2));
    UNROLLED(t, TOKEN_TILES) {
        uvec4 first = input_word(2 * t, w), second = TOKENS > 8 ? input_word(2 * t + 1, w) : uvec4(0);
        UNROLLED(h, 2) {
            MatrixB b = h == 0 ? matrix_b(first.xy, second.xy) : matrix_b(first.zw, second.zw);
            UNROLLED(r, 2 * RUNS)
                sums[2 * RUNS * t + r] = coopMatMulAdd(a[2 * r + h], b, sums[2 * RUNS * t + r]);
        }
    }
}

// `next` counts only if there is `more`. Branches keep the compiler from moving the loads down among the products, where
// they would be late.
void multiply_step(uint start, uint next, bool more) {
    open_weights(start + split);
    UNROLLED(h, HALVES) {
        open_input(h);
        if (LOOKAHEAD == NIB_AHEAD_STEP ? more : LOOKAHEAD != NIB_AHEAD_NONE && (h == 0 ? p.zero == 0 : more)) {
            load_input(LOOKAHEAD == NIB_AHEAD_STEP || h == 1 ? next : start, LOOKAHEAD == NIB_AHEAD_STEP ? h : 1 - h);
            if (h == (LOOKAHEAD == NIB_AHEAD_HALF ? 1 : 0) && more)
                load_weights(next);
        }
        if (SHARES_INPUT)
            barrier();
        UNROLLED(w, 4 / HALVES)
            multiply_word(2 * h + w);
    }
}

void multiply_steps() {
    UNROLLED(i, SUM_TILES)
        sums[i] = chained[i] = Sums(0);
    [[dont_unroll]] for (uint start = first_step;;) {
        uint next = start + COLUMN_SPLITS * CHAINS;
        bool ends_chain = next >= end_step, more = !ends_chain;
        if (CHAINS > 1 && ends_chain) {
            next = start % CHAINS + 1;
            more = next < min(CHAINS, end_step);
        }
        multiply_step(start, next, more);
        if (CHAINS > 1 && ends_chain) {
            UNROLLED(i, SUM_TILES) {
                chained[i] += sums[i];
                sums[i] = Sums(0);
            }
        }
        if (!more)
            break;
        start = next;
        if (LOOKAHEAD == NIB_AHEAD_NONE) {
            load_input(start, 0);
            load_weights(start);
        }
    }
    if (CHAINS > 1)
        UNROLLED(i, SUM_TILES)
            sums[i] = chained[i];
}

// Four outputs of one token, and what finishing them reads.
struct Result {
    uint tile_token, tile_row, token;
    Extras extras;
    vec4 norm_weight;
};

Result results[ROUNDS];

void load_results(uint t) {
    UNROLLED(i, ROUNDS) {
        uint index = min(i * THREADS + THREAD, TILE_TOKENS * RESULTS - 1);
        results[i].tile_token = index / RESULTS;
        results[i].tile_row = index % RESULTS * ROWS_PER_QUAD;
        results[i].token = output_token(first_token + 16 * t + results[i].tile_token);
        uint row = min(first_row + results[i].tile_row, (p.rows - 1) / ROWS_PER_QUAD * ROWS_PER_QUAD);
        results[i].extras = load_extras(results[i].token, row);
        results[i].norm_weight = EMITS_NORM ? norm_weights.v[output_column(row) / 4] : vec4(1);
    }
}

void share_column(uint run, uint c, vec4 quad) {
    uint column = sum_column(c);
    if (SPREAD == 1 || column / TOKENS == LANE_G % SPREAD)
        buffered[(split * TILE_TOKENS + column % TILE_TOKENS) * TOKEN_QUADS + lane_row(4 * run) / 4] = floatBitsToUint(quad);
}

// Elements are named by literals. With a loop's index NVIDIA's compiler may keep all the sums in local memory, which
// takes eight times as long.
void share_run(uint run, Sums a, Sums b) {
    share_column(run, 0, vec4(a[0], a[4], b[0], b[4]));
    share_column(run, 1, vec4(a[1], a[5], b[1], b[5]));
    if (TOKENS > 8) {
        share_column(run, 2, vec4(a[2], a[6], b[2], b[6]));
        share_column(run, 3, vec4(a[3], a[7], b[3], b[7]));
    }
}

vec4 total_quad(uint t, uint tile_token, uint tile_row) {
    precise vec4 total = uintBitsToFloat(buffered[tile_token * TOKEN_QUADS + tile_row / 4]);
    UNROLLED(other, COLUMN_SPLITS - 1)
        total += uintBitsToFloat(buffered[((other + 1) * TILE_TOKENS + tile_token) * TOKEN_QUADS + tile_row / 4]);
    total *= token_factors[16 * t + tile_token];
    return total;
}

void finish(uint t, Result r) {
    uint row = first_row + r.tile_row;
    bool has_token = first_token + 16 * t + r.tile_token < end_token, is_output = WHOLE_TILES || row < p.rows;
    vec4 up = OUTPUT == NIB_Y_GLU ? total_quad(t, r.tile_token, r.tile_row + 4) : vec4(0);
    vec4 value = activate(total_quad(t, r.tile_token, r.tile_row), up, r.extras);
    if (has_token && is_output && (OUTPUT == NIB_Y_ADD || EMIT == NIB_ACT_NONE))
        store_quad(part * p.tokens + r.token, row, value, r.extras);
    if (EMIT != NIB_ACT_NONE)
        emit(has_token && row - row % (8 * ROWS_PER_QUAD) < p.rows, div_up(p.y_stride, 32), r.token, output_column(row),
             is_output ? value : vec4(0), r.norm_weight, uvec4(0));
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint token_groups = div_up(p.tokens, TOKENS), parts = OUTPUT == NIB_Y_PART ? div_up(STEP_COUNT, p.part_steps) : 1;
    uint first_split = COLUMN_SPLITS > SPREAD ? THREAD / SPLIT_THREADS * SPREAD : 0, row_group = GROUP, token_group = 0;
    if (TOKENS > 16 || token_groups > 1) { // with few tokens, dividing would hold up the first loads
        row_group = GROUP / token_groups;
        token_group = GROUP % token_groups;
    }
    split = first_split + LANE_G % SPREAD;
    input_split = first_split + (SPREAD > 1 ? LANE_G / TOKENS : 0);
    member = THREAD % SPLIT_THREADS;
    part = row_group % parts;
    first_row = row_group / parts * TILE_ROWS;
    first_step = part * p.part_steps;
    end_step = min(first_step + p.part_steps, STEP_COUNT);
    if (!enter_tile(token_group, TOKENS))
        return;
    start_weights();
    if (HAS_BLOCKS)
        start_scan();
    if (!SHARES_INPUT && p.zero == 0) // with few tokens memory should be set going first
        load_weights(first_step);
    start_input(first_step);
    if (SHARES_INPUT)
        load_weights(first_step);
    const bool HAS_SPARE_REGISTERS = TOKEN_TILES == 1 && ROUNDS == 1;
    if (HAS_SPARE_REGISTERS)
        load_results(0);
    find_token_factors();
    multiply_steps();

    [[dont_unroll]] for (uint t = 0; t < TOKEN_TILES; t++) {
        if (!HAS_SPARE_REGISTERS)
            load_results(t);
        if (t > 0 || SHARES_INPUT)
            barrier();
        UNROLLED(i, RUNS * TOKEN_TILES) // so that the sums stay in registers
            if (i / RUNS == t)
                share_run(i % RUNS, sums[2 * i], sums[2 * i + 1]);
        barrier();
        UNROLLED(i, ROUNDS)
            if (i * THREADS + THREAD < TILE_TOKENS * RESULTS) // whole blocks
                finish(t, results[i]);
    }
}
