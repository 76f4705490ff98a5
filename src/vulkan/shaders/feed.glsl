// A feed: activations as the product that takes them wants them, written by whatever computed them.
//
// A token has planes of one uvec4 for each block of 32 values: two planes of int8, or eight of f32. A last plane has
// (the int8 scale, the sum of the values, the sum of their squares before the norm's weight, 0). A norm's division
// commutes with the product, so it is left to the reader, who sees every block's squares.
const uint FEED_NONE = 0, FEED_I8 = 5, FEED_F32 = 6;

uint feed_planes(uint format) {
    return format == FEED_I8 ? 2 : 8;
}

// In uvec4.
uint feed_at(uint format, uint blocks, uint token, uint plane, uint block) {
    return (token * (feed_planes(format) + 1) + plane) * blocks + block;
}
