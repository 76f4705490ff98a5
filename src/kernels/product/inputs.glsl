// Reading a product's activations: a caller's array, or one of the engine's formats.
#include "kernels/product/activations.glsl"

const bool INPUT_IS_ARRAY = INPUT == NIB_ACT_ARRAY_F32 || INPUT == NIB_ACT_ARRAY_F16; // of a caller's floats
const bool INPUT_IS_Q8_1 = INPUT == NIB_ACT_Q8_1 || INPUT == NIB_ACT_Q8_1_X4;
const bool INPUT_HAS_BYTES = INPUT_IS_Q8_1 || INPUT == NIB_ACT_I8 || INPUT == NIB_ACT_I16;
const bool INPUT_ALIGNED = COLS % 32 == 0 && !GATHERS;

BUFFER(BINDING_X, readonly, uvec4, x_quads);
BUFFER(BINDING_X, readonly, uvec2, x_pairs);
BUFFER(BINDING_X, readonly, uint, x_words);
BUFFER(BINDING_INPUT_ORDER, readonly, uint, input_order);

// The header of a block of the engine's, or the word with a Q8_1 block's f16 scale and sum.
uvec4 input_header(uint token, uint block) {
    uint index = token * BLOCKS + block;
    if (!INPUT_IS_Q8_1)
        return x_quads.v[plane_at(INPUT, BLOCKS, token, value_planes(INPUT), block)];
    return uvec4(x_words.v[p.x_skip / 4 + (INPUT == NIB_ACT_Q8_1 ? 9 * index : index / 4 * 36 + index % 4)]);
}

float header_scale(uvec4 header) {
    return INPUT_IS_Q8_1 ? unpack_f16_pair(header.x).x : uintBitsToFloat(header.x);
}

// 16 int8: the first or the second part of a block, and then those of its low digits.
uvec4 input_bytes(uint token, uint block, uint part) {
    uint index = token * BLOCKS + block;
    if (!INPUT_IS_Q8_1)
        return x_quads.v[plane_at(INPUT, BLOCKS, token, part, block)];
    if (INPUT == NIB_ACT_Q8_1_X4)
        return x_quads.v[p.x_skip / 16 + index / 4 * 9 + 1 + index % 4 * 2 + part];
    uint at = p.x_skip / 4 + 9 * index + 1 + 4 * part;
    return uvec4(x_words.v[at], x_words.v[at + 1], x_words.v[at + 2], x_words.v[at + 3]);
}

float input_element(uint token, uint column) {
    if (column >= COLS)
        return 0;
    uint at = token * COLS + (GATHERS ? min(input_order.v[column], COLS - 1) : column) + p.x_skip / (INPUT == NIB_ACT_ARRAY_F32 ? 4 : 2);
    return INPUT == NIB_ACT_ARRAY_F32 ? uintBitsToFloat(x_words.v[at]) : unpack_f16_pair(x_words.v[at / 2] >> at % 2 * 16).x;
}

// Values 4q to 4q+3 of a block of floats; zeros past the row's end.
vec4 input_quad(uint token, uint block, uint q) {
    if (INPUT == NIB_ACT_F32)
        return uintBitsToFloat(x_quads.v[plane_at(INPUT, BLOCKS, token, q, block)]);
    if (INPUT == NIB_ACT_ARRAY_F32 && INPUT_ALIGNED)
        return uintBitsToFloat(x_quads.v[p.x_skip / 16 + (token * BLOCKS + block) * 8 + q]);
    if (INPUT_ALIGNED)
        return unpack_f16(x_pairs.v[p.x_skip / 8 + (token * BLOCKS + block) * 8 + q]);
    vec4 values;
    UNROLLED(i, 4)
        values[i] = input_element(token, 32 * block + 4 * q + i);
    return values;
}

// Values 8w to 8w+7 of a block of any input.
mat2x4 input_values(uint token, uint block, uint w) {
    if (INPUT_HAS_BYTES) {
        mat2x4 values = mat2x4(0);
        UNROLLED(digit, INPUT == NIB_ACT_I16 ? 2 : 1) {
            uvec4 bytes = input_bytes(token, block, 2 * digit + w / 2);
            values = values * 256 + mat2x4(unpack_i8(bytes[w % 2 * 2]), unpack_i8(bytes[w % 2 * 2 + 1]));
        }
        return values * header_scale(input_header(token, block));
    }
    if (INPUT == NIB_ACT_ARRAY_F16 && INPUT_ALIGNED) {
        uvec4 v = x_quads.v[p.x_skip / 16 + (token * BLOCKS + block) * 4 + w];
        return mat2x4(unpack_f16(v.xy), unpack_f16(v.zw));
    }
    return mat2x4(input_quad(token, block, 2 * w), input_quad(token, block, 2 * w + 1));
}

// A whole block of a caller's aligned floats. Neighbouring lanes that read their blocks in the same order would
// all hit the same banks of the cache: each reads in an order of its own, and swaps the pieces back.
void input_block(uint token, uint block, out mat2x4 values[4]) {
    const uint PIECES = INPUT == NIB_ACT_ARRAY_F32 ? 8 : 4;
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
        values[w] = INPUT == NIB_ACT_ARRAY_F32 ? mat2x4(uintBitsToFloat(pieces[2 * w]), uintBitsToFloat(pieces[2 * w + 1]))
                                   : mat2x4(unpack_f16(pieces[w].xy), unpack_f16(pieces[w].zw));
}

struct ByteBlock {
    uvec4 first, second;
};

ByteBlock load_byte_block(uint token, uint block, uint digit) {
    return ByteBlock(input_bytes(token, block, 2 * digit), input_bytes(token, block, 2 * digit + 1));
}

#ifdef INTEGER_DOT
// Not the saturating form, which NVIDIA's compiler spends five more instructions on. A GPU that MIXES_SIGNS takes `a` as
// unsigned bytes that are 128 more. The excess depends only on `b`, so a compiler works it out once for all rows.
int dot_bytes(uvec4 a, uvec4 b, int sum) {
    const uint SIGNS = 0x80808080u;
    int excess = 0;
    UNROLLED(i, 4) {
        sum += MIXES_SIGNS ? dotPacked4x8EXT(a[i] ^ SIGNS, int(b[i])) : dotPacked4x8EXT(int(a[i]), int(b[i]));
        excess += MIXES_SIGNS ? dotPacked4x8EXT(SIGNS, int(b[i])) : 0;
    }
    return sum - excess;
}

// The sum of a block's integers, and that of its first half, given those of its higher digits.
vec2 add_digit_sums(ByteBlock x, vec2 sums) {
    int first = dot_bytes(x.first, uvec4(0x01010101), 0);
    return 256 * sums + vec2(dot_bytes(x.second, uvec4(0x01010101), first), first);
}

// (scale, sum, the first half's sum). A caller's f16 sum may have overflowed, so it is worked out again.
vec3 input_scales(uvec4 header, vec2 digit_sums) {
    float scale = header_scale(header);
    return vec3(scale, INPUT_IS_Q8_1 ? scale * digit_sums.x : uintBitsToFloat(header.y), scale * digit_sums.y);
}
#endif
