// norm: a LayerNorm or an RMS norm of the residual, in place. BERT's first also adds its two tables.
// Layout  The residual and the tables are f32 [row][WIDTH]. If it CENTERS, a bias follows the weights.
// Work    A workgroup takes a row, and a thread holds HELD quads of it.
// Sync    A sum over the workgroup for the mean, and one for the squares.
// Bound   Memory.
#version 460
#include "gpu/common.glsl"

const uint LONGEST_RUN = THREADS, QUADS = WIDTH / 4, HELD = (QUADS + THREADS - 1) / THREADS;
#include "gpu/reduce.glsl"

BUFFER(BINDING_RESIDUAL, , vec4, residual);
BUFFER(BINDING_WEIGHTS, readonly, vec4, weights);
BUFFER(BINDING_ROWS, readonly, nib_step_row, rows);
BUFFER(BINDING_POSITIONS, readonly, vec4, positions);
BUFFER(BINDING_SEGMENTS, readonly, vec4, segments);

vec4 value_at(uint i) {
    vec4 value = residual.v[GROUP * QUADS + i];
    if (HAS_SEGMENTS)
        value += segments.v[min(rows.v[GROUP].segment, p.last_segment) * QUADS + i];
    if (HAS_POSITIONS)
        value += positions.v[(p.first_position + rows.v[GROUP].position) * QUADS + i];
    return value;
}

void main() {
    if (GROUP >= p.groups)
        return;
    vec4 values[HELD];
    float sum = 0, squares = 0;
    UNROLLED(u, HELD) {
        values[u] = u * THREADS + THREAD < QUADS ? value_at(u * THREADS + THREAD) : vec4(0);
        sum += sum_of(values[u]);
    }
    float mean = CENTERS ? reduce_over(THREADS, vec4(sum, 0, 0, 0), false).x / WIDTH : 0;
    UNROLLED(u, HELD) {
        values[u] -= u * THREADS + THREAD < QUADS ? mean : 0;
        squares += dot(values[u], values[u]);
    }
    float factor = inversesqrt(reduce_over(THREADS, vec4(squares, 0, 0, 0), false).x / WIDTH + p.epsilon);
    UNROLLED(u, HELD) {
        uint i = u * THREADS + THREAD;
        if (i < QUADS)
            residual.v[GROUP * QUADS + i] = values[u] * factor * weights.v[i] + (CENTERS ? weights.v[QUADS + i] : vec4(0));
    }
}
