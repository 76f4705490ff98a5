// pool: the mean or the maximum of each text's rows.
// Layout  The residual is f32 [row][quads], and the result [output][quads]. An output has the last of its rows, and as
//         its position how many come before that.
// Work    A thread takes four columns of one text.
// Sync    None.
// Bound   Latency.
#version 460
#include "gpu/common.glsl"

BUFFER(BINDING_RESIDUAL, readonly, vec4, residual);
BUFFER(BINDING_OUTPUTS, readonly, nib_step_output, outputs);
BUFFER(BINDING_RESULT, writeonly, vec4, result);

void main() {
    uint parts = div_up(p.quads, THREADS), text = GROUP / parts, quad = GROUP % parts * THREADS + THREAD;
    if (GROUP >= p.groups || quad >= p.quads)
        return;
    uint last = outputs.v[text].row, before = outputs.v[text].position;
    vec4 total = residual.v[last * p.quads + quad];
    for (uint row = last - before; row < last; row++)
        total = TAKES_MAXIMUM ? max(total, residual.v[row * p.quads + quad]) : total + residual.v[row * p.quads + quad];
    result.v[text * p.quads + quad] = TAKES_MAXIMUM ? total : total / (before + 1);
}
