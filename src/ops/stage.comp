// stage: f32 rows to a product's activations, through any norm. It is for rows whose producer could not emit them.
// Layout  The source is f32 [rows][cols]; activations.glsl for the result. PICKS takes the rows of the step's outputs,
//         and GATHERS takes the columns in the reader's order. ADDS first adds other rows, through a norm of their own,
//         to the source; or else it adds a product's PARTS, which are f32 [part][rows][cols].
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
    if (PARTS > 0) {
        vec4 sum = added.v[first + i];
        UNROLLED(part, PARTS - 1)
            sum += added.v[(part + 1) * p.rows * quads + first + i];
        return source.v[first + i] + sum * p.scale;
    }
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

// The sum of x and the largest y. With a second round of shuffles, where a subgroup can hold all the subgroups' results.
vec2 over_workgroup(vec2 v) {
#ifdef SUBGROUPS
    if (THREADS > SUBGROUP && THREADS <= SUBGROUP * SUBGROUP) {
        run_parts[gl_SubgroupID].xy = vec2(subgroupAdd(v.x), EMIT == NIB_ACT_F16 ? subgroupMax(v.y) : 0);
        barrier();
        v = gl_SubgroupInvocationID < THREADS / SUBGROUP ? run_parts[gl_SubgroupInvocationID].xy : vec2(0);
        return vec2(subgroupAdd(v.x), EMIT == NIB_ACT_F16 ? subgroupMax(v.y) : 0);
    }
#endif
    return vec2(reduce_over(THREADS, v.xxxx, false).x, EMIT == NIB_ACT_F16 ? reduce_over(THREADS, v.yyyy, true).x : 0);
}

float divisor_for(float largest) {
    return max(largest / 32768, 1e-30);
}

uint padded_quads() {
    return div_up(p.cols, NIB_F16_ROW_MULTIPLE) * (NIB_F16_ROW_MULTIPLE / 4);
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
        float divisor = divisor_for(reduce_over(THREADS, vec4(largest, 0, 0, 0), true).x * factor);
        uint padded = padded_quads();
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

// Everything is loaded at once and held. Unless the result is NIB_ACT_F16, its reader divides for the norm.
void convert_held() {
    const uint COUNT = HELD_QUADS + uint(HELD_QUADS == 0);
    vec4 values[COUNT], more[COUNT], more_weights[COUNT], weights[COUNT];
    float squares = 0;
    UNROLLED(u, COUNT) {
        uint i = min(u * THREADS + THREAD, quads - 1);
        values[u] = ADDS ? source.v[first + i] : own_value(i);
        weights[u] = weight_at(i);
        if (ADDS) {
            more[u] = added.v[first + i];
            more_weights[u] = added_weights.v[i];
            squares += u * THREADS + THREAD < quads ? dot(more[u], more[u]) : 0;
        }
    }
    float factor = ADDS ? inversesqrt(over_workgroup(vec2(squares, 0)).x / p.cols + p.epsilon) : 0;
    vec2 sizes = vec2(0);
    UNROLLED(u, COUNT) {
        uint i = u * THREADS + THREAD, blocks = div_up(p.cols, 32);
        values[u] = i >= quads ? vec4(0) : ADDS ? (values[u] + more[u] * factor * more_weights[u]) * p.scale : values[u];
        if (i < quads && (ADDS || PARTS > 0))
            total.v[first + i] = values[u];
        if (EMIT == NIB_ACT_F16)
            sizes = vec2(sizes.x + dot(values[u], values[u]), max(sizes.y, max_of(abs(values[u] * weights[u]))));
        else
            emit(i < 8 * blocks, blocks, GROUP, 4 * i, values[u], weights[u], uvec4(0));
    }
    if (EMIT != NIB_ACT_F16)
        return;
    if (ADDS)
        barrier();
    sizes = over_workgroup(sizes);
    factor = HAS_NORM ? inversesqrt(sizes.x / p.cols + p.epsilon) : 1;
    UNROLLED(u, COUNT)
        if (u * THREADS + THREAD < padded_quads())
            emit_halves(p.cols, GROUP, 4 * (u * THREADS + THREAD), values[u] * factor * weights[u], divisor_for(sizes.y * factor));
}

void main() {
    if (GROUP >= p.groups)
        return;
    quads = p.cols / 4;
    first = (PICKS ? outputs.v[GROUP].row : GROUP) * quads;
    if (HELD_QUADS > 0) {
        convert_held();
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
    if (ADDS || PARTS > 0) {
        memoryBarrierBuffer(); // others may still have to read what this thread writes
        barrier();
        for (uint i = THREAD; i < quads; i += THREADS)
            total.v[first + i] = own_value(i);
    }
}
