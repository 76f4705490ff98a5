// Writing a feed to binding 4, in the format EMIT. Needs feed.glsl, and reduce.glsl for runs of 8.
BUFFER(4, writeonly, uint, feed_words);
BUFFER(4, writeonly, uvec2, feed_pairs);
BUFFER(4, writeonly, vec4, feed_quads);

void emit_halves(uint cols, uint token, uint column, vec4 value, float divisor) {
    feed_pairs.v[2 * half_feed_at(cols, token) + column / 4] = pack_half_feed(value * (1 / divisor));
    if (column == 0)
        feed_quads.v[divisor_at(cols, token)] = vec4(divisor);
}

// Eight neighbouring threads hold a block, four values each from `column` on. Those that are not `live` write nothing.
void emit(bool live, uint blocks, uint token, uint column, vec4 value, vec4 norm_weight) {
    vec4 v = value * norm_weight;
    float largest = EMIT == FEED_I8 ? reduce_over(8, vec4(max_of(abs(v))), true).x : 0;
    vec2 sums = reduce_over(8, vec4(sum_of(v), dot(value, value), 0, 0), false).xy;
    uint block = column / 32, quad = column / 4 % 8;
    if (!live)
        return;
    if (EMIT == FEED_I8) {
        float inverse = largest > 1e-30 ? 127 / largest : 0;
        feed_words.v[4 * feed_at(EMIT, blocks, token, quad / 4, block) + quad % 4] = pack_i8(ivec4(roundEven(v * inverse)));
    } else {
        feed_quads.v[feed_at(EMIT, blocks, token, quad, block)] = v;
    }
    if (quad == 0)
        feed_quads.v[feed_at(EMIT, blocks, token, feed_planes(EMIT), block)] = vec4(largest / 127, sums, 0);
}
