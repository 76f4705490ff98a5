// Reading a product's activations: a caller's array, or one of the engine's formats.
#include "kernels/product/activations.wgsl"
#let INPUT_IS_ARRAY = INPUT == NIB_ACT_ARRAY_F32 || INPUT == NIB_ACT_ARRAY_F16, INPUT_IS_Q8_1 = INPUT == NIB_ACT_Q8_1 || INPUT == NIB_ACT_Q8_1_X4
#let INPUT_HAS_BYTES = INPUT_IS_Q8_1 || INPUT == NIB_ACT_I8 || INPUT == NIB_ACT_I16
#let DIGITS = SPLITS_INPUT ? (INPUT == NIB_ACT_F32 ? 2 : 3) : INPUT == NIB_ACT_I16 ? 2 : 1
#let BY_WORDS = INPUT == NIB_ACT_Q8_1 || INPUT_IS_ARRAY && (COLS % 32 != 0 || GATHERS)
#if BY_WORDS
#read BINDING_X x: array<u32>
#else
#read BINDING_X x: array<vec4u>
#end

#if !INPUT_IS_ARRAY
// The header of a block of the engine's, or a Q8_1 block's scale.
fn input_header(token: u32, block: u32) -> vec4f {
    let index = token * BLOCKS + block;
    #if INPUT == NIB_ACT_Q8_1
    return unpack_f16_pair(x[p.x_skip / 4 + 9 * index]).xxxx;
    #elif INPUT == NIB_ACT_Q8_1_X4
    return unpack_f16_pair(x[p.x_skip / 16 + index / 4 * 9][index % 4]).xxxx;
    #else
    return bitcast<vec4f>(x[plane_at(INPUT, BLOCKS, token, value_planes(INPUT), block)]);
    #end
}

// 16 int8: the first or the second part of a block, and then those of its low digits. Of NIB_ACT_F32, four floats.
fn input_bytes(token: u32, block: u32, part: u32) -> vec4u {
    let index = token * BLOCKS + block;
    #if INPUT == NIB_ACT_Q8_1
    let at = p.x_skip / 4 + 9 * index + 1 + 4 * part;
    return vec4u(x[at], x[at + 1], x[at + 2], x[at + 3]);
    #elif INPUT == NIB_ACT_Q8_1_X4
    return x[p.x_skip / 16 + index / 4 * 9 + 1 + index % 4 * 2 + part];
    #else
    return x[plane_at(INPUT, BLOCKS, token, part, block)];
    #end
}
#elif BY_WORDS
fn input_element(token: u32, column: u32) -> f32 {
    if column >= COLS {
        return 0;
    }
    var at = column;
    #if GATHERS
    #read BINDING_INPUT_ORDER input_order: array<u32>
    at = min(input_order[column], max(COLS, 1u) - 1);
    #end
    at += token * COLS + p.x_skip / select(2u, 4u, INPUT == NIB_ACT_ARRAY_F32);
    #if INPUT == NIB_ACT_ARRAY_F32
    return bitcast<f32>(x[at]);
    #else
    return unpack_f16_pair(x[at / 2] >> (at % 2 * 16)).x;
    #end
}
#end

#if !INPUT_HAS_BYTES
// Values 4q to 4q+3 of a block of floats; zeros past the row's end.
fn input_quad(token: u32, block: u32, q: u32) -> vec4f {
    #if INPUT == NIB_ACT_F32
    return bitcast<vec4f>(input_bytes(token, block, q));
    #elif BY_WORDS
    let at = 32 * block + 4 * q;
    return vec4f(input_element(token, at), input_element(token, at + 1), input_element(token, at + 2), input_element(token, at + 3));
    #elif INPUT == NIB_ACT_ARRAY_F16
    let v = x[p.x_skip / 16 + (token * BLOCKS + block) * 4 + q / 2];
    return unpack_f16(select(v.zw, v.xy, q % 2 == 0));
    #else
    return bitcast<vec4f>(x[p.x_skip / 16 + (token * BLOCKS + block) * 8 + q]);
    #end
}
#end

// Values 8w to 8w+7 of a block of any input.
fn input_values(token: u32, block: u32, w: u32) -> mat2x4f {
    var values: mat2x4f;
    #if INPUT_HAS_BYTES
        #for digit DIGITS
        let bytes = input_bytes(token, block, 2 * digit + w / 2);
        values = values * 256.0 + mat2x4f(unpack_i8(bytes[w % 2 * 2]), unpack_i8(bytes[w % 2 * 2 + 1]));
        #end
    values = values * input_header(token, block).x;
    #else
    values = mat2x4f(input_quad(token, block, 2 * w), input_quad(token, block, 2 * w + 1));
    #end
    return values;
}

#let USES_BYTES = INTEGER_DOT && HAS_BYTES && INPUT_HAS_BYTES, USES_DOTS = USES_BYTES || SPLITS_INPUT
#if USES_DOTS
struct ByteBlock { first: vec4u, second: vec4u }

fn dot_bytes(a: vec4u, b: vec4u, sum: i32) -> i32 {
    return sum + dot4I8Packed(a.x, b.x) + dot4I8Packed(a.y, b.y) + dot4I8Packed(a.z, b.z) + dot4I8Packed(a.w, b.w);
}

// The sum of a block's integers, and that of its first half, given those of its higher digits.
fn add_digit_sums(digits: ByteBlock, sums: vec2f) -> vec2f {
    let first = dot_bytes(digits.first, vec4u(0x01010101), 0);
    return 256 * sums + vec2f(vec2i(dot_bytes(digits.second, vec4u(0x01010101), first), first));
}
#end

#if USES_BYTES
fn load_byte_block(token: u32, block: u32, digit: u32) -> ByteBlock {
    return ByteBlock(input_bytes(token, block, 2 * digit), input_bytes(token, block, 2 * digit + 1));
}

// (scale, sum, the first half's sum). A caller's f16 sum may have overflowed, so it is worked out again.
fn input_scales(header: vec4f, digit_sums: vec2f) -> vec3f {
    return vec3f(header.x, select(header.x * digit_sums.x, header.y, INPUT_IS_Q8_1 == 0), header.x * digit_sums.y);
}
#end
