// delta_chunks: Gated DeltaNet's recurrence for prompts, CHUNK tokens at a time.
//         All of a chunk's keys and queries meet the matrix as it was before the chunk. What the earlier tokens of the
//         chunk would have added follows from the dot products of their keys, so only a small triangular system is left
//         to solve in order. Then the matrix is updated once.
// Layout  shaders.h for the sources and the state. The result is f32 [row][VALUES], before its norm.
// Work    A workgroup takes NIB_DELTA_COLUMNS columns of one value head's matrix, for one run of rows. A thread holds one
//         of NIB_DELTA_PARTS parts of a column in registers.
// Sync    Three barriers a chunk. The next chunk is loaded meanwhile.
// Bound   Shared memory's bandwidth.
#version 460
#include "gpu/common.glsl"

BUFFER(BINDING_SOURCE, readonly, vec4, source);
BUFFER(BINDING_WEIGHTS, readonly, vec4, weights);
BUFFER(BINDING_ROWS, readonly, nib_step_row, rows);
BUFFER(BINDING_STATES, , float, states);
BUFFER(BINDING_CONVOLVED, readonly, vec4, convolved_quads);
BUFFER(BINDING_CONVOLVED, readonly, float, convolved);
BUFFER(BINDING_RESULT, writeonly, float, result);
#include "ops/recurrent/delta.glsl"

const uint OWN_QUADS = KEY_QUADS / NIB_DELTA_PARTS, LINE = KEY_QUADS + 1; // padded against conflicts
const uint LINE_QUADS = 2 * CHUNK * KEY_QUADS, COPIES = (LINE_QUADS + THREADS - 1) / THREADS;

// Each of these has the queries' part, and then the keys'.
shared vec4 lines[2 * CHUNK * LINE];
shared float dots[2 * CHUNK * CHUNK];     // token i with the key of token j, times the decay between them
shared float sums[2 * CHUNK * THREADS];   // each token with each thread's part of the matrix
shared vec2 gates[CHUNK];

vec4 state[OWN_QUADS], coming_lines[COPIES];
float coming_values[CHUNK];
vec2 coming_gates;
uint head, column;

// The last row stands in for those past the end, which then neither decay the matrix nor correct it.
void load_chunk(uint first, uint end) {
    UNROLLED(i, COPIES) {
        uint at = (i * THREADS + THREAD) % LINE_QUADS, line = at / KEY_QUADS, row = min(first + line % CHUNK, end - 1);
        coming_lines[i] = convolved_quads.v[row * (CHANNELS / 4) + (line / CHUNK * KEY_HEADS + key_head_of(head)) * KEY_QUADS + at % KEY_QUADS];
    }
    UNROLLED(t, CHUNK)
        coming_values[t] = convolved.v[(min(first + t, end - 1) + 1) * CHANNELS - VALUES + column];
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

void find_sums(uint first_quad) {
    UNROLLED(line, 2 * CHUNK) {
        vec4 sum = vec4(0);
        UNROLLED(i, OWN_QUADS)
            sum += state[i] * lines[line * LINE + first_quad + i];
        sums[line * THREADS + THREAD] = sum_of(sum);
    }
}

float column_sum(uint line) {
    float sum = 0;
    UNROLLED(part, NIB_DELTA_PARTS)
        sum += sums[line * THREADS + part * NIB_DELTA_COLUMNS + THREAD % NIB_DELTA_COLUMNS];
    return sum;
}

// Every part of a column solves the system, and they share out the outputs.
void finish_chunk(float values[CHUNK], uint first, uint end, uint part) {
    float corrections[CHUNK], decay = 1, own_decays[CHUNK / NIB_DELTA_PARTS];
    UNROLLED(t, CHUNK) {
        decay *= gates[t].x;
        if (t % NIB_DELTA_PARTS <= part)
            own_decays[t / NIB_DELTA_PARTS] = decay;
        float error = values[t] - decay * column_sum(CHUNK + t);
        UNROLLED(j, t)
            error -= dots[(CHUNK + t) * CHUNK + j] * corrections[j];
        corrections[t] = gates[t].y * error;
    }
    UNROLLED(i, CHUNK / NIB_DELTA_PARTS) {
        uint t = i * NIB_DELTA_PARTS + part;
        float sum = own_decays[i] * column_sum(t);
        UNROLLED(j, (i + 1) * NIB_DELTA_PARTS)
            sum += dots[t * CHUNK + j] * corrections[j];
        if (first + t < end)
            result.v[(first + t) * VALUES + column] = sum;
    }
    UNROLLED(i, OWN_QUADS)
        state[i] *= decay;
    float later_decay = 1;
    UNROLLED(back, CHUNK) {
        uint t = CHUNK - 1 - back;
        UNROLLED(i, OWN_QUADS)
            state[i] += lines[(CHUNK + t) * LINE + part * OWN_QUADS + i] * (corrections[t] * later_decay);
        later_decay *= gates[t].x;
    }
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint run = rows.v[GROUP / (VALUES / NIB_DELTA_COLUMNS)].run, first = run % NIB_RUN_COUNT_UNIT, end = first + run / NIB_RUN_COUNT_UNIT;
    if (first == end)
        return;
    uint part = THREAD / NIB_DELTA_COLUMNS, before = rows.v[first].state_before, after = rows.v[first].state_after;
    column = GROUP % (VALUES / NIB_DELTA_COLUMNS) * NIB_DELTA_COLUMNS + THREAD % NIB_DELTA_COLUMNS;
    head = column / VALUE_SIZE;
    uint own_at = MATRICES_AT + (head * KEY_SIZE + 4 * part * OWN_QUADS) * VALUE_SIZE + column % VALUE_SIZE;
    UNROLLED(i, 4 * OWN_QUADS)
        state[i / 4][i % 4] = before == NIB_NO_STATE ? 0 : states.v[before * STATE_STRIDE + own_at + i * VALUE_SIZE];
    load_chunk(first, end);
    [[dont_unroll]] for (; first < end; first += CHUNK) {
        float values[CHUNK];
        UNROLLED(t, CHUNK)
            values[t] = coming_values[t];
        share_chunk();
        if (first + CHUNK < end)
            load_chunk(first + CHUNK, end);
        barrier();
        if (THREAD < 2 * CHUNK * CHUNK)
            find_dot(THREAD / CHUNK, THREAD % CHUNK);
        find_sums(part * OWN_QUADS);
        barrier();
        finish_chunk(values, first, end, part);
        barrier();
    }
    UNROLLED(i, 4 * OWN_QUADS)
        states.v[after * STATE_STRIDE + own_at + i * VALUE_SIZE] = state[i / 4][i % 4];
}
