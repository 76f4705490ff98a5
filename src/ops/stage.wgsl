// stage: f32 rows to a product's activations, through any norm. It is for rows whose producer could not emit them.
// Layout  The source is f32 [rows][cols]; activations.wgsl for the result. PICKS takes the rows of the step's outputs,
//         and GATHERS takes the columns in the reader's order. ADDS first adds other rows, through a norm of their own,
//         to the source.
// Work    A workgroup takes a row, and a thread four values at a time.
// Sync    A sum over the workgroup for the norm, and sums and maxima over each block.
// Bound   Memory.
#include "gpu/common.wgsl"
#include "kernels/product/activations.wgsl"
#let SCATTERS = 0, LONGEST_RUN = THREADS
#include "gpu/reduce.wgsl"
#if EMIT
#include "kernels/product/emit.wgsl"
#end

#if ADDS
#write BINDING_TOTAL source: array<vec4f>
#else
#read BINDING_SOURCE source: array<vec4f>
#end

var<private> first: u32;

fn value_at(i: u32) -> vec4f {
    #if GATHERS
    #read BINDING_ORDER order: array<vec4u>
    let at = first + order[i] / 4;
    let part = order[i] % 4;
    return vec4f(source[at.x][part.x], source[at.y][part.y], source[at.z][part.z], source[at.w][part.w]);
    #else
    return source[first + i];
    #end
}

fn weight_at(i: u32) -> vec4f {
    #if HAS_NORM
    #read BINDING_NORM_WEIGHTS norm_weights: array<vec4f>
    #end
    #if HAS_NORM && GATHERS
    let at = order[i] / 4;
    let part = order[i] % 4;
    return vec4f(norm_weights[at.x][part.x], norm_weights[at.y][part.y], norm_weights[at.z][part.z], norm_weights[at.w][part.w]);
    #elif HAS_NORM
    return norm_weights[i];
    #else
    return vec4f(1);
    #end
}

fn norm_factor(squares: f32) -> f32 {
    return inverseSqrt(sum_over(THREADS, squares) / f32(p.cols) + p.epsilon);
}

#if ADDS
#read BINDING_ADDED added: array<vec4f>
#read BINDING_ADDED_WEIGHTS added_weights: array<vec4f>

fn add_rows(quads: u32) {
    var squares = 0.0;
    for (var i = thread; i < quads; i += THREADS) {
        squares += dot(added[first + i], added[first + i]);
    }
    let factor = norm_factor(squares);
    for (var i = thread; i < quads; i += THREADS) {
        source[first + i] = (source[first + i] + added[first + i] * factor * added_weights[i]) * p.scale;
    }
    storageBarrier();
}
#end

fn run(group: u32) {
    let quads = p.cols / 4;
    #if PICKS
    #read BINDING_OUTPUTS outputs: array<nib_step_output>
    first = outputs[group].row * quads;
    #else
    first = group * quads;
    #end
    #if ADDS
    add_rows(quads);
    #end
    var factor = 1.0;
    #if HAS_NORM && HELD_QUADS == 0
    var squares = 0.0;
    for (var i = thread; i < quads; i += THREADS) {
        squares += dot(source[first + i], source[first + i]);
    }
    factor = norm_factor(squares);
    #end
    #if EMIT
    let blocks = div_up(p.cols, 32);
    for (var start = 0u; start < quads; start += THREADS) {
        let i = start + thread;
        let value = select(vec4f(), value_at(min(i, quads - 1)) * factor, i < quads);
        emit(i < 8 * blocks, blocks, group, 4 * i, value, weight_at(min(i, quads - 1)));
    }
    #end
}
