// Weights as f16, for cooperative matrices. It needs product.glsl. A block past a row's end may read as the last one,
// since it meets zeros in the activations.
//
// A small weight is a subnormal f16 here, and nothing that a shader does can keep a driver from flushing it in f16
// arithmetic. matrix_self_test.c gives up the matrices on a driver that does.

// The two halves' scales and offsets.
f16vec4 half_scales(Block b) {
    return f16vec4(block_scales(b));
}

// Two's complement fields of a word's two halves. Flipping the sign bit and adding an exponent whose unit is the field's
// lowest bit makes each an f16, which exceeds the field's value by `bias` itself. For p.zero, see nibble_value.
f16vec2 field_values(uint word, uint mask, uint bias) {
    precise f16vec2 values = unpackFloat2x16((word & mask * 0x10001) ^ (bias * 0x10001 + p.zero)) - unpackFloat2x16(bias * 0x10001);
    return values;
}

// Weights 4q to 4q+3 of a block, in the order of NIB_ACT_F16.
uvec2 half_quad(Block b, f16vec4 scales, uint q) {
    if (!HAS_BYTES)
        return pack_f16_operand(clamp(block_values(b, q / 2)[q % 2], -65504, 65504) * float(scales.x));
    uint word = INTEGER_BITS == 4 ? b.codes[q / 2] : quad_bytes(b, q), part = HALF_SCALES ? q / 4 : 0;
    uvec2 quad;
    UNROLLED(i, 2) {
        f16vec2 codes = INTEGER_BITS != 4   ? field_values(word >> 8 * i, 0xFF, 17 + CODE_BITS << 10 | 0x80)
                        : q % 2 == 0 ? field_values(word >> 8 * i, 0x0F, 0x6408)
                                     : field_values(word >> 8 * i, 0xF0, 0x5480);
        quad[i] = packFloat2x16(HAS_OFFSET ? fma(codes, scales[part].xx, scales[2 + part].xx) : codes * scales[part]);
    }
    return quad;
}

float input_divisor(uint token) {
    return uintBitsToFloat(x_words.v[4 * divisor_at(COLS, token)]);
}
