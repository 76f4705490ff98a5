// stage: f32 rows to a feed, through a norm if there is one, where what computed them could not write it itself.
// Layout  The source is f32 [rows][cols]; feed.glsl for the result. PICKS takes the rows of the step's outputs.
// Work    A workgroup takes a row, and a thread four values at a time.
// Sync    A sum over the workgroup for the norm, and sums and maxima over each block.
// Bound   Memory.
#version 460
#include "common.glsl"
#include "feed.glsl"
#include "step.glsl"

layout(constant_id = 2) const uint EMIT = FEED_F32;
layout(constant_id = 3) const bool HAS_NORM = false;
layout(constant_id = 4) const bool PICKS = false;
const uint LONGEST_RUN = THREADS;
#include "reduce.glsl"
#include "emit.glsl"

PARAMS(uint cols; float epsilon;);
BUFFER(0, readonly, vec4, source);
BUFFER(1, readonly, vec4, norm_weights);
BUFFER(2, readonly, Output, outputs);

void main() {
    if (GROUP >= p.groups)
        return;
    uint quads = p.cols / 4, blocks = div_up(p.cols, 32), first = (PICKS ? outputs.v[GROUP].row : GROUP) * quads;
    float factor = 1;
    if (HAS_NORM) {
        float squares = 0;
        for (uint i = THREAD; i < quads; i += THREADS)
            squares += dot(source.v[first + i], source.v[first + i]);
        factor = inversesqrt(reduce_over(THREADS, vec4(squares, 0, 0, 0), false).x / p.cols + p.epsilon);
    }
    for (uint start = 0; start < quads; start += THREADS) {
        uint i = start + THREAD;
        vec4 value = i < quads ? source.v[first + i] * factor : vec4(0);
        emit(i < 8 * blocks, blocks, GROUP, 4 * i, value, HAS_NORM && i < quads ? norm_weights.v[i] : vec4(1));
    }
}
