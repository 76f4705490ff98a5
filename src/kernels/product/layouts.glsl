// The layout of a prepared weight, shared by the shader that writes it and those that read it. base/layouts.h has the
// meanings of CODES and SCALING.
//
// A row is padded to whole blocks of 32 weights and stored as planes, most with one entry a block, so that neighbouring
// threads load neighbouring bytes. Rows are padded to 16 bytes. A row has those of these that it needs, in this order:
//
//   Floats   Four planes of 8 values, or for F32 eight of 4.
//   Bytes    Two planes of 16 int8, or of 16 FP8.
//   Nibbles  A uvec4. Word w holds weights 8w to 8w+7: byte j has 8w+j in its low nibble and 8w+4+j in its high one.
//   Indices  FP4, or IQ4's as renumbered in nibble_tables.glsl: a uvec4 whose word i has bit i of each, placed as in Bits.
//   Bodies   For 8 blocks of a type with a codebook, ggml's own bytes but for the factor. codebooks.glsl has them.
//   Header   For 8 blocks. MINIMA: a uvec4 with (d, dmin), the low nibbles of the 8 steps, those of the 8 minima, and a
//            nibble a block with the step's top two bits below the minimum's. HALF_STEPS: the same, with the second
//            half's step as the minimum, and no dmin. STEPS: IQ4_XS's own 8 bytes.
//   Pairs    A uvec2. Bits 2q and 2q+1 of word h's byte j belong to weight 16h+4q+j.
//   Bits     A uint. Bit q of byte j belongs to weight 4q+j.
//   Scales   For each group its scale, or scale and zero, in the source's own type. HALF_BYTES: two int8 a block.
//            HALF_MINIMA: two bytes a block, each a step below a minimum. POWER: a byte a block. HALF_FP8: two.
//   Factors  For 8 blocks an f16 d, or for HALF_MINIMA (d, dmin). Integer zeros are here too, an int8 for each group.
//            HALF_FP8: one f32 for the row.
//
// A code is in two's complement, with its lowest bits in Nibbles, the next in Pairs and the last in Bits. Masks and
// shifts then give four int8 for a packed dot product.
const bool IS_FLOAT = CODES == NIB_CODES_F32 || CODES == NIB_CODES_F16 || CODES == NIB_CODES_BF16;
const uint INTEGER_BITS = CODES == NIB_CODES_INTEGER ? STORED_BITS : 0;
const uint PLANES = STORED_BITS / 4; // with a uvec4 for each block
const uint NIBBLE_BITS = INTEGER_BITS & 4, PAIR_BITS = INTEGER_BITS & 2, ODD_BITS = INTEGER_BITS & 1;
const uint HEADER_WORDS = SCALING == NIB_SCALING_MINIMA || SCALING == NIB_SCALING_HALF_STEPS ? 4 : SCALING == NIB_SCALING_STEPS ? 2 : 0;
const bool SCALES_PAIRED = SCALING == NIB_SCALING_MIDDLE || SCALING == NIB_SCALING_MINIMUM || SCALING == NIB_SCALING_FLOAT_ZERO;
const bool HAS_HALF_STEPS = SCALING == NIB_SCALING_HALF_STEPS || SCALING == NIB_SCALING_HALF_BYTES || SCALING == NIB_SCALING_HALF_MINIMA;
const bool HAS_SUPER_BLOCKS = HAS_HALF_STEPS || SCALING == NIB_SCALING_STEPS || SCALING == NIB_SCALING_MINIMA;
const bool HAS_BYTE_SCALES = SCALING == NIB_SCALING_POWER || SCALING == NIB_SCALING_HALF_FP8;
const bool HAS_INDICES = CODES == NIB_CODES_TABLE || CODES == NIB_CODES_FP4, HAS_CODEBOOK = SCALING == NIB_SCALING_CODEBOOK;
// Each half of a block has a scale of its own.
const bool HALF_SCALES = HAS_HALF_STEPS || SCALING == NIB_SCALING_HALF_FP8 || CODES == NIB_CODES_IQ2_S || CODES == NIB_CODES_IQ2_XS || CODES == NIB_CODES_IQ1_M;
const uint SCALE_BYTES = SCALING == NIB_SCALING_POWER ? 1 : (SCALE_TYPE == NIB_TYPE_F32 ? 4 : 2) * (SCALES_PAIRED ? 2 : 1);
const uint BODY_WORDS = CODES == NIB_CODES_IQ3_S ? 27 : CODES == NIB_CODES_IQ3_XXS ? 24 : CODES == NIB_CODES_IQ2_S ? 20 : CODES == NIB_CODES_IQ2_XS ? 18
                      : CODES == NIB_CODES_IQ2_XXS ? 16 : CODES == NIB_CODES_IQ1_S ? 12 : 14;

// Where each part starts, in words.
uint header_at(uint cols) {
    return 4 * PLANES * div_up(cols, 32);
}

uint pairs_at(uint cols) {
    return header_at(cols) + HEADER_WORDS * (cols / 256);
}

uint bits_at(uint cols) {
    return pairs_at(cols) + PAIR_BITS * div_up(cols, 32);
}

uint scales_at(uint cols) {
    return bits_at(cols) + ODD_BITS * div_up(cols, 32);
}

uint factors_at(uint cols) {
    return HAS_CODEBOOK ? cols / 256 * BODY_WORDS : scales_at(cols) + div_up(div_up(cols, GROUP_SIZE) * SCALE_BYTES, 4);
}
