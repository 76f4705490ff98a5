// delta_chunks: Gated DeltaNet's recurrence for prompts, CHUNK tokens at a time.
//         All of a chunk's keys and queries meet the matrix as it was before the chunk. What the earlier tokens of the
//         chunk would have added follows from the dot products of their keys, so only a small triangular system is left
//         to solve in order. Then the matrix is updated once.
// Layout  shaders.h for the sources and the state. The result is f32 [row][VALUES], before its norm.
// Work    A workgroup takes NIB_DELTA_COLUMNS columns of one value head's matrix, for one run of rows. A thread holds one
//         of PARTS parts of two columns in registers. Part t also sums and writes what belongs to the chunk's token t.
// Sync    Four barriers a chunk. The next chunk is loaded meanwhile.
// Bound   Shared memory's bandwidth.
#version 460
#include "gpu/common.glsl"

BUFFER(BINDING_SOURCE, readonly, vec4, source);
BUFFER(BINDING_WEIGHTS, readonly, vec4, weights);
BUFFER(BINDING_ROWS, readonly, nib_step_row, rows);
BUFFER(BINDING_STATES, , vec2, states);
BUFFER(BINDING_CONVOLVED, readonly, vec4, convolved_quads);
BUFFER(BINDING_CONVOLVED, readonly, vec2, convolved_pairs);
BUFFER(BINDING_RESULT, writeonly, vec2, result);
#include "ops/recurrent/delta.glsl"

const uint PAIRS = NIB_DELTA_COLUMNS / 2, PARTS = 2 * NIB_DELTA_PARTS;
const uint OWN_QUADS = KEY_QUADS / PARTS, LINE = KEY_QUADS + 1; // padded against conflicts
const uint LINE_QUADS = 2 * CHUNK * KEY_QUADS, COPIES = (LINE_QUADS + THREADS - 1) / THREADS;

// Each of these has the queries' part, and then the keys'.
shared vec4 lines[2 * CHUNK * LINE];
shared float dots[2 * CHUNK * CHUNK];     // token i with the key of token j, times the decay between them
shared vec2 sums[2 * CHUNK * THREADS];    // each token with each thread's part of the matrix
shared vec2 errors[CHUNK * PAIRS];        // each value, less what the matrix had for its key before the chunk
shared vec2 gates[CHUNK];

mat2x4 state[OWN_QUADS];
vec4 coming_lines[COPIES];
vec2 coming_value, coming_gates;
uint head, column, part, own_token;

// The last row stands in for those past the end, which then neither decay the matrix nor correct it.
void load_chunk(uint first, uint end) {
    UNROLLED(i, COPIES) {
        uint at = (i * THREADS + THREAD) % LINE_QUADS, line = at / KEY_QUADS, row = min(first + line % CHUNK, end - 1);
        coming_lines[i] = convolved_quads.v[row * (CHANNELS / 4) + (line / CHUNK * KEY_HEADS + key_head_of(head)) * KEY_QUADS + at % KEY_QUADS];
    }
    coming_value = convolved_pairs.v[((min(first + own_token, end - 1) + 1) * CHANNELS - VALUES + column) / 2];
    if (THREAD < CHUNK)
        coming_gates = first + THREAD < end ? head_gates(first + THREAD, head) : vec2(1, 0);
}

void share_chunk() {
    UNROLLED(i, COPIES) {
        uint at = i * THREADS + THREAD;
        if (at < LINE_QUADS)
            lines[at / KEY_QUADS * LINE + at % KEY_QUADS] = coming_lines[i];
    }
    if (THREAD < CHUNK)
        gates[THREAD] = coming_gates;
}

void find_dot(uint line, uint j) {
    vec4 sum = vec4(0);
    UNROLLED(i, KEY_QUADS)
        sum += lines[line * LINE + i] * lines[(CHUNK + j) * LINE + i];
    float decay = j <= line % CHUNK ? 1 : 0;
    UNROLLED(t, CHUNK)
        decay *= t > j && t <= line % CHUNK ? gates[t].x : 1;
    dots[line * CHUNK + j] = sum_of(sum) * decay;
}

void find_sums() {
    UNROLLED(line, 2 * CHUNK) {
        vec2 sum = vec2(0);
        UNROLLED(i, OWN_QUADS)
            sum += lines[line * LINE + part * OWN_QUADS + i] * state[i];
        sums[line * THREADS + THREAD] = sum;
    }
}

vec2 sum_parts(uint line) {
    vec2 sum = vec2(0);
    UNROLLED(other, PARTS)
        sum += sums[line * THREADS + other * PAIRS + THREAD % PAIRS];
    return sum;
}

// Every part solves the system. Returns what the chunk's corrections add to its own token's output.
vec2 correct() {
    vec2 corrections[CHUNK], added = vec2(0);
    float decay = 1;
    UNROLLED(t, CHUNK) {
        vec2 error = errors[t * PAIRS + THREAD % PAIRS];
        UNROLLED(j, t)
            error -= dots[(CHUNK + t) * CHUNK + j] * corrections[j];
        corrections[t] = gates[t].y * error;
        added += dots[own_token * CHUNK + t] * corrections[t];
    }
    UNROLLED(back, CHUNK) {
        corrections[CHUNK - 1 - back] *= decay;
        decay *= gates[CHUNK - 1 - back].x;
    }
    UNROLLED(i, OWN_QUADS) {
        state[i] *= decay;
        UNROLLED(t, CHUNK)
            state[i] += outerProduct(lines[(CHUNK + t) * LINE + part * OWN_QUADS + i], corrections[t]);
    }
    return added;
}

void run_chunks(uint first, uint end) {
    load_chunk(first, end);
    [[dont_unroll]] for (; first < end; first += CHUNK) {
        vec2 value = coming_value;
        share_chunk();
        if (first + CHUNK < end)
            load_chunk(first + CHUNK, end);
        barrier();
        if (THREAD < 2 * CHUNK * CHUNK)
            find_dot(THREAD / CHUNK, THREAD % CHUNK);
        find_sums();
        float decay = 1;
        UNROLLED(t, CHUNK)
            decay *= t <= own_token ? gates[t].x : 1;
        barrier();
        vec2 recalled = decay * sum_parts(own_token);
        if (part < CHUNK)
            errors[THREAD] = value - decay * sum_parts(CHUNK + own_token);
        barrier();
        recalled += correct();
        if (part < CHUNK && first + part < end)
            result.v[((first + part) * VALUES + column) / 2] = recalled;
        barrier();
    }
}

// Where the state is next kept: after each draft, or at a checkpoint, which is mostly near the end, or else at the end.
uint next_stop(uint first, uint end) {
    if (rows.v[min(first + 1, end - 1)].state_after != rows.v[first].state_after)
        return first + 1;
    while (rows.v[end - 1].state_after != rows.v[first].state_after)
        end -= rows.v[end - 1].position % NIB_PAGE_TOKENS + 1;
    return end;
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint run = rows.v[GROUP / (VALUES / NIB_DELTA_COLUMNS)].run, first = run % NIB_RUN_COUNT_UNIT, end = first + run / NIB_RUN_COUNT_UNIT;
    if (first == end)
        return;
    uint before = rows.v[first].state_before;
    part = THREAD / PAIRS;
    own_token = part % CHUNK;
    column = GROUP % (VALUES / NIB_DELTA_COLUMNS) * NIB_DELTA_COLUMNS + THREAD % PAIRS * 2;
    head = column / VALUE_SIZE;
    uint own_at = MATRICES_AT + (head * KEY_SIZE + 4 * part * OWN_QUADS) * VALUE_SIZE + column % VALUE_SIZE;
    UNROLLED(i, 4 * OWN_QUADS) {
        vec2 pair = before == NIB_NO_STATE ? vec2(0) : states.v[(before * STATE_STRIDE + own_at + i * VALUE_SIZE) / 2];
        state[i / 4][0][i % 4] = pair.x;
        state[i / 4][1][i % 4] = pair.y;
    }
    [[dont_unroll]] while (first < end) {
        uint stop = next_stop(first, end), after = rows.v[first].state_after;
        run_chunks(first, stop);
        UNROLLED(i, 4 * OWN_QUADS)
            states.v[(after * STATE_STRIDE + own_at + i * VALUE_SIZE) / 2] = vec2(state[i / 4][0][i % 4], state[i / 4][1][i % 4]);
        first = stop;
    }
}
