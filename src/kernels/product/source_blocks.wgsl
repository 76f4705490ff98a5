// Reading a row of floats or of ggml's blocks, for prepare.wgsl.

// Up to 4 bytes of the row, which is not aligned.
fn bytes_at(offset: u32, count: u32) -> u32 {
    let at = p.data.skip + (row - p.data.first_row) * p.data.columns + offset;
    var word = data[at / 4] >> (at % 4 * 8);
    if at % 4 + count > 4 {
        word |= data[at / 4 + 1] << (32 - at % 4 * 8);
    }
    return word & (0xFFFFFFFFu >> (32 - 8 * count));
}

// Where the ggml block starts that holds our block b.
fn block_at(b: u32) -> u32 {
    #if HAS_SUPER_BLOCKS
    return b / 8 * (p.data.columns / (p.cols / 256));
    #else
    return b * (4 * STORED_BITS + SCALE_BYTES);
    #end
}

// `count` bits, from bit `first` on, of each of 4 bytes.
fn fields_at(offset: u32, first: u32, count: u32) -> u32 {
    return (bytes_at(offset, 4) >> first) & (((1u << count) - 1) * 0x01010101);
}

fn stored_codes(b: u32, q: u32) -> u32 {
    let at = block_at(b);
    let j = b % 8;
    let near = q % 4 * 4;
    let far = j / 2 * 32 + 4 * q;
    let pair = j / 4 * 32 + 4 * q;
    #if LAYOUT == NIB_LAYOUT_Q8_0
    return bytes_at(at + 2 + 4 * q, 4) ^ 0x80808080;
    #elif LAYOUT == NIB_LAYOUT_Q5_0 || LAYOUT == NIB_LAYOUT_Q5_1
    // The product takes four neighbouring bits to four bytes.
    return fields_at(at + SCALE_BYTES + 4 + near, q / 4 * 4, 4) |
           (((((bytes_at(at + SCALE_BYTES, 4) >> (4 * q)) & 15) * 0x00204081) & 0x01010101) << 4);
    #elif LAYOUT == NIB_LAYOUT_Q2_K
    return fields_at(at + 16 + pair, j % 4 * 2, 2);
    #elif LAYOUT == NIB_LAYOUT_Q3_K
    return fields_at(at + 32 + pair, j % 4 * 2, 2) | (fields_at(at + 4 * q, j, 1) << 2);
    #elif LAYOUT == NIB_LAYOUT_Q4_K
    return fields_at(at + 16 + far, j % 2 * 4, 4);
    #elif LAYOUT == NIB_LAYOUT_Q5_K
    return fields_at(at + 48 + far, j % 2 * 4, 4) | (fields_at(at + 16 + 4 * q, j, 1) << 4);
    #elif LAYOUT == NIB_LAYOUT_Q6_K
    return fields_at(at + j / 4 * 64 + j % 2 * 32 + 4 * q, j / 2 % 2 * 4, 4) | (fields_at(at + 128 + pair, j % 4 * 2, 2) << 4);
    #elif LAYOUT == NIB_LAYOUT_IQ4_XS
    return fields_at(at + 8 + 16 * j + near, q / 4 * 4, 4);
    #elif LAYOUT == NIB_LAYOUT_NVFP4
    return fields_at(b / 2 * 36 + 4 + b % 2 * 16 + q / 4 * 8 + q % 2 * 4, q / 2 % 2 * 4, 4);
    #else
    return fields_at(at + SCALE_BYTES + near, q / 4 * 4, 4);
    #end
}

// 16 bits of a block's scale and minimum.
fn stored_scale(group: u32, part: u32) -> u32 {
    return bytes_at(block_at(group) + part, 2);
}

fn stored_scale_byte(i: u32) -> u32 {
    return bytes_at(select(block_at(i), i / 4 * 36 + i % 4, HALF_SCALES != 0), 1);
}

#if HAS_CODEBOOK
// The super-blocks' bodies, and then the factors that they started with.
fn codebook_word(i: u32) -> u32 {
    let count = p.cols / 256;
    let size = p.data.columns / count;
    if i < factors_at(p.cols) {
        return bytes_at(i / BODY_WORDS * size + size % 4 + i % BODY_WORDS * 4, 4);
    }
    let first = 2 * (i - factors_at(p.cols));
    return bytes_at(min(first, count - 1) * size, 2) | (bytes_at(min(first + 1, count - 1) * size, 2) << 16);
}
#elif HEADER_WORDS
// Of the twelve bytes that hold them, block j's two numbers of 6 bits.
fn block_steps(stored: vec3u, j: u32) -> vec2u {
    #if LAYOUT == NIB_LAYOUT_Q3_K
    let t = 2 * j + vec2u(0, 1);
    return ((vec2u(stored[j / 2 % 2]) >> (t % 4 * 8 + t / 8 * 4)) & vec2u(15)) |
           (((vec2u(stored.z) >> (t % 4 * 8 + t / 4 * 2)) & vec2u(3)) << vec2u(4));
    #else
    let bytes = (stored >> vec3u(j % 4 * 8)) & vec3u(255);
    return select(vec2u(bytes.z & 15, bytes.z >> 4) | (bytes.xy / 64 * 16), bytes.xy & vec2u(63), j < 4);
    #end
}

fn header_word(i: u32) -> u32 {
    var at = block_at(i / HEADER_WORDS * 8);
    if SCALING == NIB_SCALING_STEPS || i % 4 == 0 {
        #if LAYOUT == NIB_LAYOUT_Q3_K
        return bytes_at(at + 108, 2);
        #else
        return bytes_at(at + i % 2 * 4, 4);
        #end
    }
    at += select(4u, 96u, LAYOUT == NIB_LAYOUT_Q3_K);
    let stored = vec3u(bytes_at(at, 4), bytes_at(at + 4, 4), bytes_at(at + 8, 4));
    var word = 0u;
    #for j 8
        let steps = block_steps(stored, j);
        word |= vec4u(0, steps & vec2u(15), (steps.x >> 4) | (steps.y / 16 * 4))[i % 4] << (4 * j);
    #end
    return word;
}
#elif HAS_HALF_STEPS
// Of Q2_K and Q6_K: four half blocks' bytes of steps, and the i-th 16 bits of the row's factors.
fn steps_word(i: u32) -> u32 {
    return bytes_at(block_at(2 * i) + select(0u, 192u, LAYOUT == NIB_LAYOUT_Q6_K) + i % 4 * 4, 4);
}

fn factor_half(i: u32) -> u32 {
    let b = select(i / 2 * 8, 8 * i, LAYOUT == NIB_LAYOUT_Q6_K);
    if 32 * b >= p.cols {
        return 0;
    }
    return bytes_at(block_at(b) + select(80 + i % 2 * 2, 208u, LAYOUT == NIB_LAYOUT_Q6_K), 2);
}
#end
