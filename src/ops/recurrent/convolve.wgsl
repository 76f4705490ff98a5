// convolve: the convolution over time of LFM's mixer, with its two gates; or Gated DeltaNet's, with what follows it.
// Layout  The source is f32 [row][SOURCE_STRIDE]; shaders.h for the state. The result is the next product's activations,
//         or f32 [row][CHANNELS].
// Work    A thread takes four channels of one row. Rows are padded to whole runs of threads that sum together.
// Sync    Sums over a head, or over a block of activations.
// Bound   Latency for few rows, memory for many.
#include "gpu/common.wgsl"
#include "kernels/product/activations.wgsl"
#include "ops/recurrent/taps.wgsl"
#let LONGEST_RUN = IS_GATED ? 8 : KEY_SIZE / 4, ROW_THREADS = (CHANNEL_QUADS + LONGEST_RUN - 1) / LONGEST_RUN * LONGEST_RUN
#include "gpu/reduce.wgsl"
#if EMIT
#include "kernels/product/emit.wgsl"
#else
#write BINDING_RESULT result: array<vec4f>
#end

fn convolve_row(row: u32, quad: u32) -> vec4f {
    let own = rows[row];
    var earlier = 0u;
    #for back TAPS - 1
        earlier += u32(back < row && rows[row - min(back + 1, row)].sequence == own.sequence);
    #end
    let is_last = row + 1 == p.row_count || rows[min(row + 1, p.row_count - 1)].state_after != own.state_after;
    let sum = convolve(row, earlier, quad, vec2u(own.state_before, own.state_after), is_last);
    #if IS_GATED
    return sum * source[row * (SOURCE_STRIDE / 4) + CHANNEL_QUADS + quad];
    #else
    return sum * sigmoid(sum);
    #end
}

fn run(group: u32) {
    let row = (group * THREADS + thread) / ROW_THREADS;
    let quad = (group * THREADS + thread) % ROW_THREADS;
    let live = row < p.row_count && quad < CHANNEL_QUADS;
    var value = vec4f();
    if live {
        value = convolve_row(row, quad);
    }
    #if !IS_GATED
    let squares = sum_over(LONGEST_RUN, dot(value, value));
    let head = quad / LONGEST_RUN;
    if head < 2 * KEY_HEADS {
        value *= inverseSqrt((squares + 1e-6) * select(1, f32(KEY_SIZE), head < KEY_HEADS));
    }
    #end
    #if EMIT
    emit(row < p.row_count, ROW_THREADS / 8, row, 4 * quad, value, vec4f(1));
    #else
    if live {
        result[row * CHANNEL_QUADS + quad] = value;
    }
    #end
}
