// heads: finishes Q, K and V where each head of Q and K has a norm, which a product's workgroup cannot do.
// Layout  The source is f32 [row][Q's heads, K's, V's][HEAD_SIZE]; outputs.wgsl for the results.
// Work    A team of LANES threads takes a head, four values each.
// Sync    A sum over the team.
// Bound   Latency.
#include "gpu/common.wgsl"
#include "kernels/product/outputs.wgsl"
#given 2 LANES
#let LONGEST_RUN = LANES, QUADS = HEAD_SIZE / 4
#include "gpu/reduce.wgsl"

struct Params { groups: u32, first_group: u32, rows: u32, y_stride: u32, epsilon: f32, kv_heads: u32, heads: u32, first_row: u32 }
#read 0 source: array<vec4f>
// Q's, and then K's.
#read 1 norm_weights: array<vec4f>

fn run(group: u32) {
    let index = (group * THREADS + thread) / LANES;
    let quad = thread % LANES;
    let token = index / (p.rows / HEAD_SIZE);
    let column = index % (p.rows / HEAD_SIZE) * HEAD_SIZE + 4 * quad;
    let live = index < p.heads && quad < QUADS;
    var value = select(vec4f(), source[index * QUADS + quad], live);
    let squares = sum_over(LANES, dot(value, value));
    if !live {
        return;
    }
    if column < p.y_stride + p.kv_heads * HEAD_SIZE {
        value *= inverseSqrt(squares / f32(HEAD_SIZE) + p.epsilon) * norm_weights[select(QUADS + quad, quad, column < p.y_stride)];
    }
    store_quad(token, column, value, load_extras(token, column));
}
