// delta_finish: the norm over each head of Gated DeltaNet's outputs, and their gates, in place.
// Layout  The result is f32 [row][VALUES]; shaders.h for the source.
// Work    A cluster of threads takes a head, four values each.
// Sync    A sum over the cluster.
// Bound   Memory.
#include "gpu/common.wgsl"

#read BINDING_SOURCE source: array<vec4f>
#read BINDING_WEIGHTS weights: array<vec4f>
#write BINDING_RESULT result: array<vec4f>
#include "ops/recurrent/delta.wgsl"
#let LONGEST_RUN = VALUE_QUADS
#include "gpu/reduce.wgsl"

fn run(group: u32) {
    let at = group * THREADS + thread;
    let row = at / VALUE_QUADS / VALUE_HEADS;
    var value = select(vec4f(), result[at], row < p.row_count);
    value *= inverseSqrt(sum_over(VALUE_QUADS, dot(value, value)) / f32(VALUE_SIZE) + p.epsilon);
    if row < p.row_count {
        result[at] = value * output_gates(row, at / VALUE_QUADS % VALUE_HEADS, at % VALUE_QUADS);
    }
}
