// combine: the weighted sum of a row's experts, and any dense block beside them.
// Layout  shaders.h; routes.glsl for the choices, and activations.glsl for what it emits, whose norm stays pending.
// Work    A thread takes four values. With norms of its own a workgroup takes a whole row, and otherwise a part of one.
// Sync    Sums over the workgroup for those norms, and over each block that it emits.
// Bound   Latency for few rows, memory for many.
#version 460
#include "gpu/common.glsl"
#include "kernels/product/activations.glsl"

const uint QUADS = WIDTH / 4, BLOCKS = (WIDTH + 31) / 32, TURNS = (8 * BLOCKS + THREADS - 1) / THREADS;
const uint OWN_TURNS = HAS_OWN_NORMS ? TURNS : 1, ROW_GROUPS = TURNS / OWN_TURNS, LONGEST_RUN = HAS_OWN_NORMS ? THREADS : 8;
#include "gpu/reduce.glsl"
#include "kernels/product/emit.glsl"

BUFFER(BINDING_RESULTS, readonly, vec4, results);
BUFFER(BINDING_CHOICES, readonly, float, choices);
BUFFER(BINDING_LOGITS, readonly, float, logits);
BUFFER(BINDING_DENSE, readonly, vec4, dense);
BUFFER(BINDING_NORM_WEIGHTS, readonly, vec4, norm_weights);
BUFFER(BINDING_TOTAL, , vec4, total);

// The dense block's four values, and the experts'.
mat2x4 parts_at(uint row, uint quad) {
    mat2x4 parts = mat2x4(HAS_DENSE ? dense.v[row * QUADS + quad] : vec4(0), vec4(0));
    if (GATES_DENSE)
        parts[0] *= sigmoid(vec4(logits.v[row * p.logit_stride + p.dense_logit])).x;
    UNROLLED(i, USED)
        parts[1] += results.v[(row * USED + i) * QUADS + quad] * choices.v[NIB_CHOICE_WORDS * (row * USED + i) + 1];
    return parts;
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint row = GROUP / ROW_GROUPS, first = GROUP % ROW_GROUPS * THREADS + THREAD;
    mat2x4 parts[OWN_TURNS];
    vec2 squares = vec2(0);
    UNROLLED(turn, OWN_TURNS) {
        parts[turn] = first + turn * THREADS < QUADS ? parts_at(row, first + turn * THREADS) : mat2x4(0);
        squares += vec2(dot(parts[turn][0], parts[turn][0]), dot(parts[turn][1], parts[turn][1]));
    }
    vec2 factors = HAS_OWN_NORMS ? inversesqrt(reduce_over(THREADS, vec4(squares, 0, 0), false).xy / WIDTH + p.epsilon) : vec2(1);
    UNROLLED(turn, OWN_TURNS) {
        uint quad = first + turn * THREADS, own = min(quad, QUADS - 1);
        if (HAS_OWN_NORMS)
            UNROLLED(i, 2)
                parts[turn][i] *= factors[i] * norm_weights.v[i * QUADS + own];
        vec4 value = (parts[turn][0] + parts[turn][1]) * p.gain;
        if (quad < QUADS) {
            value += ADDS ? total.v[row * QUADS + quad] : vec4(0);
            total.v[row * QUADS + quad] = value;
        }
        if (EMIT != NIB_ACT_NONE)
            emit(quad < 8 * BLOCKS, BLOCKS, row, 4 * quad, value, EMITS_NORM ? norm_weights.v[own] : vec4(1), load_places(4 * min(quad, 8 * BLOCKS - 1)));
    }
}
