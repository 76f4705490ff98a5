// convolve: the convolution over time of LFM's mixer, with its two gates; or Gated DeltaNet's, with what follows it.
// Layout  The source is f32 [row][SOURCE_STRIDE]; shaders.h for the state. The result is the next product's activations,
//         or f32 [row][CHANNELS].
// Work    A thread takes four channels of one row. Rows are padded to whole runs of threads that sum together.
// Sync    Sums over a head, or over a block of activations.
// Bound   Latency for few rows, memory for many.
#version 460
#include "gpu/common.glsl"
#include "kernels/product/activations.glsl"
#include "ops/recurrent/taps.glsl"

const uint LONGEST_RUN = IS_GATED ? 8 : KEY_SIZE / 4, ROW_THREADS = (CHANNEL_QUADS + LONGEST_RUN - 1) / LONGEST_RUN * LONGEST_RUN;
#include "gpu/reduce.glsl"
#include "kernels/product/emit.glsl"

BUFFER(BINDING_RESULT, writeonly, vec4, result);

vec4 convolve_row(uint row, uint quad) {
    nib_step_row own = rows.v[row];
    uint earlier = 0;
    UNROLLED(back, TAPS - 1)
        earlier += back < row && rows.v[row - min(back + 1, row)].sequence == own.sequence ? 1 : 0;
    bool is_last = row + 1 == p.row_count || rows.v[min(row + 1, p.row_count - 1)].state_after != own.state_after;
    return convolve(row, earlier, quad, uvec2(own.state_before, own.state_after), is_last);
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint row = (GROUP * THREADS + THREAD) / ROW_THREADS, quad = (GROUP * THREADS + THREAD) % ROW_THREADS;
    bool live = row < p.row_count && quad < CHANNEL_QUADS;
    vec4 value = live ? convolve_row(row, quad) : vec4(0);
    if (IS_GATED) {
        value *= live ? source.v[row * (SOURCE_STRIDE / 4) + CHANNEL_QUADS + quad] : vec4(0);
    } else {
        value *= sigmoid(value);
        float squares = reduce_over(LONGEST_RUN, vec4(dot(value, value)), false).x;
        uint head = quad / LONGEST_RUN;
        if (head < 2 * KEY_HEADS)
            value *= inversesqrt((squares + 1e-6) * (head < KEY_HEADS ? KEY_SIZE : 1));
    }
    if (EMIT != NIB_ACT_NONE)
        emit(row < p.row_count, ROW_THREADS / 8, row, 4 * quad, value, vec4(1), row < p.row_count ? load_places(4 * quad) : uvec4(0));
    else if (live)
        result.v[row * CHANNEL_QUADS + quad] = value;
}
