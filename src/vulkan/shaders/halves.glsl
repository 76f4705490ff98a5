// Weights as f16, for cooperative matrices. Needs product.glsl. A block past a row's end may read as the last one,
// since it meets zeros in the feed.

// (scale, offset), or for Q6_K the scales of the two halves.
f16vec2 half_scales(Block b) {
    vec3 scales = block_scales(b);
    return f16vec2(LAYOUT == Q6_K ? scales.xy : scales.xz);
}

// Two's complement fields of a word's two halves. Flipping the sign bit and adding an exponent whose unit is the field's
// lowest bit makes each an f16, which exceeds the field's value by `bias` itself. For p.zero, see nibble_value.
f16vec2 field_values(uint word, uint mask, uint bias) {
    precise f16vec2 values = unpackFloat2x16((word & mask * 0x10001) ^ (bias * 0x10001 + p.zero)) - unpackFloat2x16(bias * 0x10001);
    return values;
}

// Weights 4q to 4q+3 of a block, in the feed's order.
uvec2 half_quad(Block b, f16vec2 scales, uint q) {
    if (IS_FLOAT)
        return pack_half_feed(clamp(block_values(b, q / 2)[q % 2], -65504, 65504) * float(scales.x));
    uint word = LAYOUT == Q8_0 ? block_bytes(b, q / 2)[q % 2] : b.codes[q / 2];
    if (LAYOUT == Q6_K) {
        uint top = q % 4 < 3 ? b.more[q / 4] << 4 - q % 4 * 2 : b.more[q / 4] >> 2;
        word = (word >> q % 2 * 4 & 0x0F0F0F0F) | top & 0xF0F0F0F0u;
    }
    f16vec2 scale = LAYOUT == Q6_K && q >= 4 ? scales.yy : scales.xx;
    uvec2 quad;
    UNROLLED(i, 2) {
        f16vec2 codes = LAYOUT == Q8_0   ? field_values(word >> 8 * i, 0xFF, 0x6480)
                        : LAYOUT == Q6_K ? field_values(word >> 8 * i, 0x3F, 0x6420)
                        : q % 2 == 0     ? field_values(word >> 8 * i, 0x0F, 0x6408)
                                         : field_values(word >> 8 * i, 0xF0, 0x5480);
        quad[i] = packFloat2x16(HAS_OFFSET ? fma(codes, scale, scales.yy) : codes * scale);
    }
    return quad;
}

float feed_divisor(uint token) {
    return uintBitsToFloat(x_words.v[4 * divisor_at(COLS, token)]);
}
