// Reading a product's activations, from binding 1: a caller's array, or one of the engine's feeds.
#include "feed.glsl"

const uint X_F32 = 0, X_F16 = 1, X_Q8_1 = 3, X_Q8_1_X4 = 4;
layout(constant_id = 7) const uint INPUT = X_F32;
layout(constant_id = 12) const bool GATHERS = false; // a caller's floats, by input_order
const bool INPUT_ALIGNED = COLS % 32 == 0 && !GATHERS;

BUFFER(1, readonly, uvec4, x_quads);
BUFFER(1, readonly, uvec2, x_pairs);
BUFFER(1, readonly, uint, x_words);
BUFFER(7, readonly, uint, input_order);

const bool INPUT_HAS_BYTES = INPUT == X_Q8_1 || INPUT == X_Q8_1_X4 || INPUT == FEED_I8 || INPUT == FEED_I16;

// A feed's (scale, sum, squares), or the word with a Q8_1 block's f16 scale and sum.
uvec4 input_header(uint token, uint block) {
    uint index = token * BLOCKS + block;
    if (INPUT >= FEED_I8)
        return x_quads.v[feed_at(INPUT, BLOCKS, token, feed_planes(INPUT), block)];
    return uvec4(x_words.v[p.x_skip / 4 + (INPUT == X_Q8_1 ? 9 * index : index / 4 * 36 + index % 4)]);
}

float header_scale(uvec4 header) {
    return INPUT >= FEED_I8 ? uintBitsToFloat(header.x) : unpackHalf2x16(header.x).x;
}

// 16 int8: the first or the second part of a block, and then those of its low digits.
uvec4 input_bytes(uint token, uint block, uint part) {
    uint index = token * BLOCKS + block;
    if (INPUT >= FEED_I8)
        return x_quads.v[feed_at(INPUT, BLOCKS, token, part, block)];
    if (INPUT == X_Q8_1_X4)
        return x_quads.v[p.x_skip / 16 + index / 4 * 9 + 1 + index % 4 * 2 + part];
    uint at = p.x_skip / 4 + 9 * index + 1 + 4 * part;
    return uvec4(x_words.v[at], x_words.v[at + 1], x_words.v[at + 2], x_words.v[at + 3]);
}

float input_element(uint token, uint column) {
    if (column >= COLS)
        return 0;
    uint at = token * COLS + (GATHERS ? min(input_order.v[column], COLS - 1) : column) + p.x_skip / (INPUT == X_F32 ? 4 : 2);
    return INPUT == X_F32 ? uintBitsToFloat(x_words.v[at]) : unpackHalf2x16(x_words.v[at / 2] >> at % 2 * 16).x;
}

// Values 8w to 8w+7 of a block; zeros past the row's end.
mat2x4 input_values(uint token, uint block, uint w) {
    mat2x4 values;
    if (INPUT_HAS_BYTES) {
        values = mat2x4(0);
        UNROLLED(digit, INPUT == FEED_I16 ? 2 : 1) {
            uvec4 bytes = input_bytes(token, block, 2 * digit + w / 2);
            values = values * 256 + mat2x4(unpack_i8(bytes[w % 2 * 2]), unpack_i8(bytes[w % 2 * 2 + 1]));
        }
        return values * header_scale(input_header(token, block));
    }
    if (INPUT == X_F16 && INPUT_ALIGNED) {
        uvec4 v = x_quads.v[p.x_skip / 16 + (token * BLOCKS + block) * 4 + w];
        return mat2x4(unpack_f16(v.xy), unpack_f16(v.zw));
    }
    UNROLLED(h, 2) {
        if (INPUT == FEED_F32)
            values[h] = uintBitsToFloat(x_quads.v[feed_at(INPUT, BLOCKS, token, 2 * w + h, block)]);
        else if (INPUT_ALIGNED)
            values[h] = uintBitsToFloat(x_quads.v[p.x_skip / 16 + (token * BLOCKS + block) * 8 + 2 * w + h]);
        else
            UNROLLED(i, 4)
                values[h][i] = input_element(token, 32 * block + 8 * w + 4 * h + i);
    }
    return values;
}

// A whole block of a caller's aligned floats. Neighbouring lanes that read their blocks in the same order would
// all hit the same banks of the cache: each reads in an order of its own, and swaps the pieces back.
void input_block(uint token, uint block, out mat2x4 values[4]) {
    const uint PIECES = INPUT == X_F32 ? 8 : 4;
    uvec4 pieces[8];
    uint order = block * PIECES / 8 % PIECES;
    UNROLLED(i, PIECES)
        pieces[i] = x_quads.v[p.x_skip / 16 + (token * BLOCKS + block) * PIECES + (i ^ order)];
    UNROLLED(bit, 3) {
        UNROLLED(i, PIECES) {
            uint other = i ^ 1u << bit;
            if (i < other && other < PIECES) {
                uvec4 first = pieces[i];
                pieces[i] = mix(first, pieces[other], bvec4(order >> bit & 1));
                pieces[other] = mix(pieces[other], first, bvec4(order >> bit & 1));
            }
        }
    }
    UNROLLED(w, 4)
        values[w] = INPUT == X_F32 ? mat2x4(uintBitsToFloat(pieces[2 * w]), uintBitsToFloat(pieces[2 * w + 1]))
                                   : mat2x4(unpack_f16(pieces[w].xy), unpack_f16(pieces[w].zw));
}

struct ByteBlock {
    uvec4 first, second;
};

ByteBlock load_byte_block(uint token, uint block, uint digit) {
    return ByteBlock(input_bytes(token, block, 2 * digit), input_bytes(token, block, 2 * digit + 1));
}

#ifdef INTEGER_DOT
// Not the saturating form, which NVIDIA's compiler spends five more instructions on.
int dot_bytes(uvec4 a, uvec4 b, int sum) {
    UNROLLED(i, 4)
        sum += dotPacked4x8EXT(int(a[i]), int(b[i]));
    return sum;
}

// (scale, sum, the first half's sum), given the first digit and the last. A caller's f16 sum may have overflowed, so it
// is worked out again.
vec3 input_scales(uvec4 header, ByteBlock high, ByteBlock low) {
    const uvec4 ONES = uvec4(0x01010101);
    float scale = header_scale(header);
    int first = dot_bytes(low.first, ONES, INPUT == FEED_I16 ? 256 * dot_bytes(high.first, ONES, 0) : 0);
    return vec3(scale, INPUT >= FEED_I8 ? uintBitsToFloat(header.y) : scale * dot_bytes(low.second, ONES, first), scale * first);
}
#endif
