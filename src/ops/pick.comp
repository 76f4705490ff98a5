// pick: copies the rows that are the step's outputs, in their order.
// Layout  The source and the result are [part][row][row_quads], in units of 16 bytes.
// Work    A workgroup takes one row of one part.
// Sync    None.
#version 460
#include "gpu/common.glsl"

BUFFER(BINDING_OUTPUTS, readonly, nib_step_output, outputs);
BUFFER(BINDING_SOURCE, readonly, uvec4, source);
BUFFER(BINDING_RESULT, writeonly, uvec4, result);

void main() {
    if (GROUP >= p.groups)
        return;
    uint part = GROUP / p.outputs, row = GROUP % p.outputs;
    uint from = part * p.source_part_quads + outputs.v[row].row * p.row_quads, to = part * p.result_part_quads + row * p.row_quads;
    for (uint i = THREAD; i < p.row_quads; i += THREADS)
        result.v[to + i] = source.v[from + i];
}
