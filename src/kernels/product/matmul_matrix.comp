// matmul_matrix: a weight times f16 activations, with cooperative matrices of any element order.
// Layout  layouts.glsl for the weight, activations.glsl for the input, outputs.glsl for the result.
// Work    Four subgroups own 64 rows for 64 tokens, 32 by 32 each. For each step of 64 columns the workgroup decodes
//         its weights into shared memory, and copies its tokens there.
// Sync    Two barriers a step. The sums pass through shared memory on their way out.
// Bound   Arithmetic.
#version 460
#include "gpu/common.glsl"
#include "kernels/product/product.glsl"
#include "kernels/product/halves.glsl"

const uint TILE = NIB_MATMUL_TILE, TOKEN_PIECES = 32 / MATRIX_M, ROW_PIECES = 32 / MATRIX_N;
const uint STRIDE = 72; // halves in a line of shared memory: 8 more than a step, to spread lines over the banks

shared float16_t tile[2 * TILE * STRIDE]; // rows, and then tokens
shared float tile_sums[TILE * 32];        // [token][row], for half of the tokens

void store_quad_at(uint line, uint column, uvec2 halves) {
    UNROLLED(i, 4)
        tile[line * STRIDE + column + i] = unpackFloat2x16(halves[i / 2])[i % 2];
}

void load_step(uint first_row, uint step) {
    for (uint i = THREAD; i < 2 * TILE; i += THREADS) {
        Block b = open_block(load_block(row_at(first_row + i / 2), min(2 * step + i % 2, BLOCKS - 1)));
        f16vec4 scales = half_scales(b);
        UNROLLED(q, 8)
            store_quad_at(i / 2, i % 2 * 32 + 4 * q, half_quad(b, scales, q));
    }
    for (uint i = THREAD; i < 8 * TILE; i += THREADS) {
        uvec4 halves = x_quads.v[f16_row_at(COLS, input_token(output_token(first_token + i / 8))) + piece_at(2 * step + i % 8 / 4, i % 4)];
        store_quad_at(TILE + i / 8, i % 8 * 8, halves.xy);
        store_quad_at(TILE + i / 8, i % 8 * 8 + 4, halves.zw);
    }
}

vec4 sums_at(uint i) {
    return vec4(tile_sums[i], tile_sums[i + 1], tile_sums[i + 2], tile_sums[i + 3]);
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint token_tiles = div_up(p.tokens, TILE), first_row = GROUP / token_tiles * TILE;
    if (!enter_tile(GROUP % token_tiles, TILE))
        return;
    start_weights();
    uint own_row = gl_SubgroupID % 2 * 32, own_token = gl_SubgroupID / 2 * 32;
    coopmat<float, gl_ScopeSubgroup, MATRIX_M, MATRIX_N, gl_MatrixUseAccumulator> sums[TOKEN_PIECES * ROW_PIECES];
    UNROLLED(i, TOKEN_PIECES * ROW_PIECES)
        sums[i] = coopmat<float, gl_ScopeSubgroup, MATRIX_M, MATRIX_N, gl_MatrixUseAccumulator>(0);

    for (uint step = 0; step < div_up(p.blocks, 2); step++) {
        load_step(first_row, step);
        barrier();
        for (uint k = 0; k < 64; k += MATRIX_K) {
            coopmat<float16_t, gl_ScopeSubgroup, MATRIX_K, MATRIX_N, gl_MatrixUseB> weights[ROW_PIECES];
            UNROLLED(r, ROW_PIECES)
                coopMatLoad(weights[r], tile, (own_row + r * MATRIX_N) * STRIDE + k, STRIDE, gl_CooperativeMatrixLayoutColumnMajor);
            UNROLLED(t, TOKEN_PIECES) {
                coopmat<float16_t, gl_ScopeSubgroup, MATRIX_M, MATRIX_K, gl_MatrixUseA> x;
                coopMatLoad(x, tile, (TILE + own_token + t * MATRIX_M) * STRIDE + k, STRIDE, gl_CooperativeMatrixLayoutRowMajor);
                UNROLLED(r, ROW_PIECES)
                    sums[t * ROW_PIECES + r] = coopMatMulAdd(x, weights[r], sums[t * ROW_PIECES + r]);
            }
        }
        barrier();
    }

    for (uint tokens_done = 0; tokens_done < TILE; tokens_done += 32) {
        if (own_token == tokens_done)
            UNROLLED(i, TOKEN_PIECES * ROW_PIECES)
                coopMatStore(sums[i], tile_sums, i / ROW_PIECES * MATRIX_M * TILE + own_row + i % ROW_PIECES * MATRIX_N, TILE,
                             gl_CooperativeMatrixLayoutRowMajor);
        barrier();
        for (uint i = THREAD * ROWS_PER_QUAD; i < TILE * 32; i += THREADS * ROWS_PER_QUAD) {
            uint token = first_token + tokens_done + i / TILE, row = first_row + i % TILE;
            if (token < end_token && row < p.rows) {
                token = output_token(token);
                Extras extras = load_extras(token, row);
                float divisor = input_divisor(input_token(token));
                vec4 up = OUTPUT == NIB_Y_GLU ? sums_at(i + 4) : vec4(0);
                store_quad(token, row, activate(sums_at(i) * divisor, up * divisor, extras), extras);
            }
        }
        barrier();
    }
}
