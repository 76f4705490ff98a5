// heads: finishes Q, K and V where that takes whole heads, which no workgroup of a product sees: for a norm over each head,
// and for a cache in q8.
// Layout  The source is f32 [row][Q's heads, K's, V's][HEAD_SIZE]; qkv.glsl for the results.
// Work    A cluster of LANES threads takes a head, four values each.
// Sync    A sum over the cluster for a norm; exchanges and a maximum for q8.
// Bound   Latency.
#version 460
#include "gpu/common.glsl"

#include "kernels/product/qkv.glsl"

const uint LONGEST_RUN = LANES, QUADS = HEAD_SIZE / 4;
#include "gpu/reduce.glsl"
#include "ops/attention/rotation.glsl"

BUFFER(BINDING_SOURCE, readonly, vec4, source);
BUFFER(BINDING_NORM_WEIGHTS, readonly, vec4, norm_weights); // Q's, and then K's
BUFFER(BINDING_CACHE, restrict, uint, cache_words);

// All threads call.
void store_q8(bool live, uint token, uint column, vec4 v, QkvPlace place) {
    v = rotate(with_rope(column, v, place));
    float largest = min(reduce_over(LANES, vec4(max_of(abs(v))), true).x, NIB_LARGEST_Q8_VALUE);
    if (!live)
        return;
    if (column < p.y_stride) {
        y_quads.v[(token * p.y_stride + column) / 4] = v;
        return;
    }
    uint head = (column - p.y_stride) / HEAD_SIZE % p.kv_heads, is_value = (column - p.y_stride) / HEAD_SIZE / p.kv_heads;
    uint scale = floatBitsToUint(max(largest / 127, 1e-30)) + 0xFFFF >> 16; // rounded up
    cache_words.v[q8_codes_at(place.page, p.kv_heads, head, is_value, place.position) + column % HEAD_SIZE / 4] =
        pack_i8(ivec4(roundEven(clamp(v / unpack_bf16(scale).x, -127, 127))));
    if (column % HEAD_SIZE == 0) { // another cluster writes the word's other half
        uint at = q8_scales_at(place.page, p.kv_heads, head, place.position);
        atomicAnd(cache_words.v[at], 0xFFFF0000u >> 16 * is_value);
        atomicOr(cache_words.v[at], scale << 16 * is_value);
    }
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint index = (GROUP * THREADS + THREAD) / LANES, quad = THREAD % LANES;
    uint token = index / (p.rows / HEAD_SIZE), column = index % (p.rows / HEAD_SIZE) * HEAD_SIZE + 4 * quad;
    bool live = index < p.heads && quad < QUADS;
    uint at = token * p.source_stride + column + min(column, p.y_stride) / HEAD_SIZE * p.gates_a_head;
    vec4 value = live ? source.v[at / 4] : vec4(0);
    QkvPlace place = load_qkv_place(live ? token : 0, column);
    if (HAS_NORMS) {
        float gain = inversesqrt(reduce_over(LANES, vec4(dot(value, value)), false).x / HEAD_SIZE + p.epsilon);
        if (live && column < p.y_stride + p.kv_heads * HEAD_SIZE)
            value *= gain * norm_weights.v[column < p.y_stride ? quad : QUADS + quad];
        else if (NORMS_VALUES)
            value *= gain;
    }
    if (IS_Q8)
        store_q8(live, token, column, value, place);
    else if (live)
        store_qkv(token, column, value, place);
}
