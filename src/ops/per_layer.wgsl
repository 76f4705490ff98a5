// per_layer: the embedding that each row has for each layer: (norm(gain * projected) + embedded) / sqrt(2).
// Layout  Both sources are f32 [row][layer][width], and the result is [layer][row][width].
// Work    A workgroup takes one layer of one row, and a thread four values at a time.
// Sync    A sum over the workgroup.
// Bound   Memory.
#include "gpu/common.wgsl"
#let LONGEST_RUN = THREADS
#include "gpu/reduce.wgsl"

#read BINDING_PROJECTED projected: array<vec4f>
#read BINDING_EMBEDDED embedded: array<vec4f>
#read BINDING_NORM_WEIGHTS norm_weights: array<vec4f>
#write BINDING_RESULT result: array<vec4f>

fn run(group: u32) {
    let quads = p.width / 4;
    let first = group * quads;
    let place = group % p.layers * p.layer_quads + group / p.layers * quads;
    var squares = 0.0;
    for (var i = thread; i < quads; i += THREADS) {
        squares += dot(projected[first + i], projected[first + i]);
    }
    let factor = p.gain * inverseSqrt(sum_over(THREADS, squares) * p.gain * p.gain / f32(p.width) + p.epsilon);
    for (var i = thread; i < quads; i += THREADS) {
        result[place + i] = (projected[first + i] * factor * norm_weights[i] + embedded[first + i]) * sqrt(0.5);
    }
}
