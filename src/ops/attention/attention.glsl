// What the shaders that attend start with.
//
// Queries are f32 [row][head][HEAD_SIZE]; kv_cache.glsl for the cache. The result is the next product's activations, or
// f32 like the queries. Where the keys are split, each split gives a part instead: a head's unnormalized sums, and then
// (the score that they are relative to, the total weight, 0, 0). Scores are in powers of two.
#include "gpu/common.glsl"
#include "kernels/product/activations.glsl"

const uint QUADS = HEAD_SIZE / 4, RUNS = HEAD_SIZE / 8, SHARING = ALL_HEADS / KV_HEADS;
const float NO_SCORE = -1e30;
#define SPLITS (MODE == NIB_ATTEND_PART ? p.splits : 1)

#include "ops/attention/keys.glsl"
#include "ops/attention/options.glsl"

BUFFER(BINDING_SOURCE, readonly, vec4, source); // queries, or parts
BUFFER(BINDING_RESULT, writeonly, vec4, result);
BUFFER(BINDING_RESULT, writeonly, uvec2, result_halves);

// Whether another dispatch takes this row.
bool is_left_out(uint row) {
    return p.least_share != 0 && (rows.v[row].position < p.least_share) != (MODE == NIB_ATTEND_WHOLE);
}

uint part_at(uint row, uint head, uint split) {
    return (((row - p.first_row) * ALL_HEADS + head) * p.splits + split) * (QUADS + 1);
}

// Four of a head's sums, as they are to be stored.
vec4 finished(uint row, uint head, uint quad, vec4 sum, float base, float weight) {
    return MODE == NIB_ATTEND_PART ? sum : with_gates(sum * (1 / with_sink(weight, head, base)), row, head, 4 * quad);
}

// In any form but the activations that have blocks.
void store_finished(uint row, uint head, uint split, uint quad, vec4 value, float base, float weight) {
    if (MODE == NIB_ATTEND_PART) {
        result.v[part_at(row, head, split) + quad] = value;
        if (quad == 0)
            result.v[part_at(row, head, split) + QUADS] = vec4(base, weight, 0, 0);
    } else if (EMIT == NIB_ACT_F16) { // a mean of f16 values needs no divisor
        result_halves.v[f16_quad_at(ALL_HEADS * HEAD_SIZE, row, head * HEAD_SIZE + 4 * quad)] = pack_f16_operand(clamp(value, -65504, 65504));
        if (head + quad == 0)
            result.v[divisor_at(ALL_HEADS * HEAD_SIZE, row)] = vec4(1);
    } else {
        result.v[(row * ALL_HEADS + head) * QUADS + quad] = value;
    }
}
