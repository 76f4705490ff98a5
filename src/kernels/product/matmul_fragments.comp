// matmul_fragments: a weight times f16 activations, with the weights decoded straight into the tensor cores' registers.
// Layout  layouts.glsl for the weight, activations.glsl for the input, outputs.glsl for the result.
// Work    A subgroup owns 32 rows for 16 * TOKEN_TILES tokens. In a step of 128 columns, lane (g, t) takes block t of
//         four neighbouring rows, which are also the sums that it ends up with. ROW_SUBGROUPS subgroups share the tokens
//         through shared memory, half a step at a time. Where rows are too few to fill the device, the columns are split
//         as well: COLUMN_SPLITS such sets of subgroups take turns at the steps, and add their sums at the end.
// Sync    One barrier each half step: the next is loaded while this one is multiplied.
// Bound   Arithmetic for many tokens, memory for few.
#version 460
#include "gpu/common.glsl"
#include "kernels/product/product.glsl"
#include "kernels/product/halves.glsl"
#include "kernels/product/fragments.glsl"

const uint TOKENS = 16 * TOKEN_TILES, SPLIT_THREADS = 32 * ROW_SUBGROUPS, STEP_COUNT = (BLOCKS + 3) / 4;
const uint HALF_QUADS = 8 * TOKENS, COPIES = HALF_QUADS / SPLIT_THREADS;
const uint INPUT_QUADS = 2 * COLUMN_SPLITS * HALF_QUADS, SUM_QUADS = COLUMN_SPLITS > 1 ? 4 * THREADS : 0;
// In which half the next weights are loaded: early if memory is the bound, late if registers are scarce.
const uint LOADING_HALF = TOKEN_TILES >= 8 ? 1 : 0;

// Two half steps of the input for each split; at the end, one token tile of every thread's sums.
shared uvec4 buffered[INPUT_QUADS > SUM_QUADS ? INPUT_QUADS : SUM_QUADS];

Sums sums[2 * TOKEN_TILES];
Block coming[4];
uvec4 coming_input[COPIES];
uint first_row, split, member;
uint routed_rows[COPIES]; // where the inputs start that this thread copies

// The input has room for whole tiles of tokens, and the sums of those past the last are dropped.
void load_input(uint step, uint h) {
    uint at = (IS_ROUTED ? 0 : f16_row_at(COLS, first_token + member / 8)) + 16 * min(step, STEP_COUNT - 1) + piece_at(member % 8 / 2, member % 2);
    UNROLLED(i, COPIES)
        coming_input[i] = x_quads.v[at + (IS_ROUTED ? routed_rows[i] : f16_row_at(COLS, i * SPLIT_THREADS / 8)) + 8 * h];
}

void load_weights(uint step) {
    UNROLLED(r, 4)
        coming[r] = load_block(row_at(first_row + r), min(4 * step + LANE_T, BLOCKS - 1));
}

// Odd tokens swap neighbouring quads, so that the eight lanes that load together meet eight different banks.
void share_input(uint at) {
    UNROLLED(i, COPIES)
        buffered[at + i * SPLIT_THREADS + (member ^ member / 8 % 2)] = coming_input[i];
}

void multiply_word(Block weights[4], f16vec4 scales[4], uint w, uint at) {
    MatrixA a[4];
    UNROLLED(i, 4)
        a[i] = matrix_a(half_quad(weights[i / 2 * 2], scales[i / 2 * 2], 2 * w + i % 2),
                        half_quad(weights[i / 2 * 2 + 1], scales[i / 2 * 2 + 1], 2 * w + i % 2));
    UNROLLED(t, TOKEN_TILES) {
        uint quad = at + (16 * t + LANE_G) * 8 + ((2 * LANE_T + w % 2) ^ LANE_G % 2);
        uvec4 first = buffered[quad], second = buffered[quad + 64];
        UNROLLED(h, 2) {
            MatrixB b = h == 0 ? matrix_b(first.xy, second.xy) : matrix_b(first.zw, second.zw);
            UNROLLED(r, 2)
                sums[2 * t + r] = coopMatMulAdd(a[2 * r + h], b, sums[2 * t + r]);
        }
    }
}

void multiply_steps() {
    load_input(split, 0);
    load_weights(split);
    [[dont_unroll]] for (uint start = 0; 4 * start < p.blocks; start += COLUMN_SPLITS) {
        uint step = start + split;
        bool more = 4 * (start + COLUMN_SPLITS) < p.blocks;
        Block weights[4];
        f16vec4 scales[4];
        UNROLLED(r, 4) {
            weights[r] = open_block(coming[r]);
            scales[r] = STEP_COUNT % COLUMN_SPLITS == 0 || step < STEP_COUNT ? half_scales(weights[r]) : f16vec4(0);
        }
        UNROLLED(h, 2) {
            share_input((2 * split + h) * HALF_QUADS);
            // A branch keeps the compiler from moving these loads down among the products, where they would be late.
            if (h == 0 ? p.zero == 0 : more) {
                load_input(step + h * COLUMN_SPLITS, 1 - h);
                if (h == LOADING_HALF)
                    load_weights(step + COLUMN_SPLITS);
            }
            barrier();
            UNROLLED(w, 2)
                multiply_word(weights, scales, 2 * h + w, (2 * split + h) * HALF_QUADS);
        }
    }
}

// The lane's four rows, for its c-th token of tile t.
vec4 own_quad(uint t, uint c) {
    return vec4(sums[2 * t][c], sums[2 * t][4 + c], sums[2 * t + 1][c], sums[2 * t + 1][4 + c]);
}

vec4 total_quad(uint t, uint c) {
    if (COLUMN_SPLITS == 1)
        return own_quad(t, c);
    vec4 total = vec4(0);
    UNROLLED(other, COLUMN_SPLITS)
        total += uintBitsToFloat(buffered[c * THREADS + other * SPLIT_THREADS + member]);
    return total;
}

// The splits share out a lane's four tokens.
void finish_tile(uint t) {
    const uint OWN = COLUMN_SPLITS < 4 ? 4 / COLUMN_SPLITS : 1;
    Extras extras[OWN];
    float divisors[OWN];
    uint tokens[OWN];
    UNROLLED(i, OWN) {
        tokens[i] = output_token(first_token + 16 * t + sum_column(i * COLUMN_SPLITS + split));
        extras[i] = load_extras(tokens[i], min(first_row, p.rows - 1) / ROWS_PER_QUAD * ROWS_PER_QUAD);
        divisors[i] = input_divisor(input_token(tokens[i]));
    }
    if (COLUMN_SPLITS > 1) {
        barrier();
        UNROLLED(c, 4)
            buffered[c * THREADS + THREAD] = floatBitsToUint(own_quad(t, c));
        barrier();
    }
    vec4 values[OWN];
    UNROLLED(i, OWN) {
        vec4 sum = total_quad(t, (i * COLUMN_SPLITS + split) % 4) * divisors[i];
        // A gate's four rows are followed by the up's, which lane g + 1 has.
        values[i] = activate(sum, OUTPUT == NIB_Y_GLU ? subgroupShuffleXor(sum, 4) : sum, extras[i]);
    }
    UNROLLED(i, OWN) {
        uint c = i * COLUMN_SPLITS + split, token = first_token + 16 * t + sum_column(c);
        if (c < 4 && token < end_token && first_row < p.rows && first_row % ROWS_PER_QUAD == 0)
            store_quad(IS_ROUTED ? tokens[i] : token, first_row, values[i], extras[i]);
    }
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint token_groups = div_up(p.tokens, TOKENS);
    split = COLUMN_SPLITS > 1 ? THREAD / SPLIT_THREADS : 0;
    member = THREAD % SPLIT_THREADS;
    if (!enter_tile(GROUP % token_groups, TOKENS))
        return;
    start_weights();
    if (IS_ROUTED)
        UNROLLED(i, COPIES)
            routed_rows[i] = f16_row_at(COLS, input_token(output_token(first_token + (i * SPLIT_THREADS + member) / 8)));
    first_row = GROUP / token_groups * SPLIT_THREADS + member / 4 * 4;
    UNROLLED(i, 2 * TOKEN_TILES)
        sums[i] = Sums(0);
    multiply_steps();
    UNROLLED(t, TOKEN_TILES)
        finish_tile(t);
}
