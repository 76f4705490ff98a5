// Reading a prepared weight, from binding 0, a block at a time. Loading and decoding are apart so that a shader can
// have many loads in flight. A weight is scale * code + offset.
#include "layouts.glsl"

layout(constant_id = 5) const uint COLS = 32;
layout(constant_id = 6) const uint ROW_QUADS = 2; // a row's size, in uvec4
const uint BLOCKS = (COLS + 31) / 32;

BUFFER(0, readonly, uvec4, weight_quads);
BUFFER(0, readonly, uvec2, weight_pairs);
BUFFER(0, readonly, uint, weight_words);

const bool FINE_GROUPS = GROUP_SIZE % 32 != 0; // scales change inside a block, so block_values applies them
const bool HAS_OFFSET = (SCALES_PAIRED || LAYOUT == Q4_K) && !FINE_GROUPS;
const bool HAS_BYTES = !IS_FLOAT && !FINE_GROUPS;
const float BYTE_UNIT = LAYOUT == Q8_0 ? 1.0 : LAYOUT == Q6_K ? 0.25 : 0.0625;

struct Block {
    uvec4 codes, more;
    uvec2 scales;
    uint row_at, index; // row_at counts uvec4
};

uvec2 load_scales(uint at, uint group) {
    if (SCALE_BYTES == 8)
        return weight_pairs.v[2 * at + group];
    return uvec2(weight_words.v[4 * at + (SCALE_BYTES == 4 ? group : group / 2)], 0);
}

// (scale, offset)
vec2 decode_scales(uvec2 words, uint group) {
    uint word = SCALE_BYTES == 2 ? words.x >> group % 2 * 16 : words.x;
    vec2 v = SCALE_TYPE == SCALE_F32 ? uintBitsToFloat(words) : SCALE_TYPE == SCALE_F16 ? unpackHalf2x16(word) : unpack_bf16(word);
    return vec2(v.x, LAYOUT == Q4_1 ? v.y + 8 * v.x : SCALES_PAIRED ? v.y : 0);
}

Block load_block(uint row_at, uint index) {
    Block b = Block(uvec4(0), uvec4(0), uvec2(0), row_at, index);
    if (IS_FLOAT)
        return b;
    uint tail = row_at + PLANES * BLOCKS;
    b.codes = weight_quads.v[row_at + index];
    if (LAYOUT == Q8_0)
        b.more = weight_quads.v[row_at + BLOCKS + index];
    if (LAYOUT == Q4_K) {
        b.more = weight_quads.v[tail + index / 8];
    } else if (LAYOUT == Q6_K) {
        b.more.xy = weight_pairs.v[2 * tail + index];
        b.scales.x = weight_words.v[4 * tail + 2 * BLOCKS + index / 2];
        b.scales.y = weight_words.v[4 * tail + 2 * BLOCKS + BLOCKS / 2 + index / 16];
    } else if (!FINE_GROUPS) {
        b.scales = load_scales(tail, index / max(GROUP_SIZE / 32, 1));
    }
    return b;
}

// (the scale of the first 16 weights, that of the last 16, the offset)
vec3 block_scales(Block b) {
    if (!HAS_BYTES)
        return vec3(1, 1, 0);
    if (LAYOUT == Q4_K) {
        uvec3 parts = b.more.yzw >> b.index % 8 * 4;
        vec2 v = unpackHalf2x16(b.more.x) * vec2((parts.xy & 15) | uvec2(parts.z << 4, parts.z << 2) & 48);
        return vec3(v.x, v.x, 8 * v.x - v.y);
    }
    if (LAYOUT == Q6_K) {
        float d = unpackHalf2x16(b.scales.y >> b.index / 8 % 2 * 16).x;
        return vec3(d * unpack_i8(b.scales.x >> b.index % 2 * 16).xy, 0);
    }
    return decode_scales(b.scales, b.index / max(GROUP_SIZE / 32, 1)).xxy;
}

// Codes 8w to 8w+7 as int8, in steps of BYTE_UNIT. Needs HAS_BYTES.
uvec2 block_bytes(Block b, uint w) {
    if (LAYOUT == Q8_0)
        return w == 0 ? b.codes.xy : w == 1 ? b.codes.zw : w == 2 ? b.more.xy : b.more.zw;
    uint word = b.codes[w];
    if (LAYOUT == Q6_K) {
        uint top = b.more[w / 2];
        return (uvec2(word << 2, word >> 2) & 0x3C3C3C3C) | (uvec2(top << 6 - w % 2 * 4, top << 4 - w % 2 * 4) & 0xC0C0C0C0u);
    }
    return uvec2(word << 4, word) & 0xF0F0F0F0u;
}

// Puts the nibble in the mantissa of a float whose unit it is: quicker than a shift and a conversion. The mask and the
// bias make one instruction only if the compiler does not know both, hence p.zero.
float nibble_value(uint word, uint shift) {
    uint bias = (150 - shift) << 23 | 8 << shift;
    precise float value = uintBitsToFloat((word & 15 << shift) ^ (bias + p.zero)) - uintBitsToFloat(bias);
    return value;
}

// Codes 8w to 8w+7, four to a column.
mat2x4 block_values(Block b, uint w) {
    uint at = b.row_at + b.index;
    if (LAYOUT == F32)
        return mat2x4(uintBitsToFloat(weight_quads.v[at + 2 * w * BLOCKS]),
                      uintBitsToFloat(weight_quads.v[at + (2 * w + 1) * BLOCKS]));
    if (IS_FLOAT) {
        uvec4 v = weight_quads.v[at + w * BLOCKS];
        if (LAYOUT == F16)
            return mat2x4(unpack_f16(v.xy), unpack_f16(v.zw));
        return mat2x4(vec4(unpack_bf16(v.x), unpack_bf16(v.y)), vec4(unpack_bf16(v.z), unpack_bf16(v.w)));
    }
    if (LAYOUT == Q8_0 || LAYOUT == Q6_K) {
        uvec2 bytes = block_bytes(b, w);
        return mat2x4(unpack_i8(bytes.x), unpack_i8(bytes.y)) * BYTE_UNIT;
    }
    uint low = b.codes[w], high = low >> 16;
    mat2x4 values;
    UNROLLED(h, 2) {
        values[h] = vec4(nibble_value(low, 4 * h), nibble_value(low, 4 * h + 8), nibble_value(high, 4 * h),
                         nibble_value(high, 4 * h + 8));
        if (FINE_GROUPS) {
            uint group = min(32 * b.index + 8 * w + 4 * h, COLS - 1) / GROUP_SIZE;
            vec2 scales = decode_scales(load_scales(b.row_at + BLOCKS, group), group);
            values[h] = values[h] * scales.x + scales.y;
        }
    }
    return values;
}
