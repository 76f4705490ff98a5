// matmul: a weight times the activations of many tokens, on devices without cooperative matrices.
// Layout  layouts.glsl for the weight, inputs.glsl and outputs.glsl for the rest.
// Work    A workgroup of 128 owns 64 rows for 64 tokens, and a thread 8 rows for 4 tokens. For each block of 32
//         columns, half of the threads decode a row each into shared memory, and the other half a token each.
// Sync    Two barriers a block.
// Bound   Arithmetic: packed int8 dot products where both sides are bytes, else f32.
#version 460
#include "gpu/common.glsl"
#include "kernels/product/product.glsl"

const uint TILE = NIB_MATMUL_TILE, TILE_PLANES = USES_BYTES ? 3 : 8;

// [plane][slot]: weights in the first TILE slots, then tokens. Bytes take two planes, and their scales a third.
shared uvec4 tile[TILE_PLANES * 2 * TILE];

vec4 sums[4][2];

uint slot_at(uint plane, uint slot) {
    return plane * 2 * TILE + slot;
}

// Neighbouring threads get neighbouring slots, which keeps them on different banks.
uint weight_slot(uint r) {
    return r * 8 + THREAD % 8;
}

uint token_slot(uint t) {
    return TILE + THREAD / 8 * 4 + t;
}

void load_weights(Block b) {
    vec4 scales = block_scales(b);
    if (USES_BYTES) {
        UNROLLED(h, 2)
            tile[slot_at(h, THREAD)] = block_bytes(b, h);
        tile[slot_at(2, THREAD)] = floatBitsToUint(scales);
        return;
    }
    UNROLLED(w, 4) {
        mat2x4 codes = block_values(b, w);
        UNROLLED(h, 2)
            tile[slot_at(2 * w + h, THREAD)] = floatBitsToUint(codes[h] * scales[w / 2] + scales[2 + w / 2]);
    }
}

void load_token(uint token, uint block) {
#ifdef INTEGER_DOT
    if (USES_BYTES) {
        ByteBlock x = load_byte_block(token, block, 0);
        tile[slot_at(0, THREAD)] = x.first;
        tile[slot_at(1, THREAD)] = x.second;
        tile[slot_at(2, THREAD)] = floatBitsToUint(vec4(input_scales(input_header(token, block), add_digit_sums(x, vec2(0))), 0));
        return;
    }
#endif
    UNROLLED(w, 4) {
        mat2x4 x = input_values(token, block, w);
        UNROLLED(h, 2)
            tile[slot_at(2 * w + h, THREAD)] = floatBitsToUint(x[h]);
    }
}

void multiply() {
#ifdef INTEGER_DOT
    if (USES_BYTES) {
        uvec4 x[4][3];
        UNROLLED(t, 4)
            UNROLLED(plane, 3)
                x[t][plane] = tile[slot_at(plane, token_slot(t))];
        UNROLLED(r, 8) {
            uvec4 first = tile[slot_at(0, weight_slot(r))], second = tile[slot_at(1, weight_slot(r))];
            vec4 scales = uintBitsToFloat(tile[slot_at(2, weight_slot(r))]);
            UNROLLED(t, 4) {
                ivec2 dots = block_dots(first, second, ByteBlock(x[t][0], x[t][1]), ivec2(0));
                vec3 x_scales = uintBitsToFloat(x[t][2].xyz);
                sums[t][r / 4][r % 4] = add_offsets(scales, x_scales.yz, add_dots(dots, scales, x_scales.x, sums[t][r / 4][r % 4]));
            }
        }
        return;
    }
#endif
    for (uint plane = 0; plane < 8; plane++) {
        vec4 x[4];
        UNROLLED(t, 4)
            x[t] = uintBitsToFloat(tile[slot_at(plane, token_slot(t))]);
        UNROLLED(r, 8) {
            vec4 weights = uintBitsToFloat(tile[slot_at(plane, weight_slot(r))]);
            UNROLLED(t, 4)
                sums[t][r / 4][r % 4] += dot(weights, x[t]);
        }
    }
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint token_tiles = div_up(p.tokens, TILE), first_row = GROUP / token_tiles * TILE;
    if (!enter_tile(GROUP % token_tiles, TILE))
        return;
    start_weights();
    uint loaded_token = input_token(output_token(first_token + THREAD % TILE));
    UNROLLED(i, 8)
        sums[i / 2][i % 2] = vec4(0);

    for (uint block = 0; block < p.blocks; block++) {
        if (THREAD < TILE)
            load_weights(open_block(load_block(row_at(first_row + THREAD % 8 * 8 + THREAD / 8), block)));
        else
            load_token(loaded_token, block);
        barrier();
        if (first_token + token_slot(0) - TILE < end_token)
            multiply();
        barrier();
    }

    UNROLLED(t, 4) {
        UNROLLED(h, 8 / ROWS_PER_QUAD) {
            uint token = first_token + token_slot(t) - TILE, row = first_row + THREAD % 8 * 8 + 4 * h;
            if (token < end_token && row < p.rows) {
                token = output_token(token);
                Extras extras = load_extras(token, row);
                store_quad(token, row, activate(sums[t][h], sums[t][1], extras), extras);
            }
        }
    }
}
