// rescale: NIB_ACT_F16_BLOCKS to NIB_ACT_F16, without its padding. matmul_fragments.comp makes the same bits of either,
// and is quicker with the second.
// Layout  activations.glsl.
// Work    A workgroup takes a token, and a thread a piece of 8 values at a time.
// Sync    Two barriers, around finding the token's largest exponent and its norm.
// Bound   Memory.
#version 460
#include "gpu/common.glsl"
#include "kernels/product/activations.glsl"

BUFFER(BINDING_X, readonly, uvec4, x_quads);
BUFFER(BINDING_X, readonly, uint, x_words);
BUFFER(BINDING_Y, writeonly, uvec4, y_quads);

const uint TOKENS = 1, BLOCKS = (COLS + 31) / 32;

uint tile_input(uint tile_token) {
    return GROUP;
}

#include "kernels/product/block_scan.glsl"

void main() {
    const uint AT_ONCE = 4; // loads in flight
    if (GROUP >= p.groups)
        return;
    start_scan();
    end_scan();
    uint row = block_row_at(BLOCKS, GROUP);
    for (uint first = THREAD; first < 4 * BLOCKS; first += AT_ONCE * THREADS) {
        uvec4 pieces[AT_ONCE];
        UNROLLED(u, AT_ONCE) {
            uint i = min(first + u * THREADS, 4 * BLOCKS - 1), header = x_words.v[4 * (row + block_headers_at(BLOCKS)) + i / 4];
            pieces[u] = rescaled(x_quads.v[row + piece_at(i / 4, i % 4)], block_factor(0, header));
        }
        UNROLLED(u, AT_ONCE) {
            uint i = first + u * THREADS;
            if (i < 4 * BLOCKS)
                y_quads.v[f16_row_at(COLS, GROUP) + piece_at(i / 4, i % 4)] = pieces[u];
        }
    }
    if (THREAD == 0)
        y_quads.v[divisor_at(COLS, GROUP)] = uvec4(floatBitsToUint(token_factors[0]));
}
