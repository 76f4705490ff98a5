// Weights as f16, for cooperative matrices, half a block at a time. Needs product.glsl.
struct HalfBlock {
    uvec4 codes; // for 4-bit codes, the first two words
    Block rest;  // only its scales are used, so the compiler drops the loads of the others
    uint part;
};

const bool HAS_NIBBLES = PLANES == 1;

// Part 0 or 1 of a block. A block past the row's end reads as the last, and meets zeros in the feed.
HalfBlock load_half_block(uint row_at, uint index, uint part) {
    uint blocks = div_up(p.cols, 32), block = min(index, blocks - 1);
    HalfBlock h = HalfBlock(uvec4(0), load_block(row_at, block), part);
    if (HAS_NIBBLES)
        h.codes.xy = weight_pairs.v[2 * (row_at + block) + part];
    if (LAYOUT == Q6_K)
        h.codes.z = weight_words.v[4 * (row_at + blocks) + 2 * block + part];
    if (LAYOUT == Q8_0)
        h.codes = weight_quads.v[row_at + part * blocks + block];
    return h;
}

// (scale, offset)
f16vec2 half_block_scales(HalfBlock h) {
    vec3 scales = block_scales(h.rest);
    return f16vec2(LAYOUT == Q6_K && h.part == 1 ? scales.y : scales.x, scales.z);
}

// Two's complement fields of a word's two halves. Flipping the sign bit and adding an exponent whose unit is the field's
// lowest bit makes each an f16, which exceeds the field's value by `bias` itself.
f16vec2 field_values(uint word, uint mask, uint bias) {
    precise f16vec2 values = unpackFloat2x16((word & mask * 0x10001) ^ bias * 0x10001) - unpackFloat2x16(bias * 0x10001);
    return values;
}

// Weights 4q to 4q+3 of the half block, in the feed's order.
uvec2 half_block_quad(HalfBlock h, f16vec2 scales, uint q) {
    if (IS_FLOAT)
        return pack_half_feed(clamp(block_values(h.rest, 2 * h.part + q / 2)[q % 2], -65504, 65504));
    uvec2 quad;
    UNROLLED(i, 2) {
        uint word = h.codes[HAS_NIBBLES ? q / 2 : q];
        if (LAYOUT == Q6_K)
            word = (word >> q % 2 * 4 & 0x0F0F0F0F) | (q < 3 ? h.codes.z << 4 - 2 * q : h.codes.z >> 2) & 0xF0F0F0F0u;
        word >>= 8 * i;
        f16vec2 codes = LAYOUT == Q8_0 ? field_values(word, 0xFF, 0x6480)
                                : LAYOUT == Q6_K ? field_values(word, 0x3F, 0x6420)
                                : q % 2 == 0     ? field_values(word, 0x0F, 0x6408)
                                                 : field_values(word, 0xF0, 0x5480);
        quad[i] = packFloat2x16(HAS_OFFSET ? fma(codes, scales.xx, scales.yy) : codes * scales.xx);
    }
    return quad;
}

float feed_divisor(uint token) {
    uint steps = div_up(p.cols, 64);
    return uintBitsToFloat(x_words.v[4 * half_feed_at(steps, token, steps)]);
}
