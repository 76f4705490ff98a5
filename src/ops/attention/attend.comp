// attend: attention for one row at a time, with an online softmax. No score is stored.
// Layout  Queries are f32 [row][head][HEAD_SIZE]; kv_cache.glsl for the cache. The result is the next product's
//         activations, or f32 like the queries. A part is a head's unnormalized sums over some keys, and then (largest
//         score, total weight, 0, 0).
// Work    A workgroup takes HEADS heads that share a KV head, so they read its keys once, and one of `splits` runs of
//         keys. A cluster of LANES threads takes four keys at a time, and each lane 8 dimensions. With more than one
//         split, a second dispatch MERGEs the parts: its clusters take parts instead of keys.
// Sync    A sum over the cluster for each score; at the end the clusters' sums meet in shared memory.
// Bound   Latency for few keys, memory for many.
#version 460
#include "gpu/common.glsl"
#include "kernels/product/activations.glsl"
#include "kernels/product/kv_cache.glsl"
#include "ops/attention/options.glsl"

const uint CLUSTERS = THREADS / LANES, QUADS = HEAD_SIZE / 4, LONGEST_RUN = THREADS;
const bool LOADS_EARLY = MODE == NIB_ATTEND_PART; // twice the registers, which pay over many keys
const float NO_SCORE = -1e30;
#include "gpu/reduce.glsl"
#include "kernels/product/emit.glsl"

BUFFER(BINDING_SOURCE, readonly, vec4, source); // queries, or parts
BUFFER(BINDING_CACHE, readonly, uvec4, cache);
BUFFER(BINDING_ROWS, readonly, nib_step_row, rows);
BUFFER(BINDING_PAGES, readonly, uint, pages);
BUFFER(BINDING_RESULT, writeonly, vec4, result);

shared vec4 cluster_sums[CLUSTERS * HEADS * QUADS];
shared vec4 cluster_weights[CLUSTERS];

// By head. Scores are in powers of two.
vec4 largest = vec4(NO_SCORE), weights = vec4(0);
mat2x4 sums[HEADS];
uint cluster, run; // a lane past the head's end repeats the last run

mat2x4 unpack_run(uvec4 halves) {
    return mat2x4(unpack_f16(halves.xy), unpack_f16(halves.zw));
}

// Makes a head's running sums relative to a score that is at least their largest.
void rebase(uint h, float score) {
    float shrink = exp2(largest[h] - score);
    largest[h] = score;
    weights[h] *= shrink;
    sums[h] *= shrink;
}

uvec4 coming_keys[4], coming_values[4];

// The cluster's four keys from `first` on. Past the end, the last stands in.
void load_keys(uint page, uint kv_head, uint first, uint end) {
    UNROLLED(u, 4) {
        uint at = cache_at(page, KV_HEADS, kv_head, 0, min(first + u, end - 1)) * (HEAD_SIZE / 8) + run;
        coming_keys[u] = cache.v[at];
        coming_values[u] = cache.v[at + NIB_PAGE_TOKENS * HEAD_SIZE / 8];
    }
}

void add_four_keys(mat2x4 queries[HEADS], uvec4 keys[4], uvec4 values[4], bvec4 real) {
    UNROLLED(h, HEADS) {
        vec4 scores;
        UNROLLED(u, 4)
            scores[u] = dot(unpack_run(keys[u])[0], queries[h][0]) + dot(unpack_run(keys[u])[1], queries[h][1]);
        scores = mix(vec4(2 * NO_SCORE), capped(reduce_over(LANES, scores, false)), real);
        rebase(h, max(largest[h], max_of(scores)));
        vec4 shares = exp2(scores - largest[h]);
        weights[h] += sum_of(shares);
        UNROLLED(u, 4)
            sums[h] += unpack_run(values[u]) * shares[u];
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
    uint oldest = oldest_key(row.position, WINDOW), share, start = split_start(oldest, newest_key(row), SPLITS, split, share);
    uint end = min(start + share, newest_key(row) + 1), pages_at = row.sequence * p.page_stride, first = start + 4 * cluster;
    load_keys(pages.v[pages_at + min(first, end - 1) / NIB_PAGE_TOKENS], kv_head, first, end);
    uint page = pages.v[pages_at + min(first + 4 * CLUSTERS, end - 1) / NIB_PAGE_TOKENS];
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
        page = pages.v[pages_at + min(first + 4 * CLUSTERS, end - 1) / NIB_PAGE_TOKENS];
    }
}

void add_parts(uint row, uint head) {
    UNROLLED(i, (SPLITS + CLUSTERS - 1) / CLUSTERS) {
        uint split = i * CLUSTERS + cluster, at = ((row * ALL_HEADS + head) * SPLITS + min(split, SPLITS - 1)) * (QUADS + 1);
        vec2 totals = source.v[at + QUADS].xy;
        rebase(0, max(largest[0], totals.x));
        float share = split < SPLITS ? exp2(totals.x - largest[0]) : 0;
        weights[0] += totals.y * share;
        sums[0] += mat2x4(source.v[at + 2 * run], source.v[at + 2 * run + 1]) * share;
    }
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint sharing = ALL_HEADS / KV_HEADS, tiles = div_up(sharing, HEADS), splits = MODE == NIB_ATTEND_PART ? SPLITS : 1;
    uint kv_head = GROUP / tiles % KV_HEADS, first_head = kv_head * sharing + GROUP % tiles * HEADS;
    uint split = GROUP / tiles / KV_HEADS % splits, row = GROUP / tiles / KV_HEADS / splits;
    // What this thread finishes.
    uint own = min(THREAD / QUADS, HEADS - 1), head = first_head + own, quad = THREAD % QUADS;
    bool live = THREAD < HEADS * QUADS && head < (kv_head + 1) * sharing;
    uvec4 places = live ? load_places(head * HEAD_SIZE + 4 * quad) : uvec4(0);
    cluster = THREAD / LANES;
    run = min(THREAD % LANES, HEAD_SIZE / 8 - 1);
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
        if (MODE != NIB_ATTEND_PART)
            sum = with_gates(sum / with_sink(weight, head, overall[own]), row, head, 4 * quad);
    }
    if (EMIT == NIB_ACT_F16) {
        if (live) // a mean of f16 values fits as it is
            emit_halves(ALL_HEADS * HEAD_SIZE, row, head * HEAD_SIZE + 4 * quad, sum, 1);
    } else if (EMIT != NIB_ACT_NONE) {
        emit(live, ALL_HEADS * HEAD_SIZE / 32, row, head * HEAD_SIZE + 4 * quad, sum, vec4(1), places);
    } else if (live && MODE == NIB_ATTEND_PART) {
        uint at = ((row * ALL_HEADS + head) * splits + split) * (QUADS + 1);
        result.v[at + quad] = sum;
        if (quad == 0)
            result.v[at + QUADS] = vec4(overall[own], weight, 0, 0);
    } else if (live) {
        result.v[(row * ALL_HEADS + head) * QUADS + quad] = sum;
    }
}
