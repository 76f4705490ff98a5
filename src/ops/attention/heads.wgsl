// heads: finishes Q, K and V where each head of Q and K has a norm, which a product's workgroup cannot do.
// Layout  The source is f32 [row][Q's heads, K's, V's][HEAD_SIZE]; qkv.wgsl for the results.
// Work    A cluster of LANES threads takes a head, four values each.
// Sync    A sum over the cluster.
// Bound   Latency.
#include "gpu/common.wgsl"
#include "kernels/product/qkv.wgsl"
#let LONGEST_RUN = LANES, QUADS = HEAD_SIZE / 4
#include "gpu/reduce.wgsl"

#read BINDING_SOURCE source: array<vec4f>
// Q's, and then K's.
#read BINDING_NORM_WEIGHTS norm_weights: array<vec4f>

fn run(group: u32) {
    let index = (group * THREADS + thread) / LANES;
    let quad = thread % LANES;
    let token = index / (p.rows / HEAD_SIZE);
    let column = index % (p.rows / HEAD_SIZE) * HEAD_SIZE + 4 * quad;
    let live = index < p.heads && quad < QUADS;
    let at = token * p.source_stride + column + min(column, p.y_stride) / HEAD_SIZE * p.gates_a_head;
    var value = select(vec4f(), source[at / 4], live);
    let squares = sum_over(LANES, dot(value, value));
    if !live {
        return;
    }
    if column < p.y_stride + p.kv_heads * HEAD_SIZE {
        value *= inverseSqrt(squares / f32(HEAD_SIZE) + p.epsilon) * norm_weights[select(QUADS + quad, quad, column < p.y_stride)];
    } else if NORMS_VALUES != 0 {
        value *= inverseSqrt(squares / f32(HEAD_SIZE) + p.epsilon);
    }
    store_qkv(token, column, value, load_qkv_place(token, column));
}
