// delta_finish: the norm over each head of Gated DeltaNet's outputs, and their gates, in place.
// Layout  The result is f32 [row][VALUES]; shaders.h for the source.
// Work    A cluster of threads takes a head, four values each.
// Sync    A sum over the cluster.
// Bound   Memory.
#version 460
#include "gpu/common.glsl"

BUFFER(BINDING_SOURCE, readonly, vec4, source);
BUFFER(BINDING_WEIGHTS, readonly, vec4, weights);
BUFFER(BINDING_RESULT, , vec4, result);
#include "ops/recurrent/delta.glsl"

const uint LONGEST_RUN = VALUE_QUADS;
#include "gpu/reduce.glsl"

void main() {
    if (GROUP >= p.groups)
        return;
    uint at = GROUP * THREADS + THREAD, head = at / VALUE_QUADS, row = head / VALUE_HEADS;
    vec4 value = row < p.row_count ? result.v[at] : vec4(0);
    value *= inversesqrt(reduce_over(VALUE_QUADS, vec4(dot(value, value)), false).x / VALUE_SIZE + p.epsilon);
    if (row < p.row_count)
        result.v[at] = value * output_gates(row, head % VALUE_HEADS, at % VALUE_QUADS);
}
