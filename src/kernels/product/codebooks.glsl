// Decoding ggml's IQ1, IQ2 and IQ3 types, for weights.glsl. Each 8 weights, or 4 in IQ3, are an entry of a codebook,
// which is bound as bytes. A scale is the super-block's factor times (2 * step + 1). The body of a super-block has:
//
//   IQ3_S    64 low bytes of indices, their 64 high bits, 256 signs, a step of 4 bits for each block
//   IQ3_XXS  64 indices; then for each block a word with four times 7 signs, and a step
//   IQ2_S    32 low bytes of indices, 256 signs, 2 high bits for each index, a step for each half block
//   IQ2_XS   32 times an index of 9 bits and 7 signs; a step for each half block
//   IQ2_XXS  for each block four indices, and a word as in IQ3_XXS
//   IQ1_S    32 low bytes of indices; for each block four times 3 high bits, a step of 3 bits and the sign of a shift
//   IQ1_M    32 low bytes; for each index 3 high bits and such a sign; four times 4 steps and a quarter of the factor
//
// Where there are 7 signs, an eighth makes the count of negative weights even. IQ1's shift adds an eighth to its weights.
BUFFER(BINDING_CODEBOOK, readonly, uint, codebook_quads);
BUFFER(BINDING_CODEBOOK, readonly, uvec2, codebook_runs);

const bool IS_IQ3 = CODES == NIB_CODES_IQ3_S || CODES == NIB_CODES_IQ3_XXS, IS_IQ1 = CODES == NIB_CODES_IQ1_S || CODES == NIB_CODES_IQ1_M;

// Leaves the words with the block's fields in `codes` and `bits`, and the one with its factor in `scales`.
void load_fields(inout Block b) {
    uint at = 4 * b.row_at + b.index / 8 * BODY_WORDS, j = b.index % 8;
    if (IS_IQ1 || CODES == NIB_CODES_IQ2_S)
        b.codes.xy = uvec2(weight_words.v[at + j], weight_words.v[at + 8 + (IS_IQ1 ? j / 2 : j)]);
    else if (CODES == NIB_CODES_IQ3_S)
        b.codes.xy = uvec2(weight_words.v[at + 2 * j], weight_words.v[at + 2 * j + 1]);
    else
        b.codes.xy = weight_pairs.v[at / 2 + j];
    if (CODES == NIB_CODES_IQ3_S || CODES == NIB_CODES_IQ2_S)
        b.codes.zw = uvec2(weight_words.v[at + 16 + j / 4], weight_words.v[at + 18 + (IS_IQ3 ? j : j / 4)]);
    if (CODES == NIB_CODES_IQ3_XXS || CODES == NIB_CODES_IQ2_XS)
        b.codes.z = weight_words.v[at + 16 + (IS_IQ3 ? j : j / 4)];
    if (CODES == NIB_CODES_IQ3_S)
        b.bits = weight_words.v[at + 26];
    if (CODES == NIB_CODES_IQ1_M)
        b.codes.zw = weight_pairs.v[at / 2 + 6];
    else
        b.scales.x = weight_words.v[4 * b.row_at + factors_at(COLS) + b.index / 16];
}

uint with_parity(uint signs) {
    return signs | uint(bitCount(signs)) << 7;
}

// Negates the bytes that the low four bits name. None is 0, so nothing carries from one to the next.
uint give_signs(uint bytes, uint signs) {
    uint ones = (signs & 15) * 0x00204081 & 0x01010101;
    return (bytes ^ ones * 255) + ones;
}

// Weights 8r to 8r+7 of a block, as int8.
uvec2 open_run(Block b, uint r) {
    uint j = b.index % 8, low = b.codes.x >> 8 * r & 255, own_byte = b.codes.z >> j % 4 * 8, own_half = b.codes.y >> j % 2 * 16;
    if (IS_IQ1) {
        uint high = own_half >> (CODES == NIB_CODES_IQ1_S ? 3 : 4) * r, is_down = CODES == NIB_CODES_IQ1_S ? own_half >> 15 & 1 : high >> 3 & 1;
        // The codebook has 8 * weight + 8. Biased by 128, the sum with the shift cannot borrow.
        return (codebook_runs.v[low | (high & 7) << 8] + (0x79797979 - is_down * 0x02020202)) ^ 0x80808080u;
    }
    uint pair = b.codes[r / 2] >> r % 2 * 16, signs;
    uvec2 sizes;
    if (IS_IQ3) {
        uvec2 indices = uvec2(pair, pair >> 8) & 255;
        if (CODES == NIB_CODES_IQ3_S)
            indices |= uvec2(own_byte << 8 - 2 * r, own_byte << 7 - 2 * r) & 256;
        sizes = uvec2(codebook_quads.v[indices.x], codebook_quads.v[indices.y]);
        signs = CODES == NIB_CODES_IQ3_S ? b.codes.w >> 8 * r : with_parity(b.codes.z >> 7 * r & 127);
    } else {
        sizes = codebook_runs.v[CODES == NIB_CODES_IQ2_XS ? pair & 511 : CODES == NIB_CODES_IQ2_S ? low | own_byte << 8 - 2 * r & 0x300 : low];
        signs = CODES == NIB_CODES_IQ2_S ? b.codes.y >> 8 * r : with_parity((CODES == NIB_CODES_IQ2_XS ? pair >> 9 : b.codes.y >> 7 * r) & 127);
    }
    return uvec2(give_signs(sizes.x, signs), give_signs(sizes.y, signs >> 4));
}

// Of the block's two halves.
vec2 open_scales(Block b) {
    uint j = b.index % 8, factor = b.scales.x >> b.index / 8 % 2 * 16;
    uvec2 steps = uvec2(b.codes[IS_IQ3 ? 2 : 1] >> 28);
    if (CODES == NIB_CODES_IQ3_S)
        steps = uvec2(b.bits >> 4 * j & 15);
    if (CODES == NIB_CODES_IQ2_S || CODES == NIB_CODES_IQ2_XS)
        steps = uvec2(b.codes[CODES == NIB_CODES_IQ2_S ? 3 : 2] >> j % 4 * 8) >> uvec2(0, 4) & 15;
    if (CODES == NIB_CODES_IQ1_S)
        steps = uvec2(b.codes.y >> j % 2 * 16 + 12 & 7);
    if (CODES == NIB_CODES_IQ1_M) {
        steps = uvec2((j < 4 ? b.codes.z : b.codes.w) >> j / 2 % 2 * 16 + j % 2 * 6) >> uvec2(0, 3) & 7;
        factor = b.codes.z >> 12 & 0xF | b.codes.z >> 24 & 0xF0 | b.codes.w >> 4 & 0xF00 | b.codes.w >> 16 & 0xF000;
    }
    return unpack_f16_pair(factor).x * (CODES == NIB_CODES_IQ3_S ? 1 : CODES == NIB_CODES_IQ3_XXS ? 0.25 : 0.125) * vec2(2 * steps + 1);
}

Block open_fields(Block b) {
    return Block(uvec4(open_run(b, 0), open_run(b, 1)), uvec4(open_run(b, 2), open_run(b, 3)), b.pairs,
                 floatBitsToUint(open_scales(b)), b.bits, b.row_at, b.index);
}
