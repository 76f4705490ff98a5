// delta_step: all of Gated DeltaNet between its two products, a token at a time. It is for decoding.
// Layout  shaders.h for the source and the state. The result is the next product's activations, or f32 [row][VALUES].
// Work    A workgroup takes one value head for one run of rows, and holds its matrix in registers: a thread has four
//         columns of one of PARTS runs of its rows. It saves the state after each row that is the last to name its slot.
// Sync    For each token three barriers: after the convolution, after the parts' sums, and after the correction.
// Bound   Latency for few sequences, memory for many.
#include "gpu/common.wgsl"
#include "kernels/product/activations.wgsl"
#include "ops/recurrent/taps.wgsl"
#include "ops/recurrent/delta.wgsl"
#let PARTS = THREADS / VALUE_QUADS, OWN_QUADS = KEY_QUADS / PARTS, LONGEST_RUN = VALUE_QUADS
#include "gpu/reduce.wgsl"
#if EMIT
#include "kernels/product/emit.wgsl"
#else
#write BINDING_RESULT result: array<vec4f>
#end

var<workgroup> convolved: array<vec4f, 2 * KEY_QUADS + VALUE_QUADS>; // the query, the key and the value, before any norm
var<workgroup> key_sums: array<vec4f, THREADS>;
var<workgroup> query_sums: array<vec4f, THREADS>;
var<workgroup> part_dots: array<vec4f, PARTS>; // q.q, k.k and q.k
var<workgroup> corrections: array<vec4f, VALUE_QUADS>;

var<private> state: array<mat4x4f, OWN_QUADS>; // a column of each is four values of one row
var<private> keys: array<vec4f, OWN_QUADS>;

// Of the heads that share a key head, the first saves its channels.
fn convolve_head(row: u32, earlier: u32, head: u32, slots: vec2u, saves: bool) {
    let key_head = key_head_of(head);
    let is_first = select(head % (VALUE_HEADS / KEY_HEADS) == 0, head < KEY_HEADS, ARE_HEADS_TILED != 0);
    for (var i = thread; i < 2 * KEY_QUADS + VALUE_QUADS; i += THREADS) {
        let is_value = i >= 2 * KEY_QUADS;
        let quad = select((i / KEY_QUADS * KEY_HEADS + key_head) * KEY_QUADS + i % KEY_QUADS,
                          2 * (KEY_HEADS - 1) * KEY_QUADS + head * VALUE_QUADS + i, is_value);
        let sum = convolve(row, earlier, quad, slots, saves && (is_value || is_first));
        convolved[i] = sum * sigmoid(sum);
    }
}

fn sum_own_part(first: u32) {
    var key_sum = vec4f();
    var query_sum = vec4f();
    var dots = vec4f();
    #for i OWN_QUADS
        let query = convolved[first + i];
        keys[i] = convolved[KEY_QUADS + first + i];
        key_sum += state[i] * keys[i];
        query_sum += state[i] * query;
        dots += vec4f(dot(query, query), dot(keys[i], keys[i]), dot(query, keys[i]), 0);
    #end
    key_sums[thread] = key_sum;
    query_sums[thread] = query_sum;
    if thread % VALUE_QUADS == 0 {
        part_dots[thread / VALUE_QUADS] = dots;
    }
}

// For the first VALUE_QUADS threads. Returns four outputs, and leaves what the matrix gains for each unit of the key.
fn correct(gates: vec2f) -> vec4f {
    var key_sum = vec4f();
    var query_sum = vec4f();
    var dots = vec4f();
    #for part PARTS
        key_sum += key_sums[part * VALUE_QUADS + thread];
        query_sum += query_sums[part * VALUE_QUADS + thread];
        dots += part_dots[part];
    #end
    let factors = inverseSqrt((dots.xy + 1e-6) * vec2f(f32(KEY_SIZE), 1));
    let correction = factors.y * gates.y * (convolved[2 * KEY_QUADS + thread] - gates.x * factors.y * key_sum);
    corrections[thread] = correction;
    return factors.x * (gates.x * query_sum + dots.z * correction);
}

fn run(group: u32) {
    let head = group % VALUE_HEADS;
    #if ROWS_ARE_RUNS
    let first_row = group / VALUE_HEADS;
    let count = 1u;
    #else
    let first_row = rows[group / VALUE_HEADS].run % NIB_RUN_COUNT_UNIT;
    let count = rows[group / VALUE_HEADS].run / NIB_RUN_COUNT_UNIT;
    #end
    if count == 0 {
        return;
    }
    var slots = vec2u(rows[first_row].state_before, rows[first_row].state_after);
    let quad = thread % VALUE_QUADS;
    let first = thread / VALUE_QUADS * OWN_QUADS;
    let column = head * VALUE_SIZE + 4 * quad;
    let own_at = MATRICES_AT / 4 + (head * KEY_SIZE + 4 * first) * VALUE_QUADS + quad;
    let finishes = thread < VALUE_QUADS;
    if slots.x != NIB_NO_STATE {
        #for i 4 * OWN_QUADS
            state[i / 4][i % 4] = states[slots.x * (STATE_STRIDE / 4) + own_at + i * VALUE_QUADS];
        #end
    }

    for (var t = 0u; t < count; t++) {
        let row = first_row + t;
        let gates = head_gates(row, head);
        let gains = output_gates(row, head, quad);
        let next_slot = select(NIB_NO_STATE, rows[min(row + 1, first_row + count - 1)].state_after, t + 1 < count);
        convolve_head(row, t, head, slots, next_slot != slots.y);
        workgroupBarrier();
        sum_own_part(first);
        workgroupBarrier();
        var value = vec4f();
        if finishes {
            value = correct(gates);
        }
        workgroupBarrier();
        #for i 4 * OWN_QUADS
            state[i / 4][i % 4] = gates.x * state[i / 4][i % 4] + corrections[quad] * keys[i / 4][i % 4];
        #end
        value *= gains * inverseSqrt(sum_over(VALUE_QUADS, dot(value, value)) / f32(VALUE_SIZE) + p.epsilon);
        #if EMIT
        emit(finishes, VALUES / 32, row, column, value, vec4f(1));
        #else
        if finishes {
            result[(row * VALUES + column) / 4] = value;
        }
        #end
        if next_slot != slots.y {
            #for i 4 * OWN_QUADS
                states[slots.y * (STATE_STRIDE / 4) + own_at + i * VALUE_QUADS] = state[i / 4][i % 4];
            #end
        }
        slots.y = next_slot;
    }
}
