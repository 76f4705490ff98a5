// attend: attention for one row at a time, with an online softmax. No score is stored.
// Layout  Queries are f32 [row][head][HEAD_SIZE]; kv_cache.wgsl for the cache. The result is the next product's
//         activations, or f32 like the queries. A part is a head's unnormalized sums over some keys, and then (largest
//         score, total weight, 0, 0).
// Work    A workgroup takes HEADS heads that share a KV head, so they read its keys once, and one of SPLITS runs of
//         keys. A cluster of LANES threads takes four keys at a time, and each lane 8 dimensions. With more than one
//         split, a second dispatch MERGEs the parts: its clusters take parts instead of keys.
// Sync    A sum over the cluster for each score; at the end the clusters' sums meet in shared memory.
// Bound   Latency for few keys, memory for many.
#include "gpu/common.wgsl"
#include "kernels/product/activations.wgsl"
#include "kernels/product/kv_cache.wgsl"
#include "ops/attention/options.wgsl"
#let CLUSTERS = THREADS / LANES, QUADS = HEAD_SIZE / 4, LONGEST_RUN = THREADS
#let SHARING = ALL_HEADS / KV_HEADS, TILES = (SHARING + HEADS - 1) / HEADS, OWN_SPLITS = MODE == NIB_ATTEND_PART ? SPLITS : 1
#include "gpu/reduce.wgsl"
#if EMIT
#include "kernels/product/emit.wgsl"
#else
#write BINDING_RESULT result: array<vec4f>
#end

// Queries, or parts.
#read BINDING_SOURCE source: array<vec4f>

const NO_SCORE = -1e30;

var<workgroup> cluster_sums: array<vec4f, CLUSTERS * HEADS * QUADS>;
var<workgroup> cluster_weights: array<vec4f, CLUSTERS>;

// By head. Scores are in powers of two.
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
fn add_parts(row: u32, head: u32) {
    for (var first = 0u; first < SPLITS; first += CLUSTERS) {
        let split = first + cluster;
        let at = ((row * ALL_HEADS + head) * SPLITS + min(split, SPLITS - 1)) * (QUADS + 1);
        let totals = source[at + QUADS].xy;
        rebase(0, max(largest[0], totals.x));
        let share = select(0, exp2(totals.x - largest[0]), split < SPLITS);
        weights[0] += totals.y * share;
        sums[0] += mat2x4f(source[at + 2 * own_run], source[at + 2 * own_run + 1]) * share;
    }
}
#else
#read BINDING_CACHE cache: array<vec4u>
#read BINDING_ROWS rows: array<nib_step_row>
#read BINDING_PAGES pages: array<u32>

var<private> queries: array<mat2x4f, HEADS>;
var<private> keys: array<vec4u, 4>;
var<private> values: array<vec4u, 4>;

fn unpack_run(halves: vec4u) -> mat2x4f {
    return mat2x4f(unpack_f16(halves.xy), unpack_f16(halves.zw));
}

// The cluster's four keys from `first` on. Past the end, the last stands in.
fn load_keys(page: u32, kv_head: u32, first: u32, end: u32) {
    #for u 4
        let at = cache_at(page, KV_HEADS, kv_head, 0, min(first + u, end - 1)) * (HEAD_SIZE / 8) + own_run;
        keys[u] = cache[at];
        values[u] = cache[at + NIB_PAGE_TOKENS * HEAD_SIZE / 8];
    #end
}

fn add_four_keys(real: vec4<bool>) {
    #for h HEADS
        var scores: vec4f;
        #for u 4
            let key = unpack_run(keys[u]);
            scores[u] = dot(key[0], queries[h][0]) + dot(key[1], queries[h][1]);
        #end
        scores = select(vec4f(2 * NO_SCORE), capped(reduce_over(LANES, scores, false)), real);
        rebase(h, max(largest[h], max_of(scores)));
        let shares = exp2(scores - largest[h]);
        weights[h] += sum_of(shares);
        #for u 4
            sums[h] += unpack_run(values[u]) * shares[u];
        #end
    #end
}

// Splits share out the keys in whole pages. Loads cross the loop's edge, for the reason that matvec.wgsl gives.
fn add_keys(row_index: u32, kv_head: u32, first_head: u32, split: u32) {
    let row = rows[row_index];
    #for h HEADS
        let at = (row_index * ALL_HEADS + min(first_head + h, ALL_HEADS - 1)) * QUADS + 2 * own_run;
        queries[h] = mat2x4f(source[at], source[at + 1]) * select(0, query_scale(row.position), thread % LANES == own_run);
    #end
    let oldest = select(row.position + 1 - min(WINDOW, row.position + 1), 0, WINDOW == 0);
    var start = oldest / NIB_PAGE_TOKENS * NIB_PAGE_TOKENS;
    let share = div_up(div_up(newest_key(row) + 1 - start, SPLITS), NIB_PAGE_TOKENS) * NIB_PAGE_TOKENS;
    start += split * share;
    let end = min(start + share, newest_key(row) + 1);
    let pages_at = row.sequence * p.page_stride;
    var first = start + 4 * cluster;
    load_keys(pages[pages_at + min(first, end - 1) / NIB_PAGE_TOKENS], kv_head, first, end);
    var page = pages[pages_at + min(first + 4 * CLUSTERS, end - 1) / NIB_PAGE_TOKENS];
    loop {
        add_four_keys(first + vec4u(0, 1, 2, 3) - oldest < vec4u(end - oldest));
        start += 4 * CLUSTERS;
        if start >= end {
            break;
        }
        first += 4 * CLUSTERS;
        load_keys(page, kv_head, first, end);
        page = pages[pages_at + min(first + 4 * CLUSTERS, end - 1) / NIB_PAGE_TOKENS];
    }
}
#end

fn run(group: u32) {
    let kv_head = group / TILES % KV_HEADS;
    let first_head = kv_head * SHARING + group % TILES * HEADS;
    let split = group / TILES / KV_HEADS % OWN_SPLITS;
    let row = group / TILES / KV_HEADS / OWN_SPLITS;
    cluster = thread / LANES;
    own_run = min(thread % LANES, HEAD_SIZE / 8 - 1);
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
        #if MODE != NIB_ATTEND_PART
        sum = with_gates(sum / with_sink(weight, head, overall[own]), row, head, 4 * quad);
        #end
    }
    #if EMIT
    emit(live, ALL_HEADS * HEAD_SIZE / 32, row, head * HEAD_SIZE + 4 * quad, sum, vec4f(1));
    #elif MODE == NIB_ATTEND_PART
    let at = ((row * ALL_HEADS + head) * SPLITS + split) * (QUADS + 1);
    if live {
        result[at + quad] = sum;
        if quad == 0 {
            result[at + QUADS] = vec4f(overall[own], weight, 0, 0);
        }
    }
    #else
    if live {
        result[(row * ALL_HEADS + head) * QUADS + quad] = sum;
    }
    #end
}
