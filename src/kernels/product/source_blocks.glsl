// Reading a row of floats or of ggml's blocks, for prepare.comp.

// Up to 4 bytes of the row, which is not aligned. Touches no word past the last of them.
uint bytes_at(uint offset, uint count) {
    nib_bound_array a = p.data;
    uint at = a.skip + (row - a.first_row) * a.columns + offset, shift = at % 4 * 8;
    uint word = data.v[at / 4] >> shift;
    if (at % 4 + count > 4)
        word |= data.v[at / 4 + 1] << (32 - shift);
    return count == 4 ? word : word & ((1u << 8 * count) - 1);
}

// Where the ggml block starts that holds our block b.
uint block_at(uint b) {
    return HAS_SUPER_BLOCKS ? b / 8 * (p.data.columns / (p.cols / 256)) : b * (4 * STORED_BITS + SCALE_BYTES);
}

// `count` bits, from bit `first` on, of each of 4 bytes.
uint fields_at(uint offset, uint first, uint count) {
    return bytes_at(offset, 4) >> first & ((1u << count) - 1) * 0x01010101;
}

uint ggml_codes(uint b, uint q) {
    uint at = block_at(b), j = b % 8, near = q % 4 * 4, far = j / 2 * 32 + 4 * q, pair = j / 4 * 32 + 4 * q;
    switch (LAYOUT) {
    case NIB_LAYOUT_Q8_0:
        return bytes_at(at + 2 + 4 * q, 4) ^ 0x80808080u;
    case NIB_LAYOUT_Q5_0:
    case NIB_LAYOUT_Q5_1: // the product takes four neighbouring bits to four bytes
        return fields_at(at + SCALE_BYTES + 4 + near, q / 4 * 4, 4) |
               ((bytes_at(at + SCALE_BYTES, 4) >> 4 * q & 15) * 0x00204081 & 0x01010101) << 4;
    case NIB_LAYOUT_Q2_K:
        return fields_at(at + 16 + pair, j % 4 * 2, 2);
    case NIB_LAYOUT_Q3_K:
        return fields_at(at + 32 + pair, j % 4 * 2, 2) | fields_at(at + 4 * q, j, 1) << 2;
    case NIB_LAYOUT_Q4_K:
        return fields_at(at + 16 + far, j % 2 * 4, 4);
    case NIB_LAYOUT_Q5_K:
        return fields_at(at + 48 + far, j % 2 * 4, 4) | fields_at(at + 16 + 4 * q, j, 1) << 4;
    case NIB_LAYOUT_Q6_K:
        return fields_at(at + j / 4 * 64 + j % 2 * 32 + 4 * q, j / 2 % 2 * 4, 4) | fields_at(at + 128 + pair, j % 4 * 2, 2) << 4;
    case NIB_LAYOUT_IQ4_XS:
        return fields_at(at + 8 + 16 * j + near, q / 4 * 4, 4);
    case NIB_LAYOUT_NVFP4:
        return fields_at(b / 2 * 36 + 4 + b % 2 * 16 + q / 4 * 8 + q % 2 * 4, q / 2 % 2 * 4, 4);
    default:
        return fields_at(at + SCALE_BYTES + near, q / 4 * 4, 4);
    }
}

// Of the twelve bytes that hold them, block j's two numbers of 6 bits.
uvec2 block_steps(uvec3 stored, uint j) {
    if (LAYOUT == NIB_LAYOUT_Q3_K) {
        uvec2 t = 2 * j + uvec2(0, 1);
        return uvec2(stored[j / 2 % 2]) >> t % 4 * 8 + t / 8 * 4 & 15 | (uvec2(stored.z) >> t % 4 * 8 + t / 4 * 2 & 3) << 4;
    }
    uvec3 bytes = stored >> j % 4 * 8 & 255;
    return j < 4 ? bytes.xy & 63 : uvec2(bytes.z & 15, bytes.z >> 4) | bytes.xy >> 6 << 4;
}

uint header_word(uint i) {
    uint at = block_at(i / max(HEADER_WORDS, 1) * 8), word = 0;
    if (SCALING == NIB_SCALING_STEPS || i % 4 == 0)
        return LAYOUT == NIB_LAYOUT_Q3_K ? bytes_at(at + 108, 2) : bytes_at(at + i % 2 * 4, 4);
    at += LAYOUT == NIB_LAYOUT_Q3_K ? 96 : 4;
    uvec3 stored = uvec3(bytes_at(at, 4), bytes_at(at + 4, 4), bytes_at(at + 8, 4));
    UNROLLED(j, 8) {
        uvec2 steps = block_steps(stored, j);
        word |= (i % 4 == 1 ? steps.x & 15 : i % 4 == 2 ? steps.y & 15 : steps.x >> 4 | steps.y >> 4 << 2) << 4 * j;
    }
    return word;
}

// Of Q2_K and Q6_K: four half blocks' bytes of steps, and the i-th 16 bits of the row's factors.
uint steps_word(uint i) {
    return bytes_at(block_at(2 * i) + (LAYOUT == NIB_LAYOUT_Q6_K ? 192 : 0) + i % 4 * 4, 4);
}

uint factor_half(uint i) {
    uint b = LAYOUT == NIB_LAYOUT_Q6_K ? 8 * i : i / 2 * 8;
    return 32 * b < p.cols ? bytes_at(block_at(b) + (LAYOUT == NIB_LAYOUT_Q6_K ? 208 : 80 + i % 2 * 2), 2) : 0;
}

// Of a type with a codebook: the super-blocks' bodies, and then the factors that they started with.
uint codebook_word(uint i) {
    uint count = p.cols / 256, size = p.data.columns / max(count, 1), first = 2 * (i - factors_at(p.cols));
    if (i < factors_at(p.cols))
        return bytes_at(i / BODY_WORDS * size + size % 4 + i % BODY_WORDS * 4, 4);
    return (first < count ? bytes_at(first * size, 2) : 0) | (first + 1 < count ? bytes_at((first + 1) * size, 2) << 16 : 0);
}
