// combine: the weighted sum of a row's experts, and any dense block beside them.
// Layout  shaders.h; routes.glsl for the choices, and activations.glsl for what it emits, whose norm stays pending.
// Work    A thread takes four values. With norms of its own a workgroup takes a whole row, and otherwise a part of one.
// Sync    Sums over the workgroup for those norms, and over each block that it emits.
// Bound   Latency for few rows, memory for many.
#include "gpu/common.wgsl"
#include "kernels/product/activations.wgsl"
#let QUADS = WIDTH / 4, BLOCKS = (WIDTH + 31) / 32, TURNS = (8 * BLOCKS + THREADS - 1) / THREADS
#let OWN_TURNS = HAS_OWN_NORMS ? TURNS : 1, ROW_GROUPS = TURNS / OWN_TURNS, LONGEST_RUN = HAS_OWN_NORMS ? THREADS : 8
#include "gpu/reduce.wgsl"
#if EMIT
#include "kernels/product/emit.wgsl"
#end

#read BINDING_RESULTS results: array<vec4f>
#read BINDING_CHOICES choices: array<f32>
#write BINDING_TOTAL total: array<vec4f>
#if HAS_OWN_NORMS || EMITS_NORM
#read BINDING_NORM_WEIGHTS norm_weights: array<vec4f>
#end

// The dense block's four values, and the experts'.
fn parts_at(row: u32, quad: u32) -> mat2x4f {
    var parts: mat2x4f;
    #if HAS_DENSE
    #read BINDING_DENSE dense: array<vec4f>
    parts[0] = dense[row * QUADS + quad];
    #end
    #if GATES_DENSE
    #read BINDING_LOGITS logits: array<f32>
    parts[0] *= sigmoid(vec4f(logits[row * p.logit_stride + p.dense_logit])).x;
    #end
    #for i USED
        parts[1] += results[(row * USED + i) * QUADS + quad] * choices[NIB_CHOICE_WORDS * (row * USED + i) + 1];
    #end
    return parts;
}

fn run(group: u32) {
    let row = group / ROW_GROUPS;
    let first = group % ROW_GROUPS * THREADS + thread;
    var parts: array<mat2x4f, OWN_TURNS>;
    var squares = vec2f();
    #for turn OWN_TURNS
        if first + turn * THREADS < QUADS {
            parts[turn] = parts_at(row, first + turn * THREADS);
        }
        squares += vec2f(dot(parts[turn][0], parts[turn][0]), dot(parts[turn][1], parts[turn][1]));
    #end
    #if HAS_OWN_NORMS
    let factors = inverseSqrt(reduce_over(THREADS, vec4f(squares, 0, 0), false).xy / f32(WIDTH) + p.epsilon);
    #end
    #for turn OWN_TURNS
        let quad = first + turn * THREADS;
        let own = min(quad, QUADS - 1);
        #for i HAS_OWN_NORMS ? 2 : 0
            parts[turn][i] *= factors[i] * norm_weights[i * QUADS + own];
        #end
        var value = (parts[turn][0] + parts[turn][1]) * p.gain;
        if quad < QUADS {
            #if ADDS
            value += total[row * QUADS + quad];
            #end
            total[row * QUADS + quad] = value;
        }
        #if EMITS_NORM
        emit(quad < 8 * BLOCKS, BLOCKS, row, 4 * quad, value, norm_weights[own]);
        #elif EMIT
        emit(quad < 8 * BLOCKS, BLOCKS, row, 4 * quad, value, vec4f(1));
        #end
    #end
}
