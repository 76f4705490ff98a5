// pool: the mean or the maximum of each text's rows.
// Layout  The residual is f32 [row][quads], and the result [output][quads]. An output has the last of its rows, and as
//         its position how many come before that.
// Work    A thread takes four columns of one text.
// Sync    None.
// Bound   Latency.
#include "gpu/common.wgsl"

#read BINDING_RESIDUAL residual: array<vec4f>
#read BINDING_OUTPUTS outputs: array<nib_step_output>
#write BINDING_RESULT result: array<vec4f>

fn run(group: u32) {
    let parts = div_up(p.quads, THREADS);
    let text = group / parts;
    let quad = group % parts * THREADS + thread;
    if quad >= p.quads {
        return;
    }
    let last = outputs[text].row;
    let before = outputs[text].position;
    var total = residual[last * p.quads + quad];
    for (var row = last - before; row < last; row++) {
        let value = residual[row * p.quads + quad];
        total = select(total + value, max(total, value), TAKES_MAXIMUM != 0);
    }
    result[text * p.quads + quad] = select(total / f32(before + 1), total, TAKES_MAXIMUM != 0);
}
