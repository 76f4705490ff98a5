// join_hidden: each row's embedding, and after it the hidden state of the token before, as a draft head takes them.
// Layout  The sources are f32 [row][width], what is kept is [sequence][NIB_KEPT_HIDDEN][width], and the result is
//         [row][2][width]. Position 0 has zeros as its hidden state.
// Work    A workgroup takes a row, and a thread four values at a time.
// Sync    One sum over the workgroup, for all three norms.
// Bound   Latency.
#version 460
#include "gpu/common.glsl"

const uint LONGEST_RUN = THREADS;
#include "gpu/reduce.glsl"

BUFFER(BINDING_EMBEDDED, readonly, vec4, embedded);
BUFFER(BINDING_SOURCE, readonly, vec4, source);
BUFFER(BINDING_KEPT, readonly, vec4, kept);
BUFFER(BINDING_ROWS, readonly, nib_step_row, rows);
BUFFER(BINDING_SOURCE_NORM, readonly, vec4, source_norm);
BUFFER(BINDING_PART_NORMS, readonly, vec4, part_norms);
BUFFER(BINDING_RESULT, writeonly, vec4, result);

vec4 hidden_at(uint quads, uint i) {
    nib_step_row row = rows.v[GROUP];
    if (IS_ROWS_OWN)
        return source.v[GROUP * quads + i];
    if (GROUP > 0 && rows.v[max(GROUP, 1) - 1].sequence == row.sequence)
        return source.v[(GROUP - 1) * quads + i];
    return row.position == 0 ? vec4(0) : kept.v[(row.sequence * NIB_KEPT_HIDDEN + (row.position - 1) % NIB_KEPT_HIDDEN) * quads + i];
}

vec4 source_weight(uint i) {
    return NORMS_SOURCE ? source_norm.v[i] : vec4(1);
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint quads = p.width / 4;
    vec4 squares = vec4(0); // of the embedding, the source, and the source times its norm's weights
    for (uint i = THREAD; i < quads; i += THREADS) {
        vec4 token = embedded.v[GROUP * quads + i], hidden = hidden_at(quads, i), weighted = hidden * source_weight(i);
        squares.xyz += vec3(dot(token, token), dot(hidden, hidden), dot(weighted, weighted));
    }
    vec4 means = reduce_over(THREADS, squares, false) / p.width;
    vec2 factors = vec2(1, NORMS_SOURCE ? inversesqrt(means.y + p.epsilon) : 1);
    if (NORMS_PARTS)
        factors *= inversesqrt(means.xz * factors * factors + p.epsilon);
    for (uint i = THREAD; i < quads; i += THREADS) {
        result.v[2 * GROUP * quads + i] = embedded.v[GROUP * quads + i] * factors.x * (NORMS_PARTS ? part_norms.v[i] : vec4(1));
        result.v[(2 * GROUP + 1) * quads + i] = hidden_at(quads, i) * source_weight(i) * factors.y * (NORMS_PARTS ? part_norms.v[quads + i] : vec4(1));
    }
}
