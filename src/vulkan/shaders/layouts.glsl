// The layout of a prepared weight, shared by the shader that writes it and those that read it.
//
// A row is padded to whole blocks of 32 weights and stored as planes, each with one entry a block, so that neighbouring
// threads load neighbouring bytes. Rows are padded to 16 bytes.
//
//   4-bit codes  A uvec4. Word w holds weights 8w to 8w+7: byte j has 8w+j in its low nibble and 8w+4+j in its high
//                one, as code - 8 in two's complement. One mask then gives four int8 for a packed dot product.
//   Q4_0, Q4_1, ExecuTorch, W4A16
//                Codes; then for each group its scale, or scale and offset, in the source's own type.
//   Q4_K         Codes; then a uvec4 for 8 blocks: (d, dmin), the low nibbles of the 8 steps, those of the 8 minima,
//                and a nibble a block with the step's top two bits below the minimum's.
//   Q6_K         Low nibbles, placed as codes; a uvec2 of top bit pairs of code - 32, where bits 2q and 2q+1 of word
//                h's byte j belong to weight 16h+4q+j; two int8 steps a block; an f16 d for 8 blocks.
//   Q8_0         Two planes of 16 int8; an f16 scale a block.
//   Floats       Four planes of 8 values, or for F32 eight of 4.
const uint F32 = 1, F16 = 2, BF16 = 3, Q4_0 = 4, Q4_1 = 5, Q8_0 = 6, Q4_K = 7, Q6_K = 8, EXECUTORCH = 9, W4A16 = 10;
const uint SCALE_F32 = 0, SCALE_F16 = 1, SCALE_BF16 = 2;

layout(constant_id = 2) const uint LAYOUT = Q4_0;
layout(constant_id = 3) const uint GROUP_SIZE = 32;
layout(constant_id = 4) const uint SCALE_TYPE = SCALE_F16;

const bool IS_FLOAT = LAYOUT <= BF16;
const uint PLANES = LAYOUT == F32 ? 8 : IS_FLOAT ? 4 : LAYOUT == Q8_0 ? 2 : 1;
const bool SCALES_PAIRED = LAYOUT == Q4_1 || LAYOUT == EXECUTORCH;
const uint SCALE_BYTES = (SCALE_TYPE == SCALE_F32 ? 4 : 2) * (SCALES_PAIRED ? 2 : 1);
