// attend: attention for one row at a time, with an online softmax. No score is stored.
// Layout  attention.glsl.
// Work    A workgroup takes HEADS heads that share a KV head, so they read its keys once, and one split of the
//         keys. A cluster of LANES threads takes four keys at a time, and each lane 8 dimensions. With more than one
//         split, a second dispatch MERGEs the parts: its clusters take parts instead of keys.
// Sync    A sum over the cluster for each score; at the end the clusters' sums meet in shared memory.
// Bound   Latency for few keys, memory for many.
#version 460
#include "ops/attention/attention.glsl"

const uint CLUSTERS = THREADS / LANES, LONGEST_RUN = THREADS;
const bool LOADS_EARLY = MODE == NIB_ATTEND_PART; // twice the registers, which pay over many keys
#include "ops/attention/finish.glsl"

shared vec4 cluster_sums[CLUSTERS * HEADS * QUADS];
shared vec4 cluster_weights[CLUSTERS];

// By head.
vec4 largest = vec4(NO_SCORE), weights = vec4(0);
mat2x4 sums[HEADS];
uint cluster, run; // a lane past the head's end repeats the last run

// Makes a head's running sums relative to a score that is at least their largest.
void rebase(uint h, float score) {
    float shrink = exp2(largest[h] - score);
    largest[h] = score;
    weights[h] *= shrink;
    sums[h] *= shrink;
}

uvec4 coming_keys[4], coming_values[4];

// The cluster's four keys from `first` on.
void load_keys(uint page, uint kv_head, uint first, uint end) {
    UNROLLED(u, 4) {
        coming_keys[u] = load_run(page, kv_head, 0, first + u, end, run);
        coming_values[u] = load_run(page, kv_head, 1, first + u, end, run);
    }
}

void add_four_keys(mat2x4 queries[HEADS], uvec4 keys[4], uvec4 values[4], bvec4 real) {
    UNROLLED(h, HEADS) {
        vec4 scores;
        UNROLLED(u, 4)
            scores[u] = dot(run_floats(keys[u], 0)[0], queries[h][0]) + dot(run_floats(keys[u], 0)[1], queries[h][1]);
        scores = mix(vec4(2 * NO_SCORE), capped(reduce_over(LANES, scores, false)), real);
        rebase(h, max(largest[h], max_of(scores)));
        vec4 shares = exp2(scores - largest[h]);
        weights[h] += sum_of(shares);
        UNROLLED(u, 4)
            sums[h] += run_floats(values[u], 1) * shares[u];
    }
}

// Loads cross the loop's edge, for the reason that matvec.comp gives.
void add_keys(uint row_index, uint kv_head, uint first_head, uint split) {
    nib_step_row row = rows.v[row_index];
    mat2x4 queries[HEADS];
    UNROLLED(h, HEADS) {
        uint at = (row_index * ALL_HEADS + min(first_head + h, ALL_HEADS - 1)) * QUADS + 2 * run;
        queries[h] = mat2x4(source.v[at], source.v[at + 1]) * (THREAD % LANES == run ? query_scale(row.position) : 0);
    }
    uvec2 range = keys_of_split(row, row, split);
    uint oldest = oldest_key(row), start = range.x, end = range.y, first = start + 4 * cluster;
    load_keys(page_of(row.sequence, first, end), kv_head, first, end);
    uint page = page_of(row.sequence, first + 4 * CLUSTERS, end);
    [[dont_unroll]] for (;;) {
        uvec4 keys[4] = coming_keys, values[4] = coming_values;
        start += 4 * CLUSTERS;
        if (LOADS_EARLY && start < end)
            load_keys(page, kv_head, first + 4 * CLUSTERS, end);
        add_four_keys(queries, keys, values, lessThan(first + uvec4(0, 1, 2, 3) - oldest, uvec4(end - oldest)));
        if (start >= end)
            break;
        first += 4 * CLUSTERS;
        if (!LOADS_EARLY)
            load_keys(page, kv_head, first, end);
        page = page_of(row.sequence, first + 4 * CLUSTERS, end);
    }
}

// A part with no keys changes no bit, so it does not matter how many of those there are.
void add_parts(uint row, uint head) {
    UNROLLED(i, (MOST_SPLITS + CLUSTERS - 1) / CLUSTERS) {
        uint split = i * CLUSTERS + cluster, at = part_at(row, head, min(split, p.splits - 1));
        vec2 totals = mix(vec2(2 * NO_SCORE, 0), source.v[at + QUADS].xy, bvec2(split < p.splits));
        rebase(0, max(largest[0], totals.x));
        float share = exp2(totals.x - largest[0]);
        weights[0] += totals.y * share;
        sums[0] += mat2x4(source.v[at + 2 * run], source.v[at + 2 * run + 1]) * share;
    }
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint tiles = div_up(SHARING, HEADS), kv_head = GROUP / tiles % KV_HEADS, first_head = kv_head * SHARING + GROUP % tiles * HEADS;
    uint split = GROUP / tiles / KV_HEADS % SPLITS, row = p.first_row + GROUP / tiles / KV_HEADS / SPLITS;
    if (is_left_out(row))
        return;
    // What this thread finishes.
    uint own = min(THREAD / QUADS, HEADS - 1), head = first_head + own, quad = THREAD % QUADS;
    bool live = THREAD < HEADS * QUADS && head < (kv_head + 1) * SHARING;
    uvec4 places = live ? load_places(head * HEAD_SIZE + 4 * quad) : uvec4(0);
    cluster = THREAD / LANES;
    run = min(THREAD % LANES, RUNS - 1);
    UNROLLED(h, HEADS)
        sums[h] = mat2x4(0);
    if (MODE == NIB_ATTEND_MERGE)
        add_parts(row, first_head);
    else
        add_keys(row, kv_head, first_head, split);

    vec4 overall = reduce_over(THREADS, largest, true);
    UNROLLED(h, HEADS) {
        rebase(h, overall[h]);
        if (THREAD % LANES == run)
            UNROLLED(i, 2)
                cluster_sums[(cluster * HEADS + h) * QUADS + 2 * run + i] = sums[h][i];
    }
    if (THREAD % LANES == 0)
        cluster_weights[cluster] = weights;
    barrier();

    vec4 sum = vec4(0);
    float weight = 0;
    if (live) {
        UNROLLED(t, CLUSTERS) {
            sum += cluster_sums[t * HEADS * QUADS + THREAD];
            weight += cluster_weights[t][own];
        }
    }
    finish(live, row, head, split, quad, sum, overall[own], weight, places);
}
