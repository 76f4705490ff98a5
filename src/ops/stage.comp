// stage: f32 rows to a product's activations, through any norm. It is for rows whose producer could not emit them.
// Layout  The source is f32 [rows][cols]; activations.glsl for the result. PICKS takes the rows of the step's outputs,
//         and GATHERS takes the columns in the reader's order. ADDS first adds other rows, through a norm of their own,
//         to the source.
// Work    A workgroup takes a row, and a thread four values at a time.
// Sync    A sum over the workgroup for the norm, and sums and maxima over each block.
// Bound   Memory.
#version 460
#include "gpu/common.glsl"
#include "kernels/product/activations.glsl"

const bool SCATTERS = false;
const uint LONGEST_RUN = THREADS;
#include "gpu/reduce.glsl"
#include "kernels/product/emit.glsl"

BUFFER(BINDING_SOURCE, readonly, vec4, source);
BUFFER(BINDING_NORM_WEIGHTS, readonly, vec4, norm_weights);
BUFFER(BINDING_OUTPUTS, readonly, nib_step_output, outputs);
BUFFER(BINDING_ADDED, readonly, vec4, added);
BUFFER(BINDING_ADDED_WEIGHTS, readonly, vec4, added_weights);
BUFFER(BINDING_TOTAL, writeonly, vec4, total); // the source again
BUFFER(BINDING_ORDER, readonly, uvec4, order);

uint first, quads;
float added_factor;

vec4 own_value(uint i) {
    return ADDS ? (source.v[first + i] + added.v[first + i] * added_factor * added_weights.v[i]) * p.scale : source.v[first + i];
}

vec4 value_at(uint i) {
    if (i >= quads)
        return vec4(0);
    if (!GATHERS)
        return own_value(i);
    vec4 value;
    UNROLLED(j, 4)
        value[j] = own_value(order.v[i][j] / 4)[order.v[i][j] % 4];
    return value;
}

vec4 weight_at(uint i) {
    vec4 weight = HAS_NORM ? norm_weights.v[min(i, quads - 1)] : vec4(1);
    if (HAS_NORM && GATHERS)
        UNROLLED(j, 4)
            weight[j] = norm_weights.v[order.v[min(i, quads - 1)][j] / 4][order.v[min(i, quads - 1)][j] % 4];
    return weight;
}

float norm_factor(float squares) {
    return inversesqrt(reduce_over(THREADS, vec4(squares, 0, 0, 0), false).x / p.cols + p.epsilon);
}

// With a second round of shuffles, where a subgroup can hold all the subgroups' sums.
float sum_over_workgroup(float value) {
#ifdef SUBGROUPS
    if (THREADS > SUBGROUP && THREADS <= SUBGROUP * SUBGROUP) {
        run_parts[gl_SubgroupID].x = subgroupAdd(value);
        barrier();
        return subgroupAdd(gl_SubgroupInvocationID < THREADS / SUBGROUP ? run_parts[gl_SubgroupInvocationID].x : 0);
    }
#endif
    return reduce_over(THREADS, vec4(value, 0, 0, 0), false).x;
}

void write_activations() {
    float squares = 0, largest = 0, factor = 1;
    if (HAS_NORM || EMIT == NIB_ACT_F16) {
        for (uint start = THREAD; start < quads; start += 4 * THREADS) {
            UNROLLED(u, 4) {
                vec4 value = value_at(start + u * THREADS);
                squares += dot(value, value);
                largest = max(largest, max_of(abs(value * weight_at(start + u * THREADS))));
            }
        }
    }
    if (HAS_NORM)
        factor = norm_factor(squares);
    if (EMIT == NIB_ACT_F16) {
        float divisor = max(reduce_over(THREADS, vec4(largest, 0, 0, 0), true).x * factor / 32768, 1e-30);
        uint padded = div_up(p.cols, NIB_F16_ROW_MULTIPLE) * (NIB_F16_ROW_MULTIPLE / 4);
        for (uint start = THREAD; start < padded; start += 4 * THREADS) {
            vec4 values[4];
            UNROLLED(u, 4)
                values[u] = value_at(start + u * THREADS) * factor * weight_at(start + u * THREADS);
            UNROLLED(u, 4)
                if (start + u * THREADS < padded)
                    emit_halves(p.cols, GROUP, 4 * (start + u * THREADS), values[u], divisor);
        }
        return;
    }
    uint blocks = div_up(p.cols, 32);
    for (uint start = 0; start < quads; start += THREADS) {
        uint i = start + THREAD;
        emit(i < 8 * blocks, blocks, GROUP, 4 * i, value_at(i) * factor, weight_at(i), uvec4(0));
    }
}

// For a few rows latency is the bound. So everything is loaded at once and held, and the reader divides for the norm.
void add_held() {
    const uint COUNT = HELD_QUADS + uint(HELD_QUADS == 0);
    vec4 values[COUNT], more[COUNT], more_weights[COUNT], weights[COUNT];
    float squares = 0;
    UNROLLED(u, COUNT) {
        uint i = min(u * THREADS + THREAD, quads - 1);
        values[u] = source.v[first + i];
        more[u] = added.v[first + i];
        more_weights[u] = added_weights.v[i];
        weights[u] = weight_at(i);
        squares += u * THREADS + THREAD < quads ? dot(more[u], more[u]) : 0;
    }
    float factor = inversesqrt(sum_over_workgroup(squares) / p.cols + p.epsilon);
    UNROLLED(u, COUNT) {
        uint i = u * THREADS + THREAD, blocks = div_up(p.cols, 32);
        vec4 value = i < quads ? (values[u] + more[u] * factor * more_weights[u]) * p.scale : vec4(0);
        if (i < quads)
            total.v[first + i] = value;
        emit(i < 8 * blocks, blocks, GROUP, 4 * i, value, weights[u], uvec4(0));
    }
}

void main() {
    if (GROUP >= p.groups)
        return;
    quads = p.cols / 4;
    first = (PICKS ? outputs.v[GROUP].row : GROUP) * quads;
    if (HELD_QUADS > 0) {
        add_held();
        return;
    }
    if (ADDS) {
        float squares = 0;
        for (uint i = THREAD; i < quads; i += THREADS)
            squares += dot(added.v[first + i], added.v[first + i]);
        added_factor = norm_factor(squares);
    }
    if (EMIT != NIB_ACT_NONE)
        write_activations();
    if (ADDS) {
        memoryBarrierBuffer(); // others may still have to read what this thread writes
        barrier();
        for (uint i = THREAD; i < quads; i += THREADS)
            total.v[first + i] = own_value(i);
    }
}
