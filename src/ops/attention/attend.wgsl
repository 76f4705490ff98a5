// attend: attention for one row at a time, with an online softmax. No score is stored.
// Layout  attention.wgsl.
// Work    A workgroup takes HEADS heads that share a KV head, so they read its keys once, and one split of the
//         keys. A cluster of LANES threads takes four keys at a time, and each lane 8 dimensions. With more than one
//         split, a second dispatch MERGEs the parts: its clusters take parts instead of keys.
// Sync    A sum over the cluster for each score; at the end the clusters' sums meet in shared memory.
// Bound   Latency for few keys, memory for many.
#include "ops/attention/attention.wgsl"
#let CLUSTERS = THREADS / LANES, LONGEST_RUN = THREADS, TILES = (SHARING + HEADS - 1) / HEADS
#let ROTATES = IS_Q8 && MODE != NIB_ATTEND_PART
#include "gpu/reduce.wgsl"
#if EMIT
#include "kernels/product/activations.wgsl"
#include "kernels/product/emit.wgsl"
#end
#if ROTATES
#include "ops/attention/rotation.wgsl"
#end

var<workgroup> cluster_sums: array<vec4f, CLUSTERS * HEADS * QUADS>;
var<workgroup> cluster_weights: array<vec4f, CLUSTERS>;

// By head.
var<private> largest = vec4f(NO_SCORE);
var<private> weights: vec4f;
var<private> sums: array<mat2x4f, HEADS>;
var<private> cluster: u32;
var<private> own_run: u32; // a lane past the head's end repeats the last

// Makes a head's running sums relative to a score that is at least their largest.
fn rebase(h: u32, score: f32) {
    let shrink = exp2(largest[h] - score);
    largest[h] = score;
    weights[h] *= shrink;
    sums[h] = sums[h] * shrink;
}

#if MODE == NIB_ATTEND_MERGE
// A part with no keys changes no bit, so it does not matter how many of those there are.
fn add_parts(row: u32, head: u32) {
    for (var first = 0u; first < MOST_SPLITS; first += CLUSTERS) {
        let split = first + cluster;
        let at = part_at(row, head, min(split, p.splits - 1));
        let totals = select(vec2f(2 * NO_SCORE, 0), source[at + QUADS].xy, split < p.splits);
        rebase(0, max(largest[0], totals.x));
        let share = exp2(totals.x - largest[0]);
        weights[0] += totals.y * share;
        sums[0] += mat2x4f(source[at + 2 * own_run], source[at + 2 * own_run + 1]) * share;
    }
}
#else
var<private> queries: array<mat2x4f, HEADS>;
var<private> keys: array<vec4u, 4>;
var<private> values: array<vec4u, 4>;

// The cluster's four keys from `first` on.
fn load_keys(page: u32, kv_head: u32, first: u32, end: u32) {
    #for u 4
        keys[u] = load_run(page, kv_head, 0, first + u, end, own_run);
        values[u] = load_run(page, kv_head, 1, first + u, end, own_run);
    #end
}

fn add_four_keys(real: vec4<bool>) {
    #for h HEADS
        var scores: vec4f;
        #for u 4
            let key = run_floats(keys[u], 0);
            scores[u] = dot(key[0], queries[h][0]) + dot(key[1], queries[h][1]);
        #end
        scores = select(vec4f(2 * NO_SCORE), capped(reduce_over(LANES, scores, false)), real);
        rebase(h, max(largest[h], max_of(scores)));
        let shares = exp2(scores - largest[h]);
        weights[h] += sum_of(shares);
        #for u 4
            sums[h] += run_floats(values[u], 1) * shares[u];
        #end
    #end
}

// Loads cross the loop's edge, for the reason that matvec.wgsl gives.
fn add_keys(row_index: u32, kv_head: u32, first_head: u32, split: u32) {
    let row = rows[row_index];
    #for h HEADS
        let at = (row_index * ALL_HEADS + min(first_head + h, ALL_HEADS - 1)) * QUADS + 2 * own_run;
        queries[h] = mat2x4f(source[at], source[at + 1]) * select(0, query_scale(row.position), thread % LANES == own_run);
    #end
    let oldest = oldest_key(row);
    let range = keys_of_split(row, row, split);
    var start = range.x;
    let end = range.y;
    var first = start + 4 * cluster;
    load_keys(page_of(row.sequence, first, end), kv_head, first, end);
    var page = page_of(row.sequence, first + 4 * CLUSTERS, end);
    loop {
        add_four_keys(first + vec4u(0, 1, 2, 3) - oldest < vec4u(end - oldest));
        start += 4 * CLUSTERS;
        if start >= end {
            break;
        }
        first += 4 * CLUSTERS;
        load_keys(page, kv_head, first, end);
        page = page_of(row.sequence, first + 4 * CLUSTERS, end);
    }
}
#end

fn run(group: u32) {
    let kv_head = group / TILES % KV_HEADS;
    let first_head = kv_head * SHARING + group % TILES * HEADS;
    let split = group / TILES / KV_HEADS % count_splits();
    let row = p.first_row + group / TILES / KV_HEADS / count_splits();
    if is_left_out(row) {
        return;
    }
    cluster = thread / LANES;
    own_run = min(thread % LANES, RUNS - 1);
    #if MODE == NIB_ATTEND_MERGE
    add_parts(row, first_head);
    #else
    add_keys(row, kv_head, first_head, split);
    #end

    let overall = reduce_over(THREADS, largest, true);
    #for h HEADS
        rebase(h, overall[h]);
        if thread % LANES == own_run {
            #for i 2
                cluster_sums[(cluster * HEADS + h) * QUADS + 2 * own_run + i] = sums[h][i];
            #end
        }
    #end
    if thread % LANES == 0 {
        cluster_weights[cluster] = weights;
    }
    workgroupBarrier();

    // What this thread finishes.
    let own = min(thread / QUADS, HEADS - 1);
    let head = first_head + own;
    let quad = thread % QUADS;
    let live = thread < HEADS * QUADS && head < (kv_head + 1) * SHARING;
    var sum = vec4f();
    var weight = 0.0;
    if live {
        #for t CLUSTERS
            sum += cluster_sums[t * HEADS * QUADS + thread];
            weight += cluster_weights[t][own];
        #end
    }
    #if ROTATES
    sum = rotate(sum);
    #end
    if live {
        sum = finished(row, head, quad, sum, overall[own], weight);
        #if !EMIT
        store_finished(row, head, split, quad, sum, overall[own], weight);
        #end
    }
    #if EMIT
    emit(live, ALL_HEADS * HEAD_SIZE / 32, row, head * HEAD_SIZE + 4 * quad, sum, vec4f(1));
    #end
}
