// per_layer: the embedding that each row has for each layer: (norm(gain * projected) + embedded) / sqrt(2).
// Layout  Both sources are f32 [row][layer][width], and the result is [layer][row][width].
// Work    A workgroup takes one layer of one row, and a thread four values at a time.
// Sync    A sum over the workgroup.
// Bound   Memory.
#version 460
#include "gpu/common.glsl"

const uint LONGEST_RUN = THREADS;
#include "gpu/reduce.glsl"

BUFFER(BINDING_PROJECTED, readonly, vec4, projected);
BUFFER(BINDING_EMBEDDED, readonly, vec4, embedded);
BUFFER(BINDING_NORM_WEIGHTS, readonly, vec4, norm_weights);
BUFFER(BINDING_RESULT, writeonly, vec4, result);

void main() {
    if (GROUP >= p.groups)
        return;
    uint quads = p.width / 4, first = GROUP * quads, target = GROUP % p.layers * p.layer_quads + GROUP / p.layers * quads;
    float squares = 0;
    for (uint i = THREAD; i < quads; i += THREADS)
        squares += dot(projected.v[first + i], projected.v[first + i]);
    float factor = p.gain * inversesqrt(reduce_over(THREADS, vec4(squares), false).x * p.gain * p.gain / p.width + p.epsilon);
    for (uint i = THREAD; i < quads; i += THREADS)
        result.v[target + i] = (projected.v[first + i] * factor * norm_weights.v[i] + embedded.v[first + i]) * sqrt(0.5);
}
