// Reading a prepared weight a block at a time. Loading and decoding are apart so that a shader can
// have many loads in flight. A weight is scale * code + offset.
#include "kernels/product/layouts.wgsl"
#let BLOCKS = (COLS + 31) / 32, GROUP_BLOCKS = max(GROUP_SIZE / 32, 1), CODE_BITS = INTEGER_BITS ? INTEGER_BITS : CODES == NIB_CODES_FP4 ? 5 : 8
// Where scales change inside a block, or codes are no integers, block_values applies the scales.
#let FINE_GROUPS = GROUP_SIZE % 32 != 0, SCALES_VALUES = FINE_GROUPS || CODES == NIB_CODES_FP8 || CODES == NIB_CODES_NF4
#let HAS_BYTES = !IS_FLOAT && !SCALES_VALUES
#let HAS_OFFSET = HAS_BYTES && (SCALES_PAIRED || SCALING == NIB_SCALING_INTEGER_ZERO || SCALING == NIB_SCALING_MINIMA || SCALING == NIB_SCALING_HALF_MINIMA)
#read BINDING_WEIGHT weight: array<vec4u>
#if HAS_INDICES
#include "kernels/product/nibble_tables.wgsl"
#elif HAS_CODEBOOK
#include "kernels/product/codebooks.wgsl"
#elif CODES == NIB_CODES_NF4
var<workgroup> nf4_table: array<f32, 16>;
#end

const BYTE_UNIT = 1.0 / f32(256u >> CODE_BITS);
const MIDDLE_CODE = f32(1u << (CODE_BITS - 1));

struct Block {
    codes: vec4u, more: vec4u,
    pairs: vec2u, scales: vec2u,
    bits: u32,
    row_at: u32, index: u32, // row_at counts vec4u
}

fn weight_word(row_at: u32, at: u32) -> u32 {
    return weight[row_at + at / 4][at % 4];
}

fn weight_pair(row_at: u32, at: u32) -> vec2u {
    return vec2u(weight_word(row_at, at), weight_word(row_at, at + 1));
}

// All threads call this before they decode any weight.
fn start_weights() {
    #if CODES == NIB_CODES_NF4
    if thread == 0 {
        nf4_table = array<f32, 16>(
        -1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635,
        -0.18477343022823334, -0.09105003625154495, 0.0, 0.07958029955625534, 0.16093020141124725, 0.24611230194568634,
        0.33791524171829224, 0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0);
    }
    workgroupBarrier();
    #end
}

// Bytes 0 and 2 of a word. An f16 with the same bits for its exponent and its mantissa is 256 times smaller.
fn unpack_fp8_pair(word: u32) -> vec2f {
    return 256 * unpack_f16_pair(((word & 0x007F007F) << 7) | ((word & 0x00800080) << 8));
}

// An integer zero is in y.
fn load_scales(row_at: u32, group: u32) -> vec2u {
    #if SCALE_BYTES == 8
    return weight_pair(row_at, scales_at(COLS) + 2 * group);
    #else
    var words = vec2u(weight_word(row_at, scales_at(COLS) + group / (4 / SCALE_BYTES)), 0);
    #if SCALING == NIB_SCALING_INTEGER_ZERO
    words.y = weight_word(row_at, factors_at(COLS) + group / 4);
    #end
    return words;
    #end
}

// (scale, offset)
fn decode_scales(words: vec2u, group: u32) -> vec2f {
    let word = words.x >> select(0, group % 2 * 16, SCALE_BYTES == 2);
    #if SCALE_TYPE == NIB_TYPE_F32
    let v = bitcast<vec2f>(words);
    #elif SCALE_TYPE == NIB_TYPE_F16
    let v = unpack_f16_pair(word);
    #else
    let v = unpack_bf16(word);
    #end
    #if SCALING == NIB_SCALING_INTEGER_ZERO
    return vec2f(v.x, -v.x * f32(bitcast<i32>(words.y << (24 - group % 4 * 8)) >> 24));
    #elif SCALING == NIB_SCALING_MINIMUM
    return vec2f(v.x, v.y + MIDDLE_CODE * v.x);
    #elif SCALING == NIB_SCALING_FLOAT_ZERO
    return vec2f(v.x, v.x * (MIDDLE_CODE - v.y));
    #elif SCALING == NIB_SCALING_MIDDLE
    return v;
    #else
    return vec2f(v.x, 0);
    #end
}

// Pass it through open_block before any other use.
fn load_block(row_at: u32, index: u32) -> Block {
    var b = Block(vec4u(), vec4u(), vec2u(), vec2u(), 0, row_at, index);
    #if HAS_CODEBOOK
    b = load_fields(row_at, index);
    #elif !IS_FLOAT
        #if PLANES > 0
        b.codes = weight[row_at + index];
        #end
        #if PLANES > 1
        b.more = weight[row_at + BLOCKS + index];
        #end
        #if PAIR_BITS
        b.pairs = weight_pair(row_at, pairs_at(COLS) + 2 * index);
        #end
        #if ODD_BITS
        b.bits = weight_word(row_at, bits_at(COLS) + index);
        #end
        #if HEADER_WORDS == 4
        b.more = weight[row_at + PLANES * BLOCKS + index / 8];
        #elif SCALING == NIB_SCALING_STEPS
        b.scales = weight_pair(row_at + BLOCKS, index / 8 * 2);
        #elif SCALING == NIB_SCALING_POWER
        b.scales.x = weight_word(row_at, scales_at(COLS) + index / 4);
        #elif SCALING == NIB_SCALING_HALF_FP8
        b.scales = vec2u(weight_word(row_at, scales_at(COLS) + index / 2), weight_word(row_at, factors_at(COLS)));
        #elif HALF_SCALES
        b.scales = vec2u(weight_word(row_at, scales_at(COLS) + index / 2),
                         weight_word(row_at, factors_at(COLS) + index / select(8u, 16u, SCALING == NIB_SCALING_HALF_BYTES)));
        #elif !FINE_GROUPS
        b.scales = load_scales(row_at, index / GROUP_BLOCKS);
        #end
    #end
    return b;
}

// The part of decoding that is done for a whole block at once.
fn open_block(b: Block) -> Block {
    #if HAS_CODEBOOK
    return open_fields(b);
    #elif HAS_INDICES
    let values = look_up(b.codes);
    return Block(values[0], values[1], b.pairs, b.scales, b.bits, b.row_at, b.index);
    #else
    return b;
    #end
}

// (the scale of the first 16 weights, that of the last 16, their two offsets)
fn block_scales(b: Block) -> vec4f {
    let place = b.index % 8;
    let halves = b.scales.x >> (b.index % 2 * 16);
    #if !HAS_BYTES
    return vec4f(1, 1, 0, 0);
    #elif HAS_CODEBOOK
    return vec4f(bitcast<vec2f>(b.scales), 0, 0);
    #elif SCALING == NIB_SCALING_POWER
    // FP4's codes are twice their values. The two least powers of two, which are no normal f32, count as 0.
    return vec2f(bitcast<f32>((max((b.scales.x >> (place % 4 * 8)) & 255, 1u) - 1) << 23), 0).xxyy;
    #elif SCALING == NIB_SCALING_HALF_FP8
    return vec4f(unpack_f16_pair(((halves & 0xFF) << 7) | ((halves & 0xFF00) << 15)) * (128 * bitcast<f32>(b.scales.y)), 0, 0);
    #elif HEADER_WORDS == 4
    let parts = b.more.yzw >> vec3u(4 * place);
    let steps = vec2f((parts.xy & vec2u(15)) | (vec2u(parts.z << 4, parts.z << 2) & vec2u(48)));
    let factors = unpack_f16_pair(b.more.x);
        #if SCALING == NIB_SCALING_HALF_STEPS
    return vec4f(factors.x * (steps - 32), 0, 0);
        #else
    let v = factors * steps;
    return vec2f(v.x, MIDDLE_CODE * v.x - v.y).xxyy;
        #end
    #elif SCALING == NIB_SCALING_STEPS
    let steps = f32(((b.scales.y >> (4 * place)) & 15) | ((b.scales.x >> (12 + 2 * place)) & 48)) - 32;
    return vec2f(unpack_f16_pair(b.scales.x).x * steps, 0).xxyy;
    #elif SCALING == NIB_SCALING_HALF_BYTES
    return vec4f(unpack_f16_pair(b.scales.y >> (b.index / 8 % 2 * 16)).x * unpack_i8(halves).xy, 0, 0);
    #elif SCALING == NIB_SCALING_HALF_MINIMA
    let v = unpack_f16_pair(b.scales.y).xxyy * vec4f((vec4u(halves) >> vec4u(0, 8, 4, 12)) & vec4u(15));
    return vec4f(v.xy, MIDDLE_CODE * v.xy - v.zw);
    #else
    return decode_scales(b.scales, b.index / GROUP_BLOCKS).xxyy;
    #end
}

// Moves `count` bits in each byte of a word, and clears the others.
fn move_bits(word: u32, first: u32, to: u32, count: u32) -> u32 {
    return select(word >> (first - to), word << (to - first), to >= first) & ((((1u << count) - 1) << to) * 0x01010101);
}

// Codes 4q to 4q+3 as int8, in steps of BYTE_UNIT.
fn quad_bytes(b: Block, q: u32) -> u32 {
    #if CODE_BITS == 8 || HAS_INDICES
    return select(b.more, b.codes, q < 4)[q % 4];
    #else
    var bytes = 0u;
        #if NIBBLE_BITS
    bytes |= move_bits(b.codes[q / 2], q % 2 * 4, 8 - CODE_BITS, 4);
        #end
        #if PAIR_BITS
    bytes |= move_bits(b.pairs[q / 4], q % 4 * 2, 6 - ODD_BITS, 2);
        #end
        #if ODD_BITS
    bytes |= move_bits(b.bits, q, 7, 1);
        #end
    return bytes;
    #end
}

// The first or the last 16 of those.
fn block_bytes(b: Block, h: u32) -> vec4u {
    return vec4u(quad_bytes(b, 4 * h), quad_bytes(b, 4 * h + 1), quad_bytes(b, 4 * h + 2), quad_bytes(b, 4 * h + 3));
}

// Puts each nibble in the mantissa of a float whose unit it is: quicker than a shift and a conversion. The mask and the
// bias make one instruction only if the compiler does not know both, hence p.zero.
fn nibble_values(word: u32, first: u32) -> vec4f {
    let shifts = first + vec4u(0, 8, 0, 8);
    let bias = ((150 - shifts) << vec4u(23)) | (vec4u(8) << shifts);
    return bitcast<vec4f>((vec2u(word, word >> 16).xxyy & (vec4u(15) << shifts)) ^ (bias + p.zero)) - bitcast<vec4f>(bias);
}

// Codes 8w to 8w+7, four to a column.
fn block_values(b: Block, w: u32) -> mat2x4f {
    let at = b.row_at + b.index;
    #if CODES == NIB_CODES_F32
    return mat2x4f(bitcast<vec4f>(weight[at + 2 * w * BLOCKS]), bitcast<vec4f>(weight[at + (2 * w + 1) * BLOCKS]));
    #elif CODES == NIB_CODES_F16
    let v = weight[at + w * BLOCKS];
    return mat2x4f(unpack_f16(v.xy), unpack_f16(v.zw));
    #elif CODES == NIB_CODES_BF16
    let v = weight[at + w * BLOCKS];
    return mat2x4f(vec4f(unpack_bf16(v.x), unpack_bf16(v.y)), vec4f(unpack_bf16(v.z), unpack_bf16(v.w)));
    #else
    var values: mat2x4f;
        #for h 2
            #if INTEGER_BITS == 4
        values[h] = nibble_values(b.codes[w], 4 * h);
            #elif CODES == NIB_CODES_NF4
        let indices = (vec4u(b.codes[w] >> (4 * h)) >> vec4u(0, 8, 16, 24)) & vec4u(15);
        values[h] = vec4f(nf4_table[indices.x], nf4_table[indices.y], nf4_table[indices.z], nf4_table[indices.w]);
            #elif CODES == NIB_CODES_FP8
        values[h] = vec4f(unpack_fp8_pair(quad_bytes(b, 2 * w + h)), unpack_fp8_pair(quad_bytes(b, 2 * w + h) >> 8)).xzyw;
            #else
        values[h] = unpack_i8(quad_bytes(b, 2 * w + h)) * BYTE_UNIT;
            #end
            #if FINE_GROUPS
        let group = (min(32 * b.index + 8 * w + 4 * h + 1, COLS) - 1) / GROUP_SIZE;
        let scales = decode_scales(load_scales(b.row_at, group), group);
        values[h] = values[h] * scales.x + scales.y;
            #elif SCALES_VALUES
        values[h] *= decode_scales(b.scales, b.index / GROUP_BLOCKS).x;
            #end
        #end
    return values;
    #end
}
