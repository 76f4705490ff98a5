// join_hidden: each row's embedding, and after it the hidden state of the token before, as a draft head takes them.
// Layout  The sources are f32 [row][width], what is kept is [sequence][NIB_KEPT_HIDDEN][width], and the result is
//         [row][2][width]. Position 0 has zeros as its hidden state.
// Work    A workgroup takes a row, and a thread four values at a time.
// Sync    A sum over the workgroup for each of three norms.
// Bound   Latency.
#include "gpu/common.wgsl"
#let LONGEST_RUN = THREADS
#include "gpu/reduce.wgsl"

#read BINDING_EMBEDDED embedded: array<vec4f>
#read BINDING_SOURCE source: array<vec4f>
#if !IS_ROWS_OWN
#read BINDING_KEPT kept: array<vec4f>
#read BINDING_ROWS rows: array<nib_step_row>
#end
#if NORMS_SOURCE
#read BINDING_SOURCE_NORM source_norm: array<vec4f>
#end
#if NORMS_PARTS
#read BINDING_PART_NORMS part_norms: array<vec4f>
#end
#write BINDING_RESULT result: array<vec4f>

fn hidden_at(group: u32, quads: u32, i: u32) -> vec4f {
    #if IS_ROWS_OWN
    return source[group * quads + i];
    #else
    let row = rows[group];
    if group > 0 && rows[max(group, 1u) - 1].sequence == row.sequence {
        return source[(group - 1) * quads + i];
    }
    if row.position == 0 {
        return vec4f();
    }
    return kept[(row.sequence * NIB_KEPT_HIDDEN + (row.position - 1) % NIB_KEPT_HIDDEN) * quads + i];
    #end
}

fn source_weight(i: u32) -> vec4f {
    #if NORMS_SOURCE
    return source_norm[i];
    #else
    return vec4f(1);
    #end
}

fn part_weight(i: u32) -> vec4f {
    #if NORMS_PARTS
    return part_norms[i];
    #else
    return vec4f(1);
    #end
}

fn run(group: u32) {
    let quads = p.width / 4;
    var squares = vec3f(); // of the embedding, the source, and the source times its norm's weights
    for (var i = thread; i < quads; i += THREADS) {
        let token = embedded[group * quads + i];
        let hidden = hidden_at(group, quads, i);
        let weighted = hidden * source_weight(i);
        squares += vec3f(dot(token, token), dot(hidden, hidden), dot(weighted, weighted));
    }
    var factors = vec2f(1);
    #if NORMS_SOURCE
    factors.y = inverseSqrt(sum_over(THREADS, squares.y) / f32(p.width) + p.epsilon);
    #end
    #if NORMS_PARTS
    let means = vec2f(sum_over(THREADS, squares.x), sum_over(THREADS, squares.z)) / f32(p.width);
    factors *= inverseSqrt(means * factors * factors + p.epsilon);
    #end
    for (var i = thread; i < quads; i += THREADS) {
        result[2 * group * quads + i] = embedded[group * quads + i] * factors.x * part_weight(i);
        result[(2 * group + 1) * quads + i] = hidden_at(group, quads, i) * source_weight(i) * factors.y * part_weight(quads + i);
    }
}
