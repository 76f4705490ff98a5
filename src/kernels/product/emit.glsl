// Writing the next product's activations in the format EMIT, which has to be NIB_ACT_F32 if the shader SCATTERS the
// columns. It needs activations.glsl, and reduce.glsl for runs of 8.
BUFFER(BINDING_EMITTED, writeonly, uint, emitted_words);
BUFFER(BINDING_EMITTED, writeonly, uvec2, emitted_pairs);
BUFFER(BINDING_EMITTED, writeonly, vec4, emitted_quads);

void emit_halves(uint cols, uint token, uint column, vec4 value, float divisor) {
    emitted_pairs.v[f16_quad_at(cols, token, column)] = pack_f16_operand(value * (1 / divisor));
    if (column == 0)
        emitted_quads.v[divisor_at(cols, token)] = vec4(divisor);
}

#ifdef BINDING_PLACES
BUFFER(BINDING_PLACES, readonly, uvec4, column_places);

// Where four columns go, for a reader that keeps its own in another order.
uvec4 load_places(uint column) {
    return SCATTERS ? column_places.v[column / 4] : uvec4(0);
}
#endif

// Eight neighbouring threads hold a block, four values each from `column` on. Those that are not `live` write nothing.
void emit(bool live, uint blocks, uint token, uint column, vec4 value, vec4 norm_weight, uvec4 places) {
    vec4 v = value * norm_weight;
    float largest = EMIT != NIB_ACT_F32 ? reduce_over(8, vec4(max_of(abs(v))), true).x : 0;
    vec2 sums = reduce_over(8, vec4(sum_of(v), dot(value, value), 0, 0), false).xy;
    uint block = column / 32, quad = column / 4 % 8;
    float top = EMIT == NIB_ACT_I16 ? 127 * 256 : 127;
    if (!live)
        return;
    if (EMIT == NIB_ACT_F16_BLOCKS) {
        uint exponent = max(floatBitsToUint(largest) >> 23, LEAST_BLOCK_EXPONENT), row = block_row_at(blocks, token);
        emitted_pairs.v[2 * (row + piece_at(block, quad / 2)) + quad % 2] = pack_f16_operand(v * (1 / block_unit(exponent)));
        if (quad == 0)
            emitted_words.v[4 * (row + block_headers_at(blocks)) + block] = floatBitsToUint(sums.y) + 128 & ~255u | exponent;
        return;
    }
    if (SCATTERS) {
        UNROLLED(i, 4)
            emitted_words.v[4 * plane_at(EMIT, blocks, token, places[i] / 4 % 8, places[i] / 32) + places[i] % 4] = floatBitsToUint(v[i]);
    } else if (EMIT == NIB_ACT_F32) {
        emitted_quads.v[plane_at(EMIT, blocks, token, quad, block)] = v;
    } else {
        ivec4 integers = ivec4(roundEven(v * (largest > 1e-30 ? top / largest : 0)));
        uint at = 4 * plane_at(EMIT, blocks, token, quad / 4, block) + quad % 4;
        emitted_words.v[at] = pack_i8(EMIT == NIB_ACT_I16 ? integers + 128 >> 8 : integers);
        if (EMIT == NIB_ACT_I16)
            emitted_words.v[at + 8 * blocks] = pack_i8(integers);
    }
    if (quad == 0)
        emitted_quads.v[plane_at(EMIT, blocks, token, value_planes(EMIT), block)] = vec4(largest / top, sums, 0);
}
