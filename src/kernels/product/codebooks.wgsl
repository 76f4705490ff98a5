// Decoding ggml's IQ1, IQ2 and IQ3 types, for weights.wgsl. codebooks.glsl says where each keeps what.
#let IS_IQ3 = CODES == NIB_CODES_IQ3_S || CODES == NIB_CODES_IQ3_XXS, IS_IQ1 = CODES == NIB_CODES_IQ1_S || CODES == NIB_CODES_IQ1_M
#if IS_IQ3
#read BINDING_CODEBOOK codebook: array<u32>
#else
#read BINDING_CODEBOOK codebook: array<vec2u>
#end

// Leaves the words with the block's fields in `codes` and `bits`, and the one with its factor in `scales`.
fn load_fields(row_at: u32, index: u32) -> Block {
    let at = index / 8 * BODY_WORDS;
    let j = index % 8;
    var b = Block(vec4u(), vec4u(), vec2u(), vec2u(), 0, row_at, index);
    #if IS_IQ1 || CODES == NIB_CODES_IQ2_S
    let first = vec2u(weight_word(row_at, at + j), weight_word(row_at, at + 8 + j / (1 + IS_IQ1)));
    #else
    let first = weight_pair(row_at, at + 2 * j);
    #end
    let own = select(j / 4, j, IS_IQ3 != 0);
    #if CODES == NIB_CODES_IQ3_S || CODES == NIB_CODES_IQ2_S
    b.codes = vec4u(first, weight_word(row_at, at + 16 + j / 4), weight_word(row_at, at + 18 + own));
    #elif CODES == NIB_CODES_IQ3_XXS || CODES == NIB_CODES_IQ2_XS
    b.codes = vec4u(first, weight_word(row_at, at + 16 + own), 0);
    #elif CODES == NIB_CODES_IQ1_M
    b.codes = vec4u(first, weight_pair(row_at, at + 12));
    #else
    b.codes = vec4u(first, 0, 0);
    #end
    #if CODES == NIB_CODES_IQ3_S
    b.bits = weight_word(row_at, at + 26);
    #end
    #if CODES != NIB_CODES_IQ1_M
    b.scales.x = weight_word(row_at, factors_at(COLS) + index / 16);
    #end
    return b;
}

fn with_parity(signs: u32) -> u32 {
    return signs | (countOneBits(signs) << 7);
}

// Negates the bytes that the low eight bits name. None is 0, so nothing carries from one to the next.
fn give_signs(bytes: vec2u, signs: u32) -> vec2u {
    let ones = ((vec2u(signs, signs >> 4) & vec2u(15)) * 0x00204081) & vec2u(0x01010101);
    return (bytes ^ (ones * 255)) + ones;
}

// Weights 8r to 8r+7 of a block, as int8.
fn open_run(b: Block, r: u32) -> vec2u {
    let low = (b.codes.x >> (8 * r)) & 255;
    let pair = b.codes[r / 2] >> (r % 2 * 16);
    let own_byte = b.codes.z >> (b.index % 4 * 8);
    #if IS_IQ1
    let own_half = b.codes.y >> (b.index % 2 * 16);
    let high = own_half >> (select(4u, 3u, CODES == NIB_CODES_IQ1_S) * r);
    let is_down = select(high >> 3, own_half >> 15, CODES == NIB_CODES_IQ1_S) & 1;
    // The codebook has 8 * weight + 8. Biased by 128, the sum with the shift cannot borrow.
    return (codebook[low | ((high & 7) << 8)] + (0x79797979 - is_down * 0x02020202)) ^ vec2u(0x80808080);
    #elif CODES == NIB_CODES_IQ3_S
    let indices = (vec2u(pair, pair >> 8) & vec2u(255)) | (vec2u(own_byte << (8 - 2 * r), own_byte << (7 - 2 * r)) & vec2u(256));
    return give_signs(vec2u(codebook[indices.x], codebook[indices.y]), b.codes.w >> (8 * r));
    #elif CODES == NIB_CODES_IQ3_XXS
    return give_signs(vec2u(codebook[pair & 255], codebook[(pair >> 8) & 255]), with_parity((b.codes.z >> (7 * r)) & 127));
    #elif CODES == NIB_CODES_IQ2_S
    return give_signs(codebook[low | ((own_byte << (8 - 2 * r)) & 0x300)], b.codes.y >> (8 * r));
    #elif CODES == NIB_CODES_IQ2_XS
    return give_signs(codebook[pair & 511], with_parity((pair >> 9) & 127));
    #else
    return give_signs(codebook[low], with_parity((b.codes.y >> (7 * r)) & 127));
    #end
}

// Of the block's two halves.
fn open_scales(b: Block) -> vec2f {
    let j = b.index % 8;
    var factor = b.scales.x >> (b.index / 8 % 2 * 16);
    #if CODES == NIB_CODES_IQ3_S
    let steps = vec2u((b.bits >> (4 * j)) & 15);
    #elif CODES == NIB_CODES_IQ2_S || CODES == NIB_CODES_IQ2_XS
    let steps = (vec2u(select(b.codes.z, b.codes.w, CODES == NIB_CODES_IQ2_S) >> (j % 4 * 8)) >> vec2u(0, 4)) & vec2u(15);
    #elif CODES == NIB_CODES_IQ1_S
    let steps = vec2u((b.codes.y >> (j % 2 * 16 + 12)) & 7);
    #elif CODES == NIB_CODES_IQ1_M
    let steps = (vec2u(select(b.codes.w, b.codes.z, j < 4) >> (j / 2 % 2 * 16 + j % 2 * 6)) >> vec2u(0, 3)) & vec2u(7);
    factor = ((b.codes.z >> 12) & 0xF) | ((b.codes.z >> 24) & 0xF0) | ((b.codes.w >> 4) & 0xF00) | ((b.codes.w >> 16) & 0xF000);
    #else
    let steps = vec2u(b.codes[1 + IS_IQ3] >> 28);
    #end
    #let DIVISOR = CODES == NIB_CODES_IQ3_S ? 1 : CODES == NIB_CODES_IQ3_XXS ? 4 : 8
    return unpack_f16_pair(factor).x / f32(DIVISOR) * vec2f(2 * steps + 1);
}

fn open_fields(b: Block) -> Block {
    return Block(vec4u(open_run(b, 0), open_run(b, 1)), vec4u(open_run(b, 2), open_run(b, 3)), b.pairs,
                 bitcast<vec2u>(open_scales(b)), b.bits, b.row_at, b.index);
}
