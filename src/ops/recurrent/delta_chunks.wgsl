// delta_chunks: Gated DeltaNet's recurrence for prompts, CHUNK tokens at a time.
//         All of a chunk's keys and queries meet the matrix as it was before the chunk. What the earlier tokens of the
//         chunk would have added follows from the dot products of their keys, so only a small triangular system is left
//         to solve in order. Then the matrix is updated once.
// Layout  shaders.h for the sources and the state. The result is f32 [row][VALUES], before its norm.
// Work    A workgroup takes NIB_DELTA_COLUMNS columns of one value head's matrix, for one run of rows. A thread holds one
//         of NIB_DELTA_PARTS parts of a column in registers.
// Sync    Three barriers a chunk. The next chunk is loaded meanwhile.
// Bound   Shared memory's bandwidth.
#include "gpu/common.wgsl"

#read BINDING_SOURCE source: array<vec4f>
#read BINDING_WEIGHTS weights: array<vec4f>
#read BINDING_ROWS rows: array<nib_step_row>
#write BINDING_STATES states: array<f32>
#read BINDING_CONVOLVED convolved: array<vec4f>
#write BINDING_RESULT result: array<f32>
#include "ops/recurrent/delta.wgsl"
#let OWN_QUADS = KEY_QUADS / NIB_DELTA_PARTS, LINE = KEY_QUADS + 1, LINE_QUADS = 2 * CHUNK * KEY_QUADS, COPIES = (LINE_QUADS + THREADS - 1) / THREADS

// Each of these has the queries' part, and then the keys'. Lines are padded against conflicts.
var<workgroup> lines: array<vec4f, 2 * CHUNK * LINE>;
var<workgroup> dots: array<f32, 2 * CHUNK * CHUNK>;   // token i with the key of token j, times the decay between them
var<workgroup> sums: array<f32, 2 * CHUNK * THREADS>; // each token with each thread's part of the matrix
var<workgroup> gates: array<vec2f, CHUNK>;

var<private> state: array<vec4f, OWN_QUADS>;
var<private> coming_lines: array<vec4f, COPIES>;
var<private> coming_values: array<f32, CHUNK>;
var<private> coming_gates: vec2f;
var<private> column: u32;

// The last row stands in for those past the end, which then neither decay the matrix nor correct it.
fn load_chunk(first: u32, end: u32) {
    let head = column / VALUE_SIZE;
    #for i COPIES
        let at = (i * THREADS + thread) % LINE_QUADS;
        let row = min(first + at / KEY_QUADS % CHUNK, end - 1);
        coming_lines[i] = convolved[row * (CHANNELS / 4) + (at / KEY_QUADS / CHUNK * KEY_HEADS + key_head_of(head)) * KEY_QUADS + at % KEY_QUADS];
    #end
    #for t CHUNK
        coming_values[t] = convolved[((min(first + t, end - 1) + 1) * CHANNELS - VALUES + column) / 4][column % 4];
    #end
    if thread < CHUNK {
        coming_gates = select(vec2f(1, 0), head_gates(min(first + thread, end - 1), head), first + thread < end);
    }
}

fn share_chunk() {
    #for i COPIES
        let at = i * THREADS + thread;
        if at < LINE_QUADS {
            lines[at / KEY_QUADS * LINE + at % KEY_QUADS] = coming_lines[i];
        }
    #end
    if thread < CHUNK {
        gates[thread] = coming_gates;
    }
}

fn find_dot(line: u32, j: u32) {
    var sum = vec4f();
    #for i KEY_QUADS
        sum += lines[line * LINE + i] * lines[(CHUNK + j) * LINE + i];
    #end
    var decay = f32(j <= line % CHUNK);
    #for t CHUNK
        decay *= select(1, gates[t].x, t > j && t <= line % CHUNK);
    #end
    dots[line * CHUNK + j] = sum_of(sum) * decay;
}

fn find_sums(first_quad: u32) {
    #for n 2 * CHUNK
        var sum = vec4f();
        #for i OWN_QUADS
            sum += state[i] * lines[n * LINE + first_quad + i];
        #end
        sums[n * THREADS + thread] = sum_of(sum);
    #end
}

fn column_sum(line: u32) -> f32 {
    var sum = 0.0;
    #for n NIB_DELTA_PARTS
        sum += sums[line * THREADS + n * NIB_DELTA_COLUMNS + thread % NIB_DELTA_COLUMNS];
    #end
    return sum;
}

// Every part of a column solves the system, and they share out the outputs.
fn finish_chunk(values: array<f32, CHUNK>, first: u32, end: u32, part: u32) {
    var corrections: array<f32, CHUNK>;
    var own_decays: array<f32, CHUNK / NIB_DELTA_PARTS>;
    var decay = 1.0;
    #for t CHUNK
        decay *= gates[t].x;
        if t % NIB_DELTA_PARTS <= part {
            own_decays[t / NIB_DELTA_PARTS] = decay;
        }
        var error = values[t] - decay * column_sum(CHUNK + t);
        #for j t
            error -= dots[(CHUNK + t) * CHUNK + j] * corrections[j];
        #end
        corrections[t] = gates[t].y * error;
    #end
    #for i CHUNK / NIB_DELTA_PARTS
        let token = i * NIB_DELTA_PARTS + part;
        var sum = own_decays[i] * column_sum(token);
        #for j (i + 1) * NIB_DELTA_PARTS
            sum += dots[token * CHUNK + j] * corrections[j];
        #end
        if first + token < end {
            result[(first + token) * VALUES + column] = sum;
        }
    #end
    #for i OWN_QUADS
        state[i] *= decay;
    #end
    var later_decay = 1.0;
    #for back CHUNK
        #let T = CHUNK - 1 - back
        #for i OWN_QUADS
            state[i] += lines[(CHUNK + T) * LINE + part * OWN_QUADS + i] * (corrections[T] * later_decay);
        #end
        later_decay *= gates[T].x;
    #end
}

fn run_chunks(start: u32, end: u32, part: u32) {
    load_chunk(start, end);
    for (var first = start; first < end; first += CHUNK) {
        let values = coming_values;
        share_chunk();
        if first + CHUNK < end {
            load_chunk(first + CHUNK, end);
        }
        workgroupBarrier();
        if thread < 2 * CHUNK * CHUNK {
            find_dot(thread / CHUNK, thread % CHUNK);
        }
        find_sums(part * OWN_QUADS);
        workgroupBarrier();
        finish_chunk(values, first, end, part);
        workgroupBarrier();
    }
}

// Where the state is next kept: after each draft, or at a checkpoint, which is mostly near the end, or else at the end.
fn next_stop(first: u32, end: u32) -> u32 {
    if rows[min(first + 1, end - 1)].state_after != rows[first].state_after {
        return first + 1;
    }
    var stop = end;
    while rows[stop - 1].state_after != rows[first].state_after {
        stop -= rows[stop - 1].position % NIB_PAGE_TOKENS + 1;
    }
    return stop;
}

fn run(group: u32) {
    let own_run = rows[group / (VALUES / NIB_DELTA_COLUMNS)].run;
    var first = own_run % NIB_RUN_COUNT_UNIT;
    let end = first + own_run / NIB_RUN_COUNT_UNIT;
    if first == end {
        return;
    }
    let part = thread / NIB_DELTA_COLUMNS;
    let row = rows[first];
    column = group % (VALUES / NIB_DELTA_COLUMNS) * NIB_DELTA_COLUMNS + thread % NIB_DELTA_COLUMNS;
    let own_at = MATRICES_AT + (column / VALUE_SIZE * KEY_SIZE + 4 * part * OWN_QUADS) * VALUE_SIZE + column % VALUE_SIZE;
    if row.state_before != NIB_NO_STATE {
        #for i 4 * OWN_QUADS
            state[i / 4][i % 4] = states[row.state_before * STATE_STRIDE + own_at + i * VALUE_SIZE];
        #end
    }
    while first < end {
        let stop = next_stop(first, end);
        run_chunks(first, stop, part);
        let after = rows[first].state_after;
        #for i 4 * OWN_QUADS
            states[after * STATE_STRIDE + own_at + i * VALUE_SIZE] = state[i / 4][i % 4];
        #end
        first = stop;
    }
}
