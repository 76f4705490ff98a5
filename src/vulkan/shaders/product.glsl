// What the shaders that multiply by a weight share: parameters, and the ways to read and finish.
PARAMS(uint rows; uint blocks; uint tokens; uint weight_skip; uint x_skip; uint y_skip; uint y_stride; uint first_row;
       float alpha; float epsilon; uint kv_heads; uint zero;);

layout(constant_id = 11) const bool WHOLE_TILES = false; // of rows

#include "weights.glsl"
#include "inputs.glsl"
#include "outputs.glsl"

// A row past the end reads as the last one, and its sums are dropped.
uint row_at(uint row) {
    return p.weight_skip / 16 + (WHOLE_TILES ? row : min(row, p.rows - 1)) * ROW_QUADS;
}

#ifdef INTEGER_DOT
const bool USES_BYTES = HAS_BYTES && INPUT_HAS_BYTES;

// A block of weights, as `first` and `second` with block_scales, times one of activations with input_scales.
float block_product(uvec4 first, uvec4 second, vec3 scales, uvec4 x_first, uvec4 x_second, vec2 x_scales, float sum) {
    int low = dot_bytes(first, x_first, 0), high = dot_bytes(second, x_second, LAYOUT == Q6_K ? 0 : low);
    float codes = scales.y * BYTE_UNIT * high;
    if (LAYOUT == Q6_K)
        codes += scales.x * BYTE_UNIT * low;
    sum += codes * x_scales.x;
    return HAS_OFFSET ? sum + scales.z * x_scales.y : sum;
}
#else
const bool USES_BYTES = false;
#endif
