// delta_step: all of Gated DeltaNet between its two products, a token at a time. It is for decoding.
// Layout  shaders.h for the source and the state. The result is the next product's activations, or f32 [row][VALUES].
// Work    A workgroup takes one value head for one run of rows, and holds its matrix in registers: a thread has four
//         columns of one of PARTS runs of its rows. It saves the state after each row that is the last to name its slot.
//         What does not depend on the matrix is done for TOGETHER tokens at once, by different threads.
// Sync    A barrier after the convolution, and for each token one after the parts' sums and one after the correction.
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

const uint HEAD_QUADS = 2 * KEY_QUADS + VALUE_QUADS;

shared vec4 convolved[TOGETHER * HEAD_QUADS]; // each token's query, key and value, before any norm
shared vec2 token_gates[TOGETHER];
shared uint token_slots[TOGETHER];
shared vec4 key_sums[THREADS], query_sums[THREADS];
shared vec4 part_dots[PARTS]; // q.q, k.k and q.k
shared vec4 corrections[VALUE_QUADS];

mat4 state[OWN_QUADS]; // a column of each is four values of one row

uint first_row, count;

// Where the state after one of the run's tokens is to be saved, or NIB_NO_STATE.
uint slot_after(uint t) {
    uint slot = rows.v[first_row + t].state_after;
    return !ROWS_ARE_RUNS && t + 1 < count && rows.v[first_row + min(t + 1, count - 1)].state_after == slot ? NIB_NO_STATE : slot;
}

// Of the heads that share a key head, the first saves its channels.
void convolve_head(uint start, uint tokens, uint head, uint slot_before) {
    uint key_head = key_head_of(head);
    bool is_first = ARE_HEADS_TILED ? head < KEY_HEADS : head % (VALUE_HEADS / KEY_HEADS) == 0;
    for (uint at = THREAD; at < tokens * HEAD_QUADS; at += THREADS) {
        uint t = start + (TOGETHER == 1 ? 0 : at / HEAD_QUADS), i = at % HEAD_QUADS, slot = slot_after(t);
        bool is_value = i >= 2 * KEY_QUADS;
        uint quad = is_value ? 2 * (KEY_HEADS - 1) * KEY_QUADS + head * VALUE_QUADS + i : (i / KEY_QUADS * KEY_HEADS + key_head) * KEY_QUADS + i % KEY_QUADS;
        vec4 sum = convolve(first_row + t, t, quad, uvec2(slot_before, slot), slot != NIB_NO_STATE && (is_value || is_first));
        convolved[at] = sum * sigmoid(sum);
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

// For VALUE_QUADS threads. Returns four outputs, and leaves what the matrix gains for each unit of the key.
vec4 correct(uint t, uint quad) {
    vec4 key_sum = vec4(0), query_sum = vec4(0), dots = vec4(0);
    UNROLLED(part, PARTS) {
        key_sum += key_sums[part * VALUE_QUADS + quad];
        query_sum += query_sums[part * VALUE_QUADS + quad];
        dots += part_dots[part];
    }
    vec2 gates = token_gates[t], factors = inversesqrt((dots.xy + 1e-6) * vec2(KEY_SIZE, 1));
    vec4 correction = factors.y * gates.y * (convolved[t * HEAD_QUADS + 2 * KEY_QUADS + quad] - gates.x * factors.y * key_sum);
    corrections[quad] = correction;
    return factors.x * (gates.x * query_sum + dots.z * correction);
}

// The threads of part t return the token's outputs, and the others `value`.
vec4 take_token(uint t, uint own_at, vec4 value) {
    uint quad = THREAD % VALUE_QUADS, part = THREAD / VALUE_QUADS, first = t * HEAD_QUADS + part * OWN_QUADS, slot = token_slots[t];
    float decay = token_gates[t].x;
    vec4 keys[OWN_QUADS];
    sum_own_part(first);
    barrier();
    if (part == t)
        value = correct(t, quad);
    UNROLLED(i, OWN_QUADS) // only now, since correcting needs the most registers
        keys[i] = convolved[KEY_QUADS + first + i];
    barrier();
    UNROLLED(i, OWN_QUADS)
        state[i] = decay * state[i] + outerProduct(corrections[quad], keys[i]);
    if (slot != NIB_NO_STATE)
        UNROLLED(i, 4 * OWN_QUADS)
            states.v[slot * (STATE_STRIDE / 4) + own_at + i * VALUE_QUADS] = state[i / 4][i % 4];
    return value;
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint head = GROUP % VALUE_HEADS, run = ROWS_ARE_RUNS ? GROUP / VALUE_HEADS + NIB_RUN_COUNT_UNIT : rows.v[GROUP / VALUE_HEADS].run;
    first_row = run % NIB_RUN_COUNT_UNIT;
    count = ROWS_ARE_RUNS ? 1 : run / NIB_RUN_COUNT_UNIT;
    if (count == 0)
        return;
    uint slot_before = rows.v[first_row].state_before;
    uint quad = THREAD % VALUE_QUADS, part = THREAD / VALUE_QUADS, column = head * VALUE_SIZE + 4 * quad;
    uint own_at = MATRICES_AT / 4 + (head * KEY_SIZE + 4 * part * OWN_QUADS) * VALUE_QUADS + quad;
    uvec4 places = load_places(column);
    UNROLLED(i, 4 * OWN_QUADS)
        state[i / 4][i % 4] = slot_before == NIB_NO_STATE ? vec4(0) : states.v[slot_before * (STATE_STRIDE / 4) + own_at + i * VALUE_QUADS];

    for (uint start = 0; start < count; start += TOGETHER) {
        uint tokens = TOGETHER == 1 ? 1 : min(count - start, TOGETHER), row = first_row + start + min(part, tokens - 1);
        uint from_end = THREADS - 1 - THREAD; // the last threads have the least to convolve
        vec4 gains = output_gates(row, head, quad), value = vec4(0);
        if (from_end < tokens) {
            token_gates[from_end] = head_gates(first_row + start + from_end, head);
            token_slots[from_end] = slot_after(start + from_end);
        }
        convolve_head(start, tokens, head, slot_before);
        barrier();
        for (uint t = 0; t < tokens; t++)
            value = take_token(t, own_at, value);
        value *= gains * inversesqrt(reduce_over(VALUE_QUADS, vec4(dot(value, value)), false).x / VALUE_SIZE + p.epsilon);
        if (EMIT != NIB_ACT_NONE)
            emit(part < tokens, VALUES / 32, row, column, value, vec4(1), places);
        else if (part < tokens)
            result.v[(row * VALUES + column) / 4] = value;
    }
}
