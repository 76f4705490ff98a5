// A feed: activations as the product that takes them wants them, written by whatever computed them.
//
// A token has planes of one uvec4 for each block of 32 values: two planes of int8, or eight of f32. An int16 is two
// int8 digits: two planes of the high ones, and two of the low. A last plane has (the integers' scale, the sum of the
// values, the sum of their squares before the norm's weight, 0). A norm's division commutes with the product, so it is
// left to the reader, who sees every block's squares.
//
// The f16 feed, for cooperative matrices, is a plain row for each token, padded with zeros to a multiple of 128 values
// and followed by the f32 that it was divided by to fit. Four values go in the order 0, 2, 1, 3, in which the weights'
// nibbles come out quickest.
const uint FEED_NONE = 0, FEED_I8 = 5, FEED_F32 = 6, FEED_F16 = 7, FEED_I16 = 8;

// Where a token's row starts, in uvec4.
uint half_feed_at(uint cols, uint token) {
    return token * (div_up(cols, 128) * 16 + 8);
}

uint divisor_at(uint cols, uint token) {
    return half_feed_at(cols, token + 1) - 8;
}

uvec2 pack_half_feed(vec4 v) {
    return pack_f16(v.xzyw);
}

uint feed_planes(uint format) {
    return format == FEED_I8 ? 2 : format == FEED_I16 ? 4 : 8;
}

// In uvec4.
uint feed_at(uint format, uint blocks, uint token, uint plane, uint block) {
    return (token * (feed_planes(format) + 1) + plane) * blocks + block;
}
