// pick: copies the rows that are the step's outputs, in their order.
// Layout  The source and the result are [part][row][row_quads], in units of 16 bytes.
// Work    A workgroup takes one row of one part.
// Sync    None.
#include "gpu/common.wgsl"

#read BINDING_OUTPUTS outputs: array<nib_step_output>
#read BINDING_SOURCE source: array<vec4u>
#write BINDING_RESULT result: array<vec4u>

fn run(group: u32) {
    let part = group / p.outputs;
    let row = group % p.outputs;
    let first = part * p.source_part_quads + outputs[row].row * p.row_quads;
    for (var i = thread; i < p.row_quads; i += THREADS) {
        result[part * p.result_part_quads + row * p.row_quads + i] = source[first + i];
    }
}
