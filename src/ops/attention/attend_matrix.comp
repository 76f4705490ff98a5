// attend_matrix: attention for a prompt, with cooperative matrices of any shape and element order.
// Layout  attention.glsl. A KV head's queries are numbered row by row, and a tile is MATRIX_M of them.
// Work    SLICES subgroups take a tile, and each of them some of the dimensions. The workgroup's keys and values pass
//         through shared memory, TURN_KEYS at a time. So do the scores: QUERY_LANES lanes turn each query's into shares,
//         which are loaded as a matrix again. If the rows are from several sequences, the workgroup goes through each
//         sequence's keys with the other rows masked.
// Sync    Two barriers a turn, and two more with slices. The next keys are loaded while these are multiplied.
// Bound   Shared memory's bandwidth.
#version 460
#include "ops/attention/attention.glsl"

#define MatrixA coopmat<float16_t, gl_ScopeSubgroup, MATRIX_M, MATRIX_K, gl_MatrixUseA>
#define MatrixB coopmat<float16_t, gl_ScopeSubgroup, MATRIX_K, MATRIX_N, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, MATRIX_M, MATRIX_N, gl_MatrixUseAccumulator>

const uint SUBGROUP_COUNT = THREADS / SUBGROUP, QUERIES = SUBGROUP_COUNT / SLICES * MATRIX_M;
const uint SLICE = HEAD_SIZE / SLICES, QUERY_PIECES = SLICE / MATRIX_K, SUM_PIECES = SLICE / MATRIX_N, SCORE_PIECES = TURN_KEYS / MATRIX_N;
const uint QUERY_LANES = SUBGROUP / MATRIX_M, OWN_QUADS = TURN_KEYS / 4 / QUERY_LANES;
// A query's line holds its scores, and later its shares and then 16 factors. Lines are padded against conflicts.
const uint LINE = RUNS + 1, FACTORS_AT = TURN_KEYS / 8, SCORE_LINE = FACTORS_AT + 16 / 4 + 1;
const uint TURN_RUNS = 2 * TURN_KEYS * RUNS, COPIES = (TURN_RUNS + THREADS - 1) / THREADS;
const uint SCORES_AT = 2 * TURN_KEYS * LINE, SCORES_SIZE = MATRIX_M * SCORE_LINE, TURN_SIZE = SCORES_AT + SUBGROUP_COUNT * SCORES_SIZE;
// Rescaling the sums is a trip through shared memory. So it waits until a share would pass 2^8, which f16 still holds.
const float SLACK = 8;

shared uvec4 lines[TURN_SIZE > QUERIES * LINE ? TURN_SIZE : QUERIES * LINE]; // keys, values, each subgroup's scores; at first, queries

MatrixA queries[QUERY_PIECES];
Sums sums[SUM_PIECES];
uvec4 coming[COPIES];
float base = NO_SCORE, weight = 0; // of the lane's query
uint kv_head, first_run, scores_at; // the subgroup's
uint own_line, own_part;            // where the lane's query has its scores, and which of that query's lanes this is

void subgroup_barrier() {
    controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
}

void tile_barrier() {
    if (SLICES > 1)
        barrier();
    else
        subgroup_barrier();
}

void load_queries(uint first_query) {
    UNROLLED(u, (QUERIES * RUNS + THREADS - 1) / THREADS) {
        uint i = u * THREADS + THREAD, query = first_query + i / RUNS, row = min(p.first_row + query / SHARING, p.end_row - 1);
        uint at = (row * ALL_HEADS + kv_head * SHARING + query % SHARING) * QUADS + i % RUNS * 2;
        float scale = query_scale(rows.v[row].position);
        if (i < QUERIES * RUNS)
            lines[i / RUNS * LINE + i % RUNS] = uvec4(pack_f16(clamp(source.v[at] * scale, -65504, 65504)),
                                                      pack_f16(clamp(source.v[at + 1] * scale, -65504, 65504)));
    }
    barrier();
    uint at = gl_SubgroupID / SLICES * MATRIX_M * LINE + first_run;
    UNROLLED(i, QUERY_PIECES)
        coopMatLoad(queries[i], lines, at + i * MATRIX_K / 8, LINE, gl_CooperativeMatrixLayoutRowMajor);
}

void load_keys(uint page, uint start, uint end) {
    UNROLLED(u, COPIES) {
        uint i = min(u * THREADS + THREAD, TURN_RUNS - 1), line = i / RUNS;
        coming[u] = load_run(page, kv_head, line / TURN_KEYS, start + line % TURN_KEYS, end, i % RUNS);
    }
}

void store_keys() {
    UNROLLED(u, COPIES) {
        uint i = u * THREADS + THREAD;
        if (TURN_RUNS % THREADS == 0 || i < TURN_RUNS)
            lines[i / RUNS * LINE + i % RUNS] = run_halves(coming[u], i / RUNS / TURN_KEYS);
    }
}

void find_scores() {
    Sums scores[SCORE_PIECES];
    UNROLLED(k, SCORE_PIECES)
        scores[k] = Sums(0);
    UNROLLED(i, QUERY_PIECES) {
        UNROLLED(k, SCORE_PIECES) {
            MatrixB b;
            coopMatLoad(b, lines, k * MATRIX_N * LINE + first_run + i * MATRIX_K / 8, LINE, gl_CooperativeMatrixLayoutColumnMajor);
            scores[k] = coopMatMulAdd(queries[i], b, scores[k]);
        }
    }
    UNROLLED(k, SCORE_PIECES)
        coopMatStore(scores[k], lines, scores_at + k * MATRIX_N / 4, SCORE_LINE, gl_CooperativeMatrixLayoutRowMajor);
}

float over_query_lanes(float v, bool maximum) {
    [[unroll]] for (uint distance = MATRIX_M; distance < SUBGROUP; distance *= 2)
        v = maximum ? max(v, subgroupShuffleXor(v, distance)) : v + subgroupShuffleXor(v, distance);
    return v;
}

void rebase(float score) {
    float shrink = exp2(base - score);
    base = score;
    weight *= shrink;
    for (uint quad = own_part; quad < MATRIX_N / 4; quad += QUERY_LANES)
        lines[own_line + FACTORS_AT + quad] = floatBitsToUint(vec4(shrink));
}

// Matrices of one type have one order, so each sum meets its own row's factor.
void rescale_sums() {
    Sums factors;
    coopMatLoad(factors, lines, scores_at + FACTORS_AT, SCORE_LINE, gl_CooperativeMatrixLayoutRowMajor);
    UNROLLED(i, SUM_PIECES)
        sums[i] = sums[i] * factors;
}

// The lane's query sees `count` keys from `oldest` on.
void find_shares(uint start, uint oldest, uint count) {
    vec4 scores[OWN_QUADS];
    float largest = base;
    UNROLLED(i, OWN_QUADS) {
        uint quad = own_part * OWN_QUADS + i, at = own_line - gl_SubgroupID % SLICES * SCORES_SIZE + quad;
        scores[i] = uintBitsToFloat(lines[at]);
        UNROLLED(slice, SLICES - 1)
            scores[i] += uintBitsToFloat(lines[at + (slice + 1) * SCORES_SIZE]);
        scores[i] = mix(vec4(2 * NO_SCORE), capped(scores[i]), lessThan(start + 4 * quad + uvec4(0, 1, 2, 3) - oldest, uvec4(count)));
        largest = max(largest, max_of(scores[i]));
    }
    tile_barrier();
    bool rebases = subgroupAny(largest > base + SLACK);
    if (rebases)
        rebase(over_query_lanes(largest, true));
    UNROLLED(i, OWN_QUADS / 2) {
        vec4 low = exp2(scores[2 * i] - base), high = exp2(scores[2 * i + 1] - base);
        weight += sum_of(low + high);
        lines[own_line + own_part * OWN_QUADS / 2 + i] = uvec4(pack_f16(low), pack_f16(high));
    }
    subgroup_barrier(); // under no condition, since lavapipe takes it for one of the workgroup
    if (rebases)
        rescale_sums();
}

void add_values() {
    UNROLLED(k, TURN_KEYS / MATRIX_K) {
        MatrixA shares;
        coopMatLoad(shares, lines, scores_at + k * MATRIX_K / 8, SCORE_LINE, gl_CooperativeMatrixLayoutRowMajor);
        UNROLLED(i, SUM_PIECES) {
            MatrixB b;
            coopMatLoad(b, lines, (TURN_KEYS + k * MATRIX_K) * LINE + first_run + i * MATRIX_N / 8, LINE, gl_CooperativeMatrixLayoutRowMajor);
            sums[i] = coopMatMulAdd(shares, b, sums[i]);
        }
    }
}

void add_sequence(uint sequence, uvec2 range, uint oldest, uint count) {
    uint end = range.y, next_page = page_of(sequence, range.x + TURN_KEYS, end);
    load_keys(page_of(sequence, range.x, end), range.x, end);
    [[dont_unroll]] for (uint start = range.x; start < end; start += TURN_KEYS) {
        barrier();
        store_keys();
        if (start + TURN_KEYS < end) {
            load_keys(next_page, start + TURN_KEYS, end);
            next_page = page_of(sequence, start + 2 * TURN_KEYS, end);
        }
        barrier();
        find_scores();
        tile_barrier();
        find_shares(start, oldest, count);
        add_values();
    }
}

void store_sums(uint row, uint head, uint split) {
    weight = over_query_lanes(weight, false);
    barrier();
    UNROLLED(i, SUM_PIECES) {
        coopMatStore(sums[i], lines, scores_at, SCORE_LINE, gl_CooperativeMatrixLayoutRowMajor);
        subgroup_barrier();
        for (uint own = own_part; own < MATRIX_N / 4 && row < p.end_row; own += QUERY_LANES) {
            uint quad = 2 * first_run + i * MATRIX_N / 4 + own;
            store_finished(row, head, split, quad, finished(row, head, quad, uintBitsToFloat(lines[own_line + own]), base, weight), base, weight);
        }
        subgroup_barrier();
    }
}

void main() {
    if (GROUP >= p.groups)
        return;
    // The last rows have the most keys, so they start first.
    uint split = GROUP / KV_HEADS % SPLITS, first_query = (p.groups - 1 - GROUP) / KV_HEADS / SPLITS * QUERIES;
    uint query = first_query + gl_SubgroupID / SLICES * MATRIX_M + gl_SubgroupInvocationID % MATRIX_M, row = p.first_row + query / SHARING;
    kv_head = GROUP % KV_HEADS;
    first_run = gl_SubgroupID % SLICES * (SLICE / 8);
    scores_at = SCORES_AT + gl_SubgroupID * SCORES_SIZE;
    own_line = scores_at + gl_SubgroupInvocationID % MATRIX_M * SCORE_LINE;
    own_part = gl_SubgroupInvocationID / MATRIX_M;
    load_queries(first_query);
    UNROLLED(i, SUM_PIECES)
        sums[i] = Sums(0);

    nib_step_row own = rows.v[min(row, p.end_row - 1)];
    uint first = p.first_row + first_query / SHARING, end = min(p.first_row + (first_query + QUERIES - 1) / SHARING + 1, p.end_row);
    while (first < end) {
        uint last = last_of_sequence(first, end), count = row - first <= last - first ? newest_key(own) + 1 - oldest_key(own) : 0;
        add_sequence(rows.v[first].sequence, keys_of_split(rows.v[first], rows.v[last], split), oldest_key(own), count);
        first = last + 1;
    }
    store_sums(row, kv_head * SHARING + query % SHARING, split);
}
