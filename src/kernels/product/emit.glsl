// Writing a feed to binding 4, in the format EMIT, which is FEED_F32 if it SCATTERS the columns. Needs feed.glsl, and
// reduce.glsl for runs of 8.
BUFFER(4, writeonly, uint, feed_words);
BUFFER(4, writeonly, uvec2, feed_pairs);
BUFFER(4, writeonly, vec4, feed_quads);
BUFFER(7, readonly, uvec4, column_places);

void emit_halves(uint cols, uint token, uint column, vec4 value, float divisor) {
    feed_pairs.v[2 * half_feed_at(cols, token) + column / 4] = pack_half_feed(value * (1 / divisor));
    if (column == 0)
        feed_quads.v[divisor_at(cols, token)] = vec4(divisor);
}

// Where four columns go, for a reader that keeps its own in another order.
uvec4 load_places(uint column) {
    return SCATTERS ? column_places.v[column / 4] : uvec4(0);
}

// Eight neighbouring threads hold a block, four values each from `column` on. Those that are not `live` write nothing.
void emit(bool live, uint blocks, uint token, uint column, vec4 value, vec4 norm_weight, uvec4 places) {
    vec4 v = value * norm_weight;
    float largest = EMIT != FEED_F32 ? reduce_over(8, vec4(max_of(abs(v))), true).x : 0;
    vec2 sums = reduce_over(8, vec4(sum_of(v), dot(value, value), 0, 0), false).xy;
    uint block = column / 32, quad = column / 4 % 8;
    float top = EMIT == FEED_I16 ? 127 * 256 : 127;
    if (!live)
        return;
    if (SCATTERS) {
        UNROLLED(i, 4)
            feed_words.v[4 * feed_at(EMIT, blocks, token, places[i] / 4 % 8, places[i] / 32) + places[i] % 4] = floatBitsToUint(v[i]);
    } else if (EMIT == FEED_F32) {
        feed_quads.v[feed_at(EMIT, blocks, token, quad, block)] = v;
    } else {
        ivec4 integers = ivec4(roundEven(v * (largest > 1e-30 ? top / largest : 0)));
        uint at = 4 * feed_at(EMIT, blocks, token, quad / 4, block) + quad % 4;
        feed_words.v[at] = pack_i8(EMIT == FEED_I16 ? integers + 128 >> 8 : integers);
        if (EMIT == FEED_I16)
            feed_words.v[at + 8 * blocks] = pack_i8(integers);
    }
    if (quad == 0)
        feed_quads.v[feed_at(EMIT, blocks, token, feed_planes(EMIT), block)] = vec4(largest / top, sums, 0);
}
