// heads: finishes Q, K and V where each head of Q and K has a norm, which a product's workgroup cannot do.
// Layout  The source is f32 [row][Q's heads, K's, V's][HEAD_SIZE]; qkv.glsl for the results.
// Work    A cluster of LANES threads takes a head, four values each.
// Sync    A sum over the cluster.
// Bound   Latency.
#version 460
#include "gpu/common.glsl"

#include "kernels/product/qkv.glsl"

const uint LONGEST_RUN = LANES, QUADS = HEAD_SIZE / 4;
#include "gpu/reduce.glsl"

BUFFER(BINDING_SOURCE, readonly, vec4, source);
BUFFER(BINDING_NORM_WEIGHTS, readonly, vec4, norm_weights); // Q's, and then K's

void main() {
    if (GROUP >= p.groups)
        return;
    uint index = (GROUP * THREADS + THREAD) / LANES, quad = THREAD % LANES;
    uint token = index / (p.rows / HEAD_SIZE), column = index % (p.rows / HEAD_SIZE) * HEAD_SIZE + 4 * quad;
    bool live = index < p.heads && quad < QUADS;
    uint at = token * p.source_stride + column + min(column, p.y_stride) / HEAD_SIZE * p.gates_a_head;
    vec4 value = live ? source.v[at / 4] : vec4(0);
    float squares = reduce_over(LANES, vec4(dot(value, value)), false).x;
    if (!live)
        return;
    if (column < p.y_stride + p.kv_heads * HEAD_SIZE)
        value *= inversesqrt(squares / HEAD_SIZE + p.epsilon) * norm_weights.v[column < p.y_stride ? quad : QUADS + quad];
    else if (NORMS_VALUES)
        value *= inversesqrt(squares / HEAD_SIZE + p.epsilon);
    store_qkv(token, column, value, load_qkv_place(token, column));
}
