// What the shaders that attend start with.
//
// Queries are f32 [row][head][HEAD_SIZE]; kv_cache.wgsl for the cache. The result is the next product's activations, or
// f32 like the queries. Where the keys are split, each split gives a part instead: a head's unnormalized sums, and then
// (the score that they are relative to, the total weight, 0, 0). Scores are in powers of two.
#include "gpu/common.wgsl"
#let QUADS = HEAD_SIZE / 4, RUNS = HEAD_SIZE / 8, SHARING = ALL_HEADS / KV_HEADS
#read BINDING_ROWS rows: array<nib_step_row>
#if MODE != NIB_ATTEND_MERGE
#include "ops/attention/keys.wgsl"
#end
#include "ops/attention/options.wgsl"

const NO_SCORE = -1e30;

// Queries, or parts.
#read BINDING_SOURCE source: array<vec4f>

fn count_splits() -> u32 {
    return select(1, p.splits, MODE == NIB_ATTEND_PART);
}

// Whether another dispatch takes this row.
fn is_left_out(row: u32) -> bool {
    return p.least_share != 0 && (rows[row].position < p.least_share) != (MODE == NIB_ATTEND_WHOLE);
}

fn part_at(row: u32, head: u32, split: u32) -> u32 {
    return (((row - p.first_row) * ALL_HEADS + head) * p.splits + split) * (QUADS + 1);
}

// Four of a head's sums, as they are to be stored.
fn finished(row: u32, head: u32, quad: u32, sum: vec4f, base: f32, weight: f32) -> vec4f {
    #if MODE == NIB_ATTEND_PART
    return sum;
    #else
    return with_gates(sum * (1 / with_sink(weight, head, base)), row, head, 4 * quad);
    #end
}

#if !EMIT
#write BINDING_RESULT result: array<vec4f>

fn store_finished(row: u32, head: u32, split: u32, quad: u32, value: vec4f, base: f32, weight: f32) {
    #if MODE == NIB_ATTEND_PART
    result[part_at(row, head, split) + quad] = value;
    if quad == 0 {
        result[part_at(row, head, split) + QUADS] = vec4f(base, weight, 0, 0);
    }
    #else
    result[(row * ALL_HEADS + head) * QUADS + quad] = value;
    #end
}
#end
