// What the shaders that multiply by a weight share: how they read it and the activations, and finish their sums.
#include "kernels/product/weights.wgsl"
#include "kernels/product/inputs.wgsl"
#include "kernels/product/routes.wgsl"
#include "kernels/product/outputs.wgsl"

// A row past the end reads as the last one, and its sums are dropped.
fn row_start(row: u32) -> u32 {
    return p.weight_skip / 16 + (IS_ROUTED * (expert - p.first_expert) * p.rows + select(min(row, p.rows - 1), row, WHOLE_TILES != 0)) * ROW_QUADS;
}

// `x_sums` are those of a block of activations, and of its first half.
fn add_offsets(scales: vec4f, x_sums: vec2f, sum: f32) -> f32 {
    #if SCALING == NIB_SCALING_HALF_MINIMA
    return sum + (scales.z - scales.w) * x_sums.y + scales.w * x_sums.x;
    #elif HAS_OFFSET
    return sum + scales.w * x_sums.x;
    #else
    return sum;
    #end
}

#if USES_DOTS
// Adds a block of weights times one of activations to `dots`: for each half if they have scales of their own, else to y.
fn block_dots(codes: ByteBlock, digits: ByteBlock, dots: vec2i) -> vec2i {
    let low = dot_bytes(codes.first, digits.first, select(dots.y, dots.x, HALF_SCALES != 0));
    return vec2i(low, dot_bytes(codes.second, digits.second, select(low, dots.y, HALF_SCALES != 0)));
}

fn add_dots(dots: vec2i, scales: vec4f, x_scale: f32, sum: f32) -> f32 {
    var codes = scales.y * f32(dots.y);
    #if HALF_SCALES
    codes += scales.x * f32(dots.x);
    #end
    return sum + codes * (x_scale * BYTE_UNIT);
}
#end
