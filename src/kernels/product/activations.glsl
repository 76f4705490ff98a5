// The engine's formats for activations. Whatever computes them writes them as the next product will read them.
//
// NIB_ACT_I8, I16 and F32 keep each token as planes, and a plane has one uvec4 for each block of 32 values. The values
// take two planes of int8, or eight of f32. An int16 is split into two int8 digits: two planes hold the high digits,
// and two more the low ones. The last plane has a header for each block:
//
//   x  the scale of the integers
//   y  the sum of the values
//   z  the sum of their squares, before they were multiplied by the norm's weights
//
// A norm divides by a root mean square, which no one writer knows. Since that division commutes with the product, the
// reader does it, from the headers' squares. Until then the norm is pending.
//
// NIB_ACT_F16, for cooperative matrices, is a row for each token. It is padded with zeros, and followed by the f32
// that it was divided by to fit f16's range. Each four values go in the order 0, 2, 1, 3, because the weights' nibbles
// are quickest to decode in that order. Four blocks take turns, a piece of 8 values at a time, which is how the lanes of
// matmul_fragments.comp load them.
//
// NIB_ACT_F16_BLOCKS has the same order, and is for writers that do not see a whole row. Each block is scaled by a power
// of two that puts its largest value just under 2^15, and the reader brings them all to the row's largest. The padding
// is not written. Then come the headers, a word for each block: the f32 sum of its squares, as in z above, with the
// exponent of its largest value in place of the lowest byte.

// Where a token's row of NIB_ACT_F16 starts, in uvec4.
uint f16_row_at(uint cols, uint token) {
    return token * (div_up(cols, NIB_F16_ROW_MULTIPLE) * (NIB_F16_ROW_MULTIPLE / 8) + NIB_F16_TAIL_BYTES / 16);
}

// Where values 8w to 8w+7 of a block are in such a row, in uvec4.
uint piece_at(uint block, uint w) {
    return block / 4 * 16 + 4 * w + block % 4;
}

// Where a token's four values from `column` on are, in uvec2.
uint f16_quad_at(uint cols, uint token, uint column) {
    return 2 * (f16_row_at(cols, token) + piece_at(column / 32, column / 8 % 4)) + column / 4 % 2;
}

uint divisor_at(uint cols, uint token) {
    return f16_row_at(cols, token + 1) - NIB_F16_TAIL_BYTES / 16;
}

// In a row of NIB_ACT_F16_BLOCKS, in uvec4.
uint block_headers_at(uint blocks) {
    return 16 * div_up(blocks, 4);
}

// Rows are an odd number of 64 bytes apart, so that neighbouring tokens meet different banks of the cache.
uint block_row_at(uint blocks, uint token) {
    return token * (block_headers_at(blocks) + (4 * div_up(blocks, 16) | 4));
}

// What a stored 1 stands for, given an f32's exponent field that is at least this one.
const uint LEAST_BLOCK_EXPONENT = 15;

float block_unit(uint exponent) {
    return uintBitsToFloat(exponent - 14 << 23);
}

uvec2 pack_f16_operand(vec4 v) {
    return pack_f16(v.xzyw);
}

uint value_planes(uint format) {
    return format == NIB_ACT_I8 ? 2 : format == NIB_ACT_I16 ? 4 : 8;
}

// Where a block's entry in one of a token's planes is, in uvec4.
uint plane_at(uint format, uint blocks, uint token, uint plane, uint block) {
    return (token * (value_planes(format) + 1) + plane) * blocks + block;
}
