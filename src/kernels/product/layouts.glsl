// The layout of a prepared weight, shared by the shader that writes it and those that read it. base/layouts.h has the
// meanings of CODES and SCALING.
//
// A row is padded to whole blocks of 32 weights and stored as planes, most with one entry a block, so that neighbouring
// threads load neighbouring bytes. Rows are padded to 16 bytes. A row has those of these that it needs, in this order:
//
//   Floats   Four planes of 8 values, or for F32 eight of 4.
//   Bytes    Two planes of 16 int8.
//   Nibbles  A uvec4. Word w holds weights 8w to 8w+7: byte j has 8w+j in its low nibble and 8w+4+j in its high one.
//   Indices  Into IQ4's table, renumbered as in iq4_table.glsl: a uvec4 whose word i has bit i of each, placed as in Bits.
//   Header   For 8 blocks. MINIMA: a uvec4 with (d, dmin), the low nibbles of the 8 steps, those of the 8 minima, and a
//            nibble a block with the step's top two bits below the minimum's. HALF_STEPS: the same, with the second
//            half's step as the minimum, and no dmin. STEPS: IQ4_XS's own 8 bytes.
//   Pairs    A uvec2. Bits 2q and 2q+1 of word h's byte j belong to weight 16h+4q+j.
//   Bits     A uint. Bit q of byte j belongs to weight 4q+j.
//   Scales   For each group its scale, or scale and zero, in the source's own type. HALF_BYTES: two int8 a block.
//            HALF_MINIMA: two bytes a block, each a step below a minimum.
//   Factors  For 8 blocks an f16 d, or for HALF_MINIMA (d, dmin). Integer zeros are here too, an int8 for each group.
//
// A code is in two's complement, with its lowest bits in Nibbles, the next in Pairs and the last in Bits. Masks and
// shifts then give four int8 for a packed dot product.
const uint TABLE = 9, F32 = 10, F16 = 11, BF16 = 12;
const uint PLAIN = 1, INTEGER_ZERO = 2, MIDDLE = 3, MINIMUM = 4, FLOAT_ZERO = 5;
const uint STEPS = 6, MINIMA = 7, HALF_STEPS = 8, HALF_BYTES = 9, HALF_MINIMA = 10;
const uint SCALE_F32 = 0, SCALE_F16 = 1, SCALE_BF16 = 2;

layout(constant_id = 2) const uint FORM = 20;
layout(constant_id = 3) const uint GROUP_SIZE = 32;
layout(constant_id = 4) const uint SCALE_TYPE = SCALE_F16;

const uint CODES = FORM % 16, SCALING = FORM / 16;
const bool IS_FLOAT = CODES >= F32;
const uint PLANES = CODES == F32 ? 8 : IS_FLOAT ? 4 : CODES == 8 ? 2 : CODES >= 4 ? 1 : 0;
const uint NIBBLE_BITS = CODES < 8 ? CODES & 4 : 0, PAIR_BITS = CODES < 8 ? CODES & 2 : 0, ODD_BITS = CODES < 8 ? CODES & 1 : 0;
const uint HEADER_WORDS = SCALING == MINIMA || SCALING == HALF_STEPS ? 4 : SCALING == STEPS ? 2 : 0;
const bool SCALES_PAIRED = SCALING >= MIDDLE && SCALING <= FLOAT_ZERO, HALF_SCALES = SCALING >= HALF_STEPS;
const uint SCALE_BYTES = (SCALE_TYPE == SCALE_F32 ? 4 : 2) * (SCALES_PAIRED ? 2 : 1);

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
    return scales_at(cols) + div_up(div_up(cols, GROUP_SIZE) * SCALE_BYTES, 4);
}
