// delta_step: all of Gated DeltaNet between its two products, a token at a time. It is for decoding.
// Layout  shaders.h for the source and the state. The result is the next product's activations, or f32 [row][VALUES].
// Work    A workgroup takes one value head for one run of rows, and holds its matrix in registers: a thread has four
//         columns of one of PARTS runs of its rows. It saves the state after each row that is the last to name its slot.
// Sync    For each token three barriers: after the convolution, after the parts' sums, and after the correction.
// Bound   Latency for few sequences, memory for many.
#version 460
#include "gpu/common.glsl"
#include "kernels/product/activations.glsl"
#include "ops/recurrent/taps.glsl"
#include "ops/recurrent/delta.glsl"

const uint PARTS = THREADS / VALUE_QUADS, OWN_QUADS = KEY_QUADS / PARTS, LONGEST_RUN = VALUE_QUADS;
#include "gpu/reduce.glsl"
#include "kernels/product/emit.glsl"

BUFFER(BINDING_RESULT, writeonly, vec4, result);

shared vec4 convolved[2 * KEY_QUADS + VALUE_QUADS]; // the query, the key and the value, before any norm
shared vec4 key_sums[THREADS], query_sums[THREADS];
shared vec4 part_dots[PARTS]; // q.q, k.k and q.k
shared vec4 corrections[VALUE_QUADS];

mat4 state[OWN_QUADS]; // a column of each is four values of one row

// Of the heads that share a key head, the first saves its channels.
void convolve_head(uint row, uint earlier, uint head, uvec2 slots, bool saves) {
    uint key_head = key_head_of(head);
    bool is_first = ARE_HEADS_TILED ? head < KEY_HEADS : head % (VALUE_HEADS / KEY_HEADS) == 0;
    for (uint i = THREAD; i < 2 * KEY_QUADS + VALUE_QUADS; i += THREADS) {
        bool is_value = i >= 2 * KEY_QUADS;
        uint quad = is_value ? 2 * (KEY_HEADS - 1) * KEY_QUADS + head * VALUE_QUADS + i : (i / KEY_QUADS * KEY_HEADS + key_head) * KEY_QUADS + i % KEY_QUADS;
        vec4 sum = convolve(row, earlier, quad, slots, saves && (is_value || is_first));
        convolved[i] = sum * sigmoid(sum);
    }
}

void sum_own_part(uint first) {
    vec4 key_sum = vec4(0), query_sum = vec4(0), dots = vec4(0);
    UNROLLED(i, OWN_QUADS) {
        vec4 query = convolved[first + i], key = convolved[KEY_QUADS + first + i];
        key_sum += state[i] * key;
        query_sum += state[i] * query;
        dots.xyz += vec3(dot(query, query), dot(key, key), dot(query, key));
    }
    key_sums[THREAD] = key_sum;
    query_sums[THREAD] = query_sum;
    if (THREAD % VALUE_QUADS == 0)
        part_dots[THREAD / VALUE_QUADS] = dots;
}

// For the first VALUE_QUADS threads. Returns four outputs, and leaves what the matrix gains for each unit of the key.
vec4 correct(vec2 gates) {
    vec4 key_sum = vec4(0), query_sum = vec4(0), dots = vec4(0);
    UNROLLED(part, PARTS) {
        key_sum += key_sums[part * VALUE_QUADS + THREAD];
        query_sum += query_sums[part * VALUE_QUADS + THREAD];
        dots += part_dots[part];
    }
    vec2 factors = inversesqrt((dots.xy + 1e-6) * vec2(KEY_SIZE, 1));
    vec4 correction = factors.y * gates.y * (convolved[2 * KEY_QUADS + THREAD] - gates.x * factors.y * key_sum);
    corrections[THREAD] = correction;
    return factors.x * (gates.x * query_sum + dots.z * correction);
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint head = GROUP % VALUE_HEADS, run = ROWS_ARE_RUNS ? GROUP / VALUE_HEADS + NIB_RUN_COUNT_UNIT : rows.v[GROUP / VALUE_HEADS].run;
    uint first_row = run % NIB_RUN_COUNT_UNIT, count = ROWS_ARE_RUNS ? 1 : run / NIB_RUN_COUNT_UNIT;
    if (count == 0)
        return;
    uvec2 slots = uvec2(rows.v[first_row].state_before, rows.v[first_row].state_after);
    uint quad = THREAD % VALUE_QUADS, first = THREAD / VALUE_QUADS * OWN_QUADS, column = head * VALUE_SIZE + 4 * quad;
    uint own_at = MATRICES_AT / 4 + (head * KEY_SIZE + 4 * first) * VALUE_QUADS + quad;
    bool finishes = THREAD < VALUE_QUADS;
    uvec4 places = load_places(column);
    UNROLLED(i, 4 * OWN_QUADS)
        state[i / 4][i % 4] = slots.x == NIB_NO_STATE ? vec4(0) : states.v[slots.x * (STATE_STRIDE / 4) + own_at + i * VALUE_QUADS];

    for (uint t = 0; t < count; t++) {
        uint row = first_row + t;
        vec2 gates = head_gates(row, head);
        vec4 gains = output_gates(row, head, quad), value = vec4(0), keys[OWN_QUADS];
        uint next_slot = t + 1 < count ? rows.v[row + 1].state_after : NIB_NO_STATE;
        convolve_head(row, t, head, slots, next_slot != slots.y);
        barrier();
        sum_own_part(first);
        UNROLLED(i, OWN_QUADS)
            keys[i] = convolved[KEY_QUADS + first + i];
        barrier();
        if (finishes)
            value = correct(gates);
        barrier();
        UNROLLED(i, OWN_QUADS)
            state[i] = gates.x * state[i] + outerProduct(corrections[quad], keys[i]);
        value *= gains * inversesqrt(reduce_over(VALUE_QUADS, vec4(dot(value, value)), false).x / VALUE_SIZE + p.epsilon);
        if (EMIT != NIB_ACT_NONE)
            emit(finishes, VALUES / 32, row, column, value, vec4(1), places);
        else if (finishes)
            result.v[(row * VALUES + column) / 4] = value;
        if (next_slot != slots.y)
            UNROLLED(i, 4 * OWN_QUADS)
                states.v[slots.y * (STATE_STRIDE / 4) + own_at + i * VALUE_QUADS] = state[i / 4][i % 4];
        slots.y = next_slot;
    }
}
