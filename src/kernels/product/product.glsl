// What the shaders that multiply by a weight share: how they read it and the activations, and finish their sums.

#include "kernels/product/weights.glsl"
#include "kernels/product/inputs.glsl"
#include "kernels/product/routes.glsl"
#include "kernels/product/outputs.glsl"

// A row past the end reads as the last one, and its sums are dropped.
uint row_at(uint row) {
    return p.weight_skip / 16 + ((IS_ROUTED ? (expert - p.first_expert) * p.rows : 0) + (WHOLE_TILES ? row : min(row, p.rows - 1))) * ROW_QUADS;
}

// `x_sums` are those of a block of activations, and of its first half.
float add_offsets(vec4 scales, vec2 x_sums, float sum) {
    if (SCALING == NIB_SCALING_HALF_MINIMA)
        sum += (scales.z - scales.w) * x_sums.y;
    return HAS_OFFSET ? sum + scales.w * x_sums.x : sum;
}

#ifdef INTEGER_DOT
const bool USES_BYTES = HAS_BYTES && INPUT_HAS_BYTES;

// Adds a block of weights times one of activations to `dots`: for each half if they have scales of their own, else to y.
ivec2 block_dots(uvec4 first, uvec4 second, ByteBlock x, ivec2 dots) {
    int low = dot_bytes(first, x.first, HALF_SCALES ? dots.x : dots.y);
    return ivec2(low, dot_bytes(second, x.second, HALF_SCALES ? dots.y : low));
}

float add_dots(ivec2 dots, vec4 scales, float x_scale, float sum) {
    float codes = scales.y * dots.y;
    if (HALF_SCALES)
        codes += scales.x * dots.x;
    return sum + codes * (x_scale * BYTE_UNIT);
}
#else
const bool USES_BYTES = false;
#endif
