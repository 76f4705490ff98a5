// attend: attention for one row at a time, with an online softmax. No score is stored.
// Layout  Queries are f32 [row][head][HEAD_SIZE]; step.glsl for the cache. The result is a feed, or f32 like the
//         queries. A part is a head's unnormalized sums over some keys, and then (largest score, total weight, 0, 0).
// Work    A workgroup takes HEADS heads that share a KV head, so they read its keys once, and one of `splits` runs of
//         keys. A team of LANES threads takes four keys at a time, and each lane 8 dimensions. With more than one
//         split, a second dispatch MERGEs the parts: its teams take parts instead of keys.
// Sync    A sum over the team for each score; at the end the teams' sums meet in shared memory.
// Bound   Latency for few keys, memory for many.
#version 460
#include "gpu/common.glsl"
#include "kernels/product/feed.glsl"
#include "kernels/product/step.glsl"

const uint WHOLE = 0, PART = 1, MERGE = 2;
layout(constant_id = 2) const uint MODE = WHOLE;
layout(constant_id = 3) const uint HEAD_SIZE = 8;
layout(constant_id = 4) const uint LANES = 1; // HEAD_SIZE / 8, rounded up to a power of two
layout(constant_id = 5) const uint HEADS = 1; // at most 4
layout(constant_id = 6) const uint EMIT = FEED_NONE;
layout(constant_id = 7) const uint ALL_HEADS = 1;
layout(constant_id = 8) const uint KV_HEADS = 1;
layout(constant_id = 9) const uint SPLITS = 1;
layout(constant_id = 10) const uint WINDOW = 0; // how many keys a row sees; 0 for all
layout(constant_id = 11) const bool SCATTERS = false;

const uint TEAMS = THREADS / LANES, QUADS = HEAD_SIZE / 4, LONGEST_RUN = THREADS;
const bool LOADS_EARLY = MODE == PART; // twice the registers, which pay over many keys
const float NO_SCORE = -1e30;
#include "gpu/reduce.glsl"
#include "kernels/product/emit.glsl"

PARAMS(uint page_stride; float scale;);
BUFFER(0, readonly, vec4, source); // queries, or parts
BUFFER(1, readonly, uvec4, cache);
BUFFER(2, readonly, Row, rows);
BUFFER(3, readonly, uint, pages);
BUFFER(4, writeonly, vec4, result);

shared vec4 team_sums[TEAMS * HEADS * QUADS];
shared vec4 team_weights[TEAMS];

// By head. Scores are in powers of two.
vec4 largest = vec4(NO_SCORE), weights = vec4(0);
mat2x4 sums[HEADS];
uint team, run; // a lane past the head's end repeats the last run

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

// The team's four keys from `first` on. Past the end, the last stands in.
void load_keys(uint page, uint kv_head, uint first, uint end) {
    UNROLLED(u, 4) {
        uint at = cache_at(page, KV_HEADS, kv_head, 0, min(first + u, end - 1)) * (HEAD_SIZE / 8) + run;
        coming_keys[u] = cache.v[at];
        coming_values[u] = cache.v[at + PAGE_TOKENS * HEAD_SIZE / 8];
    }
}

void add_four_keys(mat2x4 queries[HEADS], uvec4 keys[4], uvec4 values[4], bvec4 real) {
    UNROLLED(h, HEADS) {
        vec4 scores;
        UNROLLED(u, 4)
            scores[u] = dot(unpack_run(keys[u])[0], queries[h][0]) + dot(unpack_run(keys[u])[1], queries[h][1]);
        scores = mix(vec4(2 * NO_SCORE), reduce_over(LANES, scores, false), real);
        rebase(h, max(largest[h], max_of(scores)));
        vec4 shares = exp2(scores - largest[h]);
        weights[h] += sum_of(shares);
        UNROLLED(u, 4)
            sums[h] += unpack_run(values[u]) * shares[u];
    }
}

// Loads cross the loop's edge, for the reason that matvec.comp gives.
void add_keys(uint row_index, uint kv_head, uint first_head, uint split) {
    mat2x4 queries[HEADS];
    UNROLLED(h, HEADS) {
        uint at = (row_index * ALL_HEADS + min(first_head + h, ALL_HEADS - 1)) * QUADS + 2 * run;
        queries[h] = mat2x4(source.v[at], source.v[at + 1]) * (THREAD % LANES == run ? p.scale : 0);
    }
    Row row = rows.v[row_index];
    uint oldest = oldest_key(row.position, WINDOW), share, start = split_start(oldest, row.position, SPLITS, split, share);
    uint end = min(start + share, row.position + 1), pages_at = row.sequence * p.page_stride, first = start + 4 * team;
    load_keys(pages.v[pages_at + min(first, end - 1) / PAGE_TOKENS], kv_head, first, end);
    uint page = pages.v[pages_at + min(first + 4 * TEAMS, end - 1) / PAGE_TOKENS];
    [[dont_unroll]] for (;;) {
        uvec4 keys[4] = coming_keys, values[4] = coming_values;
        start += 4 * TEAMS;
        if (LOADS_EARLY && start < end)
            load_keys(page, kv_head, first + 4 * TEAMS, end);
        add_four_keys(queries, keys, values, lessThan(first + uvec4(0, 1, 2, 3) - oldest, uvec4(end - oldest)));
        if (start >= end)
            break;
        first += 4 * TEAMS;
        if (!LOADS_EARLY)
            load_keys(page, kv_head, first, end);
        page = pages.v[pages_at + min(first + 4 * TEAMS, end - 1) / PAGE_TOKENS];
    }
}

void add_parts(uint row, uint head) {
    UNROLLED(i, (SPLITS + TEAMS - 1) / TEAMS) {
        uint split = i * TEAMS + team, at = ((row * ALL_HEADS + head) * SPLITS + min(split, SPLITS - 1)) * (QUADS + 1);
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
    uint sharing = ALL_HEADS / KV_HEADS, tiles = div_up(sharing, HEADS), splits = MODE == PART ? SPLITS : 1;
    uint kv_head = GROUP / tiles % KV_HEADS, first_head = kv_head * sharing + GROUP % tiles * HEADS;
    uint split = GROUP / tiles / KV_HEADS % splits, row = GROUP / tiles / KV_HEADS / splits;
    // What this thread finishes.
    uint own = min(THREAD / QUADS, HEADS - 1), head = first_head + own, quad = THREAD % QUADS;
    bool live = THREAD < HEADS * QUADS && head < (kv_head + 1) * sharing;
    uvec4 places = live ? load_places(head * HEAD_SIZE + 4 * quad) : uvec4(0);
    team = THREAD / LANES;
    run = min(THREAD % LANES, HEAD_SIZE / 8 - 1);
    UNROLLED(h, HEADS)
        sums[h] = mat2x4(0);
    if (MODE == MERGE)
        add_parts(row, first_head);
    else
        add_keys(row, kv_head, first_head, split);

    vec4 overall = reduce_over(THREADS, largest, true);
    UNROLLED(h, HEADS) {
        rebase(h, overall[h]);
        if (THREAD % LANES == run)
            UNROLLED(i, 2)
                team_sums[(team * HEADS + h) * QUADS + 2 * run + i] = sums[h][i];
    }
    if (THREAD % LANES == 0)
        team_weights[team] = weights;
    barrier();

    vec4 sum = vec4(0);
    float weight = 0;
    if (live) {
        UNROLLED(t, TEAMS) {
            sum += team_sums[t * HEADS * QUADS + THREAD];
            weight += team_weights[t][own];
        }
    }
    if (EMIT == FEED_F16) {
        if (live) // a mean of f16 values fits as it is
            emit_halves(ALL_HEADS * HEAD_SIZE, row, head * HEAD_SIZE + 4 * quad, sum / weight, 1);
    } else if (EMIT != FEED_NONE) {
        emit(live, ALL_HEADS * HEAD_SIZE / 32, row, head * HEAD_SIZE + 4 * quad, live ? sum / weight : sum, vec4(1), places);
    } else if (live && MODE == PART) {
        uint at = ((row * ALL_HEADS + head) * splits + split) * (QUADS + 1);
        result.v[at + quad] = sum;
        if (quad == 0)
            result.v[at + QUADS] = vec4(overall[own], weight, 0, 0);
    } else if (live) {
        result.v[(row * ALL_HEADS + head) * QUADS + quad] = sum / weight;
    }
}
