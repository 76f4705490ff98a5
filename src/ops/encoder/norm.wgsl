// norm: a LayerNorm or an RMS norm of the residual, in place. BERT's first also adds its two tables.
// Layout  The residual and the tables are f32 [row][WIDTH]. If it CENTERS, a bias follows the weights.
// Work    A workgroup takes a row, and a thread holds HELD quads of it.
// Sync    A sum over the workgroup for the mean, and one for the squares.
// Bound   Memory.
#include "gpu/common.wgsl"
#let LONGEST_RUN = THREADS, QUADS = WIDTH / 4, HELD = (QUADS + THREADS - 1) / THREADS
#include "gpu/reduce.wgsl"

#write BINDING_RESIDUAL residual: array<vec4f>
#read BINDING_WEIGHTS weights: array<vec4f>

fn value_at(row: u32, i: u32) -> vec4f {
    var value = residual[row * QUADS + i];
    #if HAS_SEGMENTS || HAS_POSITIONS
    #read BINDING_ROWS rows: array<nib_step_row>
    #end
    #if HAS_SEGMENTS
    #read BINDING_SEGMENTS segments: array<vec4f>
    value += segments[min(rows[row].segment, p.last_segment) * QUADS + i];
    #end
    #if HAS_POSITIONS
    #read BINDING_POSITIONS positions: array<vec4f>
    value += positions[(p.first_position + rows[row].position) * QUADS + i];
    #end
    return value;
}

fn run(group: u32) {
    var values: array<vec4f, HELD>;
    var sum = 0.0;
    var squares = 0.0;
    #for u HELD
        let i = u * THREADS + thread;
        values[u] = select(vec4f(), value_at(group, min(i, QUADS - 1)), i < QUADS);
        sum += sum_of(values[u]);
    #end
    #if CENTERS
    let mean = sum_over(THREADS, sum) / f32(WIDTH);
    #else
    let mean = 0.0;
    #end
    #for u HELD
        values[u] -= vec4f(select(0, mean, u * THREADS + thread < QUADS));
        squares += dot(values[u], values[u]);
    #end
    let factor = inverseSqrt(sum_over(THREADS, squares) / f32(WIDTH) + p.epsilon);
    #for u HELD
        let i = u * THREADS + thread;
        if i < QUADS {
            var value = values[u] * factor * weights[i];
            #if CENTERS
            value += weights[QUADS + i];
            #end
            residual[group * QUADS + i] = value;
        }
    #end
}
