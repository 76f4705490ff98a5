// Reading a prepared weight a block at a time. Loading and decoding are apart so that a shader can
// have many loads in flight. A weight is scale * code + offset.
#include "kernels/product/layouts.glsl"
#include "kernels/product/nibble_tables.glsl"

const uint BLOCKS = (COLS + 31) / 32;

BUFFER(BINDING_WEIGHT, readonly, uvec4, weight_quads);
BUFFER(BINDING_WEIGHT, readonly, uvec2, weight_pairs);
BUFFER(BINDING_WEIGHT, readonly, uint, weight_words);

const bool FINE_GROUPS = GROUP_SIZE % 32 != 0; // scales change inside a block
const bool SCALES_VALUES = FINE_GROUPS || CODES == NIB_CODES_FP8 || CODES == NIB_CODES_NF4; // block_values applies the scales
const bool HAS_BYTES = !(IS_FLOAT || SCALES_VALUES);
const bool HAS_OFFSET = (SCALES_PAIRED || SCALING == NIB_SCALING_INTEGER_ZERO || SCALING == NIB_SCALING_MINIMA || SCALING == NIB_SCALING_HALF_MINIMA) && HAS_BYTES;
const uint CODE_BITS = INTEGER_BITS != 0 ? INTEGER_BITS : CODES == NIB_CODES_FP4 ? 5 : 8;
#define BYTE_UNIT (1.0 / (256 >> CODE_BITS))
#define MIDDLE_CODE float(1 << CODE_BITS - 1)

struct Block {
    uvec4 codes, more;
    uvec2 pairs, scales;
    uint bits;
    uint row_at, index; // row_at counts uvec4
};

#include "kernels/product/codebooks.glsl"

shared float nf4_table[CODES == NIB_CODES_NF4 ? 16 : 1];

// All threads call this before they decode any weight.
void start_weights() {
    if (CODES != NIB_CODES_NF4)
        return;
    const float TABLE[16] = {
        -1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635,
        -0.18477343022823334, -0.09105003625154495, 0.0, 0.07958029955625534, 0.16093020141124725, 0.24611230194568634,
        0.33791524171829224, 0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0};
    if (THREAD == 0)
        UNROLLED(i, 16)
            nf4_table[i] = TABLE[i];
    barrier();
}

// Bytes 0 and 2 of a word. An f16 with the same bits for its exponent and its mantissa is 256 times smaller.
vec2 unpack_fp8_pair(uint word) {
    return 256 * unpack_f16_pair((word & 0x007F007F) << 7 | (word & 0x00800080) << 8);
}

// An integer zero is in y.
uvec2 load_scales(uint row_at, uint group) {
    if (SCALE_BYTES == 8)
        return weight_pairs.v[2 * row_at + scales_at(COLS) / 2 + group];
    uint scale = weight_words.v[4 * row_at + scales_at(COLS) + (SCALE_BYTES == 4 ? group : group / 2)];
    return uvec2(scale, SCALING == NIB_SCALING_INTEGER_ZERO ? weight_words.v[4 * row_at + factors_at(COLS) + group / 4] : 0);
}

// (scale, offset)
vec2 decode_scales(uvec2 words, uint group) {
    uint word = SCALE_BYTES == 2 ? words.x >> group % 2 * 16 : words.x;
    vec2 v = SCALE_TYPE == NIB_TYPE_F32 ? uintBitsToFloat(words) : SCALE_TYPE == NIB_TYPE_F16 ? unpack_f16_pair(word) : unpack_bf16(word);
    float offset = SCALING == NIB_SCALING_INTEGER_ZERO ? -v.x * (int(words.y << 24 - group % 4 * 8) >> 24)
                   : SCALING == NIB_SCALING_MINIMUM    ? v.y + MIDDLE_CODE * v.x
                   : SCALING == NIB_SCALING_FLOAT_ZERO ? v.x * (MIDDLE_CODE - v.y)
                   : SCALING == NIB_SCALING_MIDDLE     ? v.y
                                           : 0;
    return vec2(v.x, offset);
}

// Pass it through open_block before any other use.
Block load_block(uint row_at, uint index) {
    Block b = Block(uvec4(0), uvec4(0), uvec2(0), uvec2(0), 0, row_at, index);
    if (IS_FLOAT)
        return b;
    if (HAS_CODEBOOK) {
        load_fields(b);
        return b;
    }
    if (PLANES > 0)
        b.codes = weight_quads.v[row_at + index];
    if (PLANES > 1)
        b.more = weight_quads.v[row_at + BLOCKS + index];
    if (PAIR_BITS > 0)
        b.pairs = weight_pairs.v[2 * row_at + pairs_at(COLS) / 2 + index];
    if (ODD_BITS > 0)
        b.bits = weight_words.v[4 * row_at + bits_at(COLS) + index];
    if (HEADER_WORDS == 4) {
        b.more = weight_quads.v[row_at + PLANES * BLOCKS + index / 8];
    } else if (SCALING == NIB_SCALING_STEPS) {
        b.scales = weight_pairs.v[2 * (row_at + BLOCKS) + index / 8];
    } else if (SCALING == NIB_SCALING_POWER) {
        b.scales.x = weight_words.v[4 * row_at + scales_at(COLS) + index / 4];
    } else if (HALF_SCALES) {
        b.scales.x = weight_words.v[4 * row_at + scales_at(COLS) + index / 2];
        b.scales.y = weight_words.v[4 * row_at + factors_at(COLS) + (HAS_BYTE_SCALES ? 0 : index / (SCALING == NIB_SCALING_HALF_BYTES ? 16 : 8))];
    } else if (!FINE_GROUPS) {
        b.scales = load_scales(row_at, index / max(GROUP_SIZE / 32, 1));
    }
    return b;
}

// The part of decoding that is done for a whole block at once.
Block open_block(Block b) {
    if (HAS_INDICES)
        look_up(b.codes, p.zero, b.codes, b.more);
    return HAS_CODEBOOK ? open_fields(b) : b;
}

// (the scale of the first 16 weights, that of the last 16, their two offsets)
vec4 block_scales(Block b) {
    if (!HAS_BYTES)
        return vec4(1, 1, 0, 0);
    uint place = b.index % 8, halves = b.scales.x >> b.index % 2 * 16;
    if (HAS_CODEBOOK)
        return vec4(uintBitsToFloat(b.scales), 0, 0);
    // FP4's codes are twice their values. The two least powers of two, which are no normal f32, count as 0.
    if (SCALING == NIB_SCALING_POWER)
        return vec2(uintBitsToFloat(max(b.scales.x >> place % 4 * 8 & 255, 1) - 1 << 23), 0).xxyy;
    if (SCALING == NIB_SCALING_HALF_FP8)
        return vec4(unpack_f16_pair((halves & 0xFF) << 7 | (halves & 0xFF00) << 15) * (128 * uintBitsToFloat(b.scales.y)), 0, 0);
    if (HEADER_WORDS == 4) {
        uvec3 parts = b.more.yzw >> 4 * place;
        vec2 steps = vec2((parts.xy & 15) | uvec2(parts.z << 4, parts.z << 2) & 48), factors = unpack_f16_pair(b.more.x);
        if (SCALING == NIB_SCALING_HALF_STEPS)
            return vec4(factors.x * (steps - 32), 0, 0);
        vec2 v = factors * steps;
        return vec2(v.x, MIDDLE_CODE * v.x - v.y).xxyy;
    }
    if (SCALING == NIB_SCALING_STEPS) {
        int steps = int(b.scales.y >> 4 * place & 15 | b.scales.x >> 12 + 2 * place & 48) - 32;
        return vec2(unpack_f16_pair(b.scales.x).x * steps, 0).xxyy;
    }
    if (SCALING == NIB_SCALING_HALF_BYTES)
        return vec4(unpack_f16_pair(b.scales.y >> b.index / 8 % 2 * 16).x * unpack_i8(halves).xy, 0, 0);
    if (SCALING == NIB_SCALING_HALF_MINIMA) {
        vec4 v = unpack_f16_pair(b.scales.y).xxyy * vec4(uvec4(halves) >> uvec4(0, 8, 4, 12) & 15);
        return vec4(v.xy, MIDDLE_CODE * v.xy - v.zw);
    }
    return decode_scales(b.scales, b.index / max(GROUP_SIZE / 32, 1)).xxyy;
}

// Moves `count` bits in each byte of a word, and clears the others.
uint move_bits(uint word, uint from, uint to, uint count) {
    return (to >= from ? word << to - from : word >> from - to) & ((1u << count) - 1 << to) * 0x01010101;
}

// Codes 4q to 4q+3 as int8, in steps of BYTE_UNIT.
uint quad_bytes(Block b, uint q) {
    if (CODE_BITS == 8 || HAS_INDICES)
        return q < 4 ? b.codes[q % 4] : b.more[q % 4];
    return move_bits(b.codes[q / 2], q % 2 * 4, 8 - CODE_BITS, NIBBLE_BITS) |
           move_bits(b.pairs[q / 4], q % 4 * 2, 6 - ODD_BITS, PAIR_BITS) | move_bits(b.bits, q, 7, ODD_BITS);
}

// The first or the last 16 of those.
uvec4 block_bytes(Block b, uint h) {
    uvec4 bytes;
    UNROLLED(i, 4)
        bytes[i] = quad_bytes(b, 4 * h + i);
    return bytes;
}

// Puts the nibble in the mantissa of a float whose unit it is: quicker than a shift and a conversion. The mask and the
// bias make one instruction only if the compiler does not know both, hence p.zero. Nor can it then fold the bias into
// later arithmetic, which would round.
float nibble_value(uint word, uint shift) {
    uint bias = ((150 - shift) << 23 | 8 << shift) + p.zero;
    return uintBitsToFloat((word & 15 << shift) ^ bias) - uintBitsToFloat(bias);
}

// Codes 8w to 8w+7, four to a column.
mat2x4 block_values(Block b, uint w) {
    uint at = b.row_at + b.index;
    if (CODES == NIB_CODES_F32)
        return mat2x4(uintBitsToFloat(weight_quads.v[at + 2 * w * BLOCKS]),
                      uintBitsToFloat(weight_quads.v[at + (2 * w + 1) * BLOCKS]));
    if (IS_FLOAT) {
        uvec4 v = weight_quads.v[at + w * BLOCKS];
        if (CODES == NIB_CODES_F16)
            return mat2x4(unpack_f16(v.xy), unpack_f16(v.zw));
        return mat2x4(vec4(unpack_bf16(v.x), unpack_bf16(v.y)), vec4(unpack_bf16(v.z), unpack_bf16(v.w)));
    }
    uint low = b.codes[w], high = low >> 16;
    mat2x4 values;
    UNROLLED(h, 2) {
        if (INTEGER_BITS == 4)
            values[h] = vec4(nibble_value(low, 4 * h), nibble_value(low, 4 * h + 8), nibble_value(high, 4 * h),
                             nibble_value(high, 4 * h + 8));
        else if (CODES == NIB_CODES_NF4)
            UNROLLED(i, 4)
                values[h][i] = nf4_table[low >> 8 * i + 4 * h & 15];
        else if (CODES == NIB_CODES_FP8)
            values[h] = vec4(unpack_fp8_pair(quad_bytes(b, 2 * w + h)), unpack_fp8_pair(quad_bytes(b, 2 * w + h) >> 8)).xzyw;
        else
            values[h] = unpack_i8(quad_bytes(b, 2 * w + h)) * BYTE_UNIT;
        if (SCALES_VALUES) {
            uint group = FINE_GROUPS ? min(32 * b.index + 8 * w + 4 * h, COLS - 1) / GROUP_SIZE : b.index / max(GROUP_SIZE / 32, 1);
            vec2 scales = decode_scales(FINE_GROUPS ? load_scales(b.row_at, group) : b.scales, group);
            values[h] = values[h] * scales.x + scales.y;
        }
    }
    return values;
}
