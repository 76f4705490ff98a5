// matmul_matrix: a weight times f16 activations, with cooperative matrices of any shape and any element order.
// Layout  layouts.glsl for the weight, activations.glsl for the input, outputs.glsl for the result.
// Work    A subgroup owns ROW_MATRICES by TOKEN_MATRICES matrices of sums, and a workgroup has ROW_SUBGROUPS by
//         TOKEN_SUBGROUPS subgroups. A round is four blocks of columns, which the input keeps together. In each of its
//         steps, the workgroup decodes STEP_BLOCKS words of every block into shared memory, and copies the same columns
//         of its tokens there. The next step's are loaded while this one multiplies.
// Sync    Two barriers a step. The sums pass through shared memory on their way out.
// Bound   Arithmetic, and the bandwidth of shared memory.
#version 460
#include "gpu/common.glsl"
#include "kernels/product/product.glsl"
#include "kernels/product/halves.glsl"

#define Tokens coopmat<float16_t, gl_ScopeSubgroup, MATRIX_M, MATRIX_K, gl_MatrixUseA>
#define Weights coopmat<float16_t, gl_ScopeSubgroup, MATRIX_K, MATRIX_N, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, MATRIX_M, MATRIX_N, gl_MatrixUseAccumulator>

const uint OWN_ROWS = ROW_MATRICES * MATRIX_N, OWN_TOKENS = TOKEN_MATRICES * MATRIX_M; // a subgroup's
const uint TILE_ROWS = ROW_SUBGROUPS * OWN_ROWS, TILE_TOKENS = TOKEN_SUBGROUPS * OWN_TOKENS;

// Shared memory is counted in uvec4. A line has one more than it needs, which spreads lines over the banks.
const uint STEP_QUADS = 4 * STEP_BLOCKS, LINE = STEP_QUADS + 1, OPERAND_QUADS = (TILE_ROWS + TILE_TOKENS) * LINE;
const uint SUM_LINE = OWN_ROWS / 4 + 1, SUM_QUADS = ROW_SUBGROUPS * TOKEN_SUBGROUPS * MATRIX_M * SUM_LINE;

// A line for each row and then for each token. At the end, a line for each of MATRIX_M tokens of each subgroup.
shared uvec4 tile[OPERAND_QUADS > SUM_QUADS ? OPERAND_QUADS : SUM_QUADS];

// What the workgroup loads for a round or a step, and a thread's share of it.
const uint STEPS = 4 / STEP_BLOCKS;
const uint TILE_BLOCKS = 4 * TILE_ROWS, DECODES = (TILE_BLOCKS + THREADS - 1) / THREADS;
const uint TOKEN_QUADS = TILE_TOKENS * STEP_QUADS, COPIES = (TOKEN_QUADS + THREADS - 1) / THREADS;

Sums sums[TOKEN_MATRICES * ROW_MATRICES];
Block coming[DECODES], opened[DECODES];
f16vec4 scales[DECODES];
uvec4 coming_input[COPIES];
uint weight_rows[DECODES], input_rows[COPIES]; // where those come from

// The row of a thread's i-th block. Eight neighbouring threads take two rows whose lines start on different banks.
uint decoded_row(uint i) {
    uint item = min(i * THREADS + THREAD, TILE_BLOCKS - 1);
    return item / 32 * 8 + item / 4 % 2 * 4 + item / 8 % 4;
}

void find_rows(uint first_row) {
    UNROLLED(i, DECODES)
        weight_rows[i] = row_at(first_row + decoded_row(i));
    UNROLLED(i, COPIES) {
        uint token = first_token + min((i * THREADS + THREAD) / STEP_QUADS, TILE_TOKENS - 1);
        input_rows[i] = f16_row_at(COLS, input_token(output_token(token))) + THREAD % STEP_QUADS;
    }
}

void load_weights(uint first_block) {
    UNROLLED(i, DECODES)
        coming[i] = load_block(weight_rows[i], min(first_block + THREAD % 4, BLOCKS - 1));
}

void load_input(uint first_block, uint step) {
    UNROLLED(i, COPIES)
        coming_input[i] = x_quads.v[input_rows[i] + piece_at(first_block, step * STEP_BLOCKS)];
}

// Both operands' columns keep the input's order.
void share_step(uint step) {
    UNROLLED(i, DECODES) {
        if (step == 0) {
            opened[i] = open_block(coming[i]);
            scales[i] = half_scales(opened[i]);
        }
        if (TILE_BLOCKS % THREADS == 0 || i * THREADS + THREAD < TILE_BLOCKS)
            UNROLLED(w, STEP_BLOCKS) {
                uint q = 2 * (step * STEP_BLOCKS + w);
                tile[decoded_row(i) * LINE + piece_at(THREAD % 4, w)] =
                    uvec4(half_quad(opened[i], scales[i], q), half_quad(opened[i], scales[i], q + 1));
            }
    }
    UNROLLED(i, COPIES) {
        uint item = i * THREADS + THREAD;
        if (TOKEN_QUADS % THREADS == 0 || item < TOKEN_QUADS)
            tile[(TILE_ROWS + item / STEP_QUADS) * LINE + item % STEP_QUADS] = coming_input[i];
    }
}

void multiply(uint rows_at, uint tokens_at) {
    UNROLLED(k, 32 * STEP_BLOCKS / MATRIX_K) {
        Weights weights[ROW_MATRICES];
        UNROLLED(r, ROW_MATRICES)
            coopMatLoad(weights[r], tile, rows_at + r * MATRIX_N * LINE + k * MATRIX_K / 8, LINE, gl_CooperativeMatrixLayoutColumnMajor);
        UNROLLED(t, TOKEN_MATRICES) {
            Tokens x;
            coopMatLoad(x, tile, tokens_at + t * MATRIX_M * LINE + k * MATRIX_K / 8, LINE, gl_CooperativeMatrixLayoutRowMajor);
            UNROLLED(r, ROW_MATRICES)
                sums[t * ROW_MATRICES + r] = coopMatMulAdd(x, weights[r], sums[t * ROW_MATRICES + r]);
        }
    }
}

// The subgroup's sums for MATRIX_M tokens, which are in shared memory from `at` on.
void finish(uint at, uint own_token, uint own_row) {
    const uint OUTPUTS = OWN_ROWS / ROWS_PER_QUAD; // quads, for each token
    for (uint i = gl_SubgroupInvocationID; i < MATRIX_M * OUTPUTS; i += SUBGROUP) {
        uint token = own_token + i / OUTPUTS, row = i % OUTPUTS * ROWS_PER_QUAD, quad = at + i / OUTPUTS * SUM_LINE + row / 4;
        row += own_row;
        if (token < end_token && row < p.rows) {
            token = output_token(token);
            Extras extras = load_extras(token, row);
            float divisor = input_divisor(input_token(token));
            vec4 sum = uintBitsToFloat(tile[quad]), up = OUTPUT == NIB_Y_GLU ? uintBitsToFloat(tile[quad + 1]) : vec4(0);
            store_quad(token, row, activate(sum * divisor, up * divisor, extras), extras);
        }
    }
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint token_tiles = div_up(p.tokens, TILE_TOKENS), first_row = GROUP / token_tiles * TILE_ROWS;
    if (!enter_tile(GROUP % token_tiles, TILE_TOKENS))
        return;
    start_weights();
    find_rows(first_row);
    uint own_row = gl_SubgroupID % ROW_SUBGROUPS * OWN_ROWS, own_token = gl_SubgroupID / ROW_SUBGROUPS * OWN_TOKENS;
    UNROLLED(i, TOKEN_MATRICES * ROW_MATRICES)
        sums[i] = Sums(0);

    load_weights(0);
    load_input(0, 0);
    [[dont_unroll]] for (uint block = 0; block < p.blocks; block += 4) {
        uint next = block + 4 < p.blocks ? block + 4 : block;
        UNROLLED(step, STEPS) {
            share_step(step);
            load_input(step + 1 < STEPS ? block : next, (step + 1) % STEPS);
            if (step + 1 == STEPS)
                load_weights(next);
            barrier();
            // The branch also keeps the compiler from moving the loads down among the products.
            if (first_token + own_token < end_token)
                multiply(own_row * LINE, (TILE_ROWS + own_token) * LINE);
            barrier();
        }
    }

    // Only constants may pick a matrix, but unrolling this loop would copy all of finish().
    uint at = gl_SubgroupID * MATRIX_M * SUM_LINE;
    [[dont_unroll]] for (uint done = 0; done < TOKEN_MATRICES; done++) {
        UNROLLED(t, TOKEN_MATRICES)
            if (t == done)
                UNROLLED(r, ROW_MATRICES)
                    coopMatStore(sums[t * ROW_MATRICES + r], tile, at + r * MATRIX_N / 4, SUM_LINE, gl_CooperativeMatrixLayoutRowMajor);
        barrier();
        finish(at, first_token + own_token + done * MATRIX_M, first_row + own_row);
        barrier();
    }
}
