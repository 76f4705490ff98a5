// matvec: a weight times the activations of a few tokens.
// Layout  layouts.glsl for the weight, inputs.glsl and outputs.glsl for the rest.
// Work    A workgroup owns TILE rows for TOKENS tokens. A cluster of LANES threads takes ROWS rows at a time, PASSES times;
//         lane i takes blocks i, i + LANES, ..., one in each round. A cluster as wide as a row loads its input only once.
//         A tile of 32 outputs is a block of the next product's input, so the workgroup can write that too.
//         Other tiles interleave their rows, since memory is quickest when all workgroups read close together.
// Sync    Shuffles inside a subgroup, then one barrier, after which the first threads finish four outputs each.
// Bound   Memory: each weight is read once. On an H100 nothing is gained by non-temporal loads, by double-buffered
//         loads, or by fetching weights into the cache during attention.
#version 460
#include "gpu/common.glsl"
#include "kernels/product/product.glsl"

const uint ROUNDS = BLOCKS > LANES ? (BLOCKS + LANES - 1) / LANES : 1;
const bool EVEN = BLOCKS == ROUNDS * LANES;
const uint CLUSTERS = THREADS / LANES, TILE = CLUSTERS * ROWS * PASSES, QUADS = TILE / ROWS_PER_QUAD, SUMS = ROWS * TOKENS;
const uint WIDTH = LANES < SUBGROUP ? LANES : SUBGROUP, PARTS = LANES / WIDTH;
const uint LONGEST_RUN = EMIT != NIB_ACT_NONE || SPLITS_INPUT ? 8 : 1;
#include "gpu/reduce.glsl"
#include "kernels/product/emit.glsl"

BUFFER(BINDING_NORM_WEIGHTS, readonly, vec4, norm_weights);

shared float tile_sums[PARTS * TOKENS * TILE];
shared float tile_squares[PARTS * TOKENS];

const bool HOLDS_INPUT = TOKENS <= (USES_BYTES ? 2 : 1);
Block weights[ROWS];
const uint DIGITS = SPLITS_INPUT ? (INPUT == NIB_ACT_F32 ? 2 : 3) : INPUT == NIB_ACT_I16 ? 2 : 1;
ByteBlock input_digits[TOKENS * DIGITS]; // the highest first
vec3 input_scales_of[TOKENS];
mat2x4 input_floats[4];
vec2 input_sums; // of the block, and of its first half
float input_squares[TOKENS];

float sums[SUMS], squares[TOKENS];
uint tile, tiles;

uint row_of(uint tile_row) {
    const uint RUN = EMIT != NIB_ACT_NONE ? TILE : CLUSTERS * ROWS > ROWS_PER_QUAD ? CLUSTERS * ROWS : ROWS_PER_QUAD;
    return (RUN == TILE ? tile : tile_row / RUN * tiles + tile) * RUN + (RUN == TILE ? tile_row : tile_row % RUN);
}

uint block_in(uint round) {
    return round % ROUNDS * LANES + THREAD % LANES;
}

uint loaded_block_in(uint round) {
    return EVEN ? block_in(round) : min(block_in(round), BLOCKS - 1);
}

uint cluster_row_in(uint pass) {
    return (pass * CLUSTERS + THREAD / LANES) * ROWS;
}

void load_weights(uint round) {
    UNROLLED(r, ROWS)
        weights[r] = load_block(row_at(row_of(cluster_row_in(round / ROUNDS)) + r), loaded_block_in(round));
}

#include "kernels/product/split.glsl"

void load_input(uint round, uint t) {
    uint token = TOKENS == 1 ? input_token(first_token) : min(first_token + t, p.tokens - 1), block = loaded_block_in(round);
    if (NORM_PENDING)
        input_squares[t] = uintBitsToFloat(input_header(token, block).z);
#ifdef INTEGER_DOT
    if (USES_BYTES || SPLITS_INPUT) {
        float unit = SPLITS_INPUT ? split_input(token, block) : 0;
        vec2 digit_sums = vec2(0);
        UNROLLED(d, DIGITS) {
            if (USES_BYTES)
                input_digits[t * DIGITS + d] = load_byte_block(token, block, d);
            digit_sums = add_digit_sums(input_digits[t * DIGITS + d], digit_sums);
        }
        input_scales_of[t] = SPLITS_INPUT ? unit * vec3(1, digit_sums) : input_scales(input_header(token, block), digit_sums);
        return;
    }
#endif
    input_sums = vec2(0);
    if (TOKENS == 1 && ROUNDS == 1 && INPUT_IS_ARRAY && INPUT_ALIGNED)
        input_block(token, block, input_floats);
    else
        UNROLLED(w, 4)
            input_floats[w] = input_values(token, block, w);
    UNROLLED(w, 4)
        input_sums = vec2(input_sums.x + sum_of(input_floats[w][0] + input_floats[w][1]), w == 2 ? input_sums.x : input_sums.y);
}

void load_held_input(uint round) {
    if (HOLDS_INPUT)
        UNROLLED(t, TOKENS)
            load_input(round, t);
}

float add_block(Block b, uint t, float sum) {
    vec4 scales = block_scales(b);
#ifdef INTEGER_DOT
    if (USES_BYTES || SPLITS_INPUT) {
        uvec4 first = block_bytes(b, 0), second = block_bytes(b, 1);
        ivec2 dots = ivec2(0);
        UNROLLED(d, DIGITS) {
            dots = block_dots(first, second, input_digits[t * DIGITS + d], 256 * dots);
            if (DIGITS == 3 && d == 0) { // a sum over three digits would overflow
                sum = add_dots(dots, scales, 65536 * input_scales_of[t].x, sum);
                dots = ivec2(0);
            }
        }
        return add_offsets(scales, input_scales_of[t].yz, add_dots(dots, scales, input_scales_of[t].x, sum));
    }
#endif
    vec2 halves = vec2(0);
    UNROLLED(w, 4) {
        mat2x4 codes = block_values(b, w);
        UNROLLED(i, 8)
            halves[w / 2] += codes[i / 4][i % 4] * input_floats[w][i / 4][i % 4];
    }
    return add_offsets(scales, input_sums, sum + dot(scales.xy, halves));
}

void add_round(uint round) {
    if (!EVEN && block_in(round) >= BLOCKS)
        return;
    UNROLLED(r, ROWS)
        weights[r] = open_block(weights[r]);
    UNROLLED(t, TOKENS) {
        if (!HOLDS_INPUT)
            load_input(round, t);
        UNROLLED(r, ROWS)
            sums[t * ROWS + r] = add_block(weights[r], t, sums[t * ROWS + r]);
        if (NORM_PENDING)
            squares[t] += input_squares[t];
    }
}

void clear_sums() {
    UNROLLED(i, SUMS)
        sums[i] = 0;
    UNROLLED(t, TOKENS)
        squares[t] = 0;
}

// At each step a lane hands half of its sums to its partner, so n sums take about n shuffles, not n for each step.
void share_sums(uint tile_row) {
    uint lane = THREAD % WIDTH, part = THREAD % LANES / WIDTH, first = 0;
#ifdef SUBGROUPS
    UNROLLED(s, 7) {
        uint partner = 1u << s, kept = SUMS >> (s + 1);
        bool upper = (lane & partner) != 0;
        if (partner < WIDTH) {
            UNROLLED(i, SUMS / 2)
                if (i < kept)
                    sums[i] = (upper ? sums[i + kept] : sums[i]) + subgroupShuffleXor(upper ? sums[i] : sums[i + kept], partner);
            if (kept == 0)
                sums[0] += subgroupShuffleXor(sums[0], partner);
            first += upper ? kept : 0;
        }
    }
#endif
    if (lane < SUMS)
        UNROLLED(i, max(SUMS / WIDTH, 1))
            tile_sums[(part * TOKENS + (first + i) / ROWS) * TILE + tile_row + (first + i) % ROWS] = sums[i];
}

// Every cluster has them all, after any pass.
void share_squares() {
    UNROLLED(t, TOKENS) {
        float sum = reduce_over(WIDTH, vec4(squares[t]), false).x;
        if (THREAD < LANES && THREAD % WIDTH == 0)
            tile_squares[THREAD / WIDTH * TOKENS + t] = sum;
    }
}

// Compilers save registers by moving each load down to its use, which leaves one in flight at a time. They cannot do
// that across a loop's edge, so a round's loads end the round before it, and the loop's bound is no constant.
void multiply() {
    clear_sums();
    [[dont_unroll]] for (uint round = 0;;) {
        add_round(round);
        if (++round == PASSES * ROUNDS + p.zero)
            break;
        load_weights(round);
        if (ROUNDS > 1)
            load_held_input(round);
        if (PASSES > 1 && round % ROUNDS == 0) {
            share_sums(cluster_row_in(round / ROUNDS - 1));
            clear_sums();
        }
    }
    share_sums(cluster_row_in(PASSES - 1));
    if (NORM_PENDING)
        share_squares();
}

vec4 quad_sums(uint t, uint tile_row) {
    vec4 total = vec4(0);
    float mean_square = 0;
    UNROLLED(part, PARTS) {
        UNROLLED(i, 4)
            total[i] += tile_sums[(part * TOKENS + t) * TILE + tile_row + i];
        if (NORM_PENDING)
            mean_square += tile_squares[part * TOKENS + t];
    }
    return NORM_PENDING ? total * inversesqrt(mean_square / COLS + p.epsilon) : total;
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint token_tiles = ALL_TOKENS ? 1 : div_up(p.tokens, TOKENS);
    tile = GROUP / token_tiles;
    tiles = p.groups / token_tiles;
    first_token = GROUP % token_tiles * TOKENS;
    if (!enter_slot(first_token))
        return;
    start_weights();
    if (BLOCKS > 0) {
        load_weights(0);
        load_held_input(0);
    }

    uint t = THREAD / QUADS, token = first_token + t, tile_row = THREAD % QUADS * ROWS_PER_QUAD;
    uint row = row_of(tile_row), column = output_column(row);
    bool has_token = t < TOKENS && token < p.tokens, finishes = has_token && row < p.rows;
    Extras extras;
    vec4 norm_weight = vec4(1);
    bool emits = has_token && row - row % (8 * ROWS_PER_QUAD) < p.rows;
    uvec4 places = emits ? load_places(column) : uvec4(0);
    if (finishes) {
        extras = load_extras(token, row);
        if (EMITS_NORM)
            norm_weight = norm_weights.v[column / 4];
    }

    multiply();
    barrier();
    if (LONGEST_RUN <= SUBGROUP && THREAD - THREAD % SUBGROUP >= QUADS * TOKENS)
        return;

    vec4 value = vec4(0);
    if (finishes) {
        value = activate(quad_sums(t, tile_row), OUTPUT == NIB_Y_GLU ? quad_sums(t, tile_row + 4) : vec4(0), extras);
        if (OUTPUT == NIB_Y_ADD || EMIT == NIB_ACT_NONE)
            store_quad(token, row, value, extras);
    }
    if (EMIT != NIB_ACT_NONE)
        emit(emits, div_up(p.y_stride, 32), token, column, value, norm_weight, places);
}
