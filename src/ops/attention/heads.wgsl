// heads: finishes Q, K and V where that takes whole heads, which no workgroup of a product sees: for a norm over each head,
// and for a cache in q8.
// Layout  The source is f32 [row][Q's heads, K's, V's][HEAD_SIZE]; qkv.wgsl for the results.
// Work    A cluster of LANES threads takes a head, four values each.
// Sync    A sum over the cluster for a norm; exchanges and a maximum for q8.
// Bound   Latency.
#include "gpu/common.wgsl"
#include "kernels/product/kv_cache.wgsl"
#include "kernels/product/rope.wgsl"
#let LONGEST_RUN = LANES, QUADS = HEAD_SIZE / 4
#include "gpu/reduce.wgsl"

#read BINDING_SOURCE source: array<vec4f>

#if IS_Q8
#include "ops/attention/rotation.wgsl"
#write BINDING_Y y: array<vec4f>
#write BINDING_CACHE cache: array<atomic<u32>>

// All threads call.
fn store_q8(live: bool, token: u32, column: u32, value: vec4f, place: QkvPlace) {
    let v = rotate(with_rope(column, value, place));
    let largest = min(max_over(LANES, max_of(abs(v))), f32(NIB_LARGEST_Q8_VALUE));
    if live && column < p.y_stride {
        y[(token * p.y_stride + column) / 4] = v;
    } else if live {
        let head = (column - p.y_stride) / HEAD_SIZE % p.kv_heads;
        let is_value = (column - p.y_stride) / HEAD_SIZE / p.kv_heads;
        let scale = (bitcast<u32>(max(largest / 127, 1e-30)) + 0xFFFF) >> 16; // rounded up
        let codes = pack_i8(vec4i(round(clamp(v / unpack_bf16(scale).x, vec4f(-127), vec4f(127)))));
        atomicStore(&cache[q8_codes_at(place.page, p.kv_heads, head, is_value, place.position) + column % HEAD_SIZE / 4], codes);
        if column % HEAD_SIZE == 0 { // another cluster writes the word's other half
            let at = q8_scales_at(place.page, p.kv_heads, head, place.position);
            atomicAnd(&cache[at], 0xFFFF0000u >> (16 * is_value));
            atomicOr(&cache[at], scale << (16 * is_value));
        }
    }
}
#else
#include "kernels/product/qkv.wgsl"
#end

fn run(group: u32) {
    let index = (group * THREADS + thread) / LANES;
    let quad = thread % LANES;
    let token = index / (p.rows / HEAD_SIZE);
    let column = index % (p.rows / HEAD_SIZE) * HEAD_SIZE + 4 * quad;
    let live = index < p.heads && quad < QUADS;
    let at = token * p.source_stride + column + min(column, p.y_stride) / HEAD_SIZE * p.gates_a_head;
    var value = select(vec4f(), source[at / 4], live);
    let place = load_qkv_place(select(0, token, live), column);
    #if HAS_NORMS
    // Q's, and then K's.
    #read BINDING_NORM_WEIGHTS norm_weights: array<vec4f>
    let gain = inverseSqrt(sum_over(LANES, dot(value, value)) / f32(HEAD_SIZE) + p.epsilon);
    if live && column < p.y_stride + p.kv_heads * HEAD_SIZE {
        value *= gain * norm_weights[select(QUADS + quad, quad, column < p.y_stride)];
    } else if NORMS_VALUES != 0 {
        value *= gain;
    }
    #end
    #if IS_Q8
    store_q8(live, token, column, value, place);
    #else
    if live {
        store_qkv(token, column, value, place);
    }
    #end
}
