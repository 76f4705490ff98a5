// attend: attention for one row at a time, with an online softmax. No score is stored.
// Layout  Queries are f32 [row][head][HEAD_SIZE]; step.glsl for the cache. The result is a feed, or f32 like the
//         queries. A part is a head's unnormalized sums over some keys, and then (largest score, total weight, 0, 0).
// Work    A workgroup takes HEADS heads that share a KV head, so they read its keys once, and one of `splits` runs of
//         keys. A team of LANES threads takes four keys at a time, and each lane 8 dimensions. With more than one
//         split, a second dispatch MERGEs the parts: its teams take parts instead of keys.
// Sync    A sum over the team for each score; at the end the teams' sums meet in shared memory.
// Bound   Latency for few keys, memory for many.
#version 460
#include "common.glsl"
#include "feed.glsl"
#include "step.glsl"

const uint WHOLE = 0, PART = 1, MERGE = 2;
layout(constant_id = 2) const uint MODE = WHOLE;
layout(constant_id = 3) const uint HEAD_SIZE = 8;
layout(constant_id = 4) const uint LANES = 1; // HEAD_SIZE / 8, rounded up to a power of two
layout(constant_id = 5) const uint HEADS = 1; // at most 4
layout(constant_id = 6) const uint EMIT = FEED_NONE;

const uint TEAMS = THREADS / LANES, QUADS = HEAD_SIZE / 4, LONGEST_RUN = THREADS;
const float NO_SCORE = -1e30;
#include "reduce.glsl"
#include "emit.glsl"

PARAMS(uint heads; uint kv_heads; uint splits; uint page_stride; float scale;);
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

void add_keys(uint row_index, uint kv_head, uint first_head, uint split) {
    Row row = rows.v[row_index];
    uint share = div_up(div_up(row.position + 1, p.splits), PAGE_TOKENS) * PAGE_TOKENS;
    uint end = min((split + 1) * share, row.position + 1), pages_at = row.sequence * p.page_stride;
    uint page = pages.v[pages_at + min(split * share + 4 * team, end - 1) / PAGE_TOKENS];
    mat2x4 queries[HEADS];
    UNROLLED(h, HEADS) {
        uint at = (row_index * p.heads + min(first_head + h, p.heads - 1)) * QUADS + 2 * run;
        queries[h] = mat2x4(source.v[at], source.v[at + 1]) * (THREAD % LANES == run ? p.scale : 0);
    }
    for (uint start = split * share; start < end; start += 4 * TEAMS) {
        uvec4 positions = start + 4 * team + uvec4(0, 1, 2, 3), keys[4], values[4];
        UNROLLED(u, 4) {
            uint at = cache_at(page, p.kv_heads, kv_head, 0, min(positions[u], end - 1)) * (HEAD_SIZE / 8) + run;
            keys[u] = cache.v[at];
            values[u] = cache.v[at + PAGE_TOKENS * HEAD_SIZE / 8];
        }
        page = pages.v[pages_at + min(positions.x + 4 * TEAMS, end - 1) / PAGE_TOKENS];
        UNROLLED(h, HEADS) {
            vec4 scores;
            UNROLLED(u, 4)
                scores[u] = dot(unpack_run(keys[u])[0], queries[h][0]) + dot(unpack_run(keys[u])[1], queries[h][1]);
            scores = mix(vec4(2 * NO_SCORE), reduce_over(LANES, scores, false), lessThan(positions, uvec4(end)));
            rebase(h, max(largest[h], max_of(scores)));
            vec4 shares = exp2(scores - largest[h]);
            weights[h] += sum_of(shares);
            UNROLLED(u, 4)
                sums[h] += unpack_run(values[u]) * shares[u];
        }
    }
}

void add_parts(uint row, uint head) {
    for (uint split = team; split < p.splits; split += TEAMS) {
        uint at = ((row * p.heads + head) * p.splits + split) * (QUADS + 1);
        vec2 totals = source.v[at + QUADS].xy;
        rebase(0, max(largest[0], totals.x));
        float share = exp2(totals.x - largest[0]);
        weights[0] += totals.y * share;
        sums[0] += mat2x4(source.v[at + 2 * run], source.v[at + 2 * run + 1]) * share;
    }
}

void main() {
    if (GROUP >= p.groups)
        return;
    uint sharing = p.heads / p.kv_heads, tiles = div_up(sharing, HEADS), splits = MODE == PART ? p.splits : 1;
    uint kv_head = GROUP / tiles % p.kv_heads, first_head = kv_head * sharing + GROUP % tiles * HEADS;
    uint split = GROUP / tiles / p.kv_heads % splits, row = GROUP / tiles / p.kv_heads / splits;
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

    uint h = min(THREAD / QUADS, HEADS - 1), head = first_head + h, quad = THREAD % QUADS;
    bool live = THREAD < HEADS * QUADS && head < (kv_head + 1) * sharing;
    vec4 sum = vec4(0);
    float weight = 0;
    if (live) {
        UNROLLED(t, TEAMS) {
            sum += team_sums[t * HEADS * QUADS + THREAD];
            weight += team_weights[t][h];
        }
    }
    if (EMIT == FEED_F16) {
        if (live) // a mean of f16 values fits as it is
            emit_halves(p.heads * HEAD_SIZE, row, head * HEAD_SIZE + 4 * quad, sum / weight, 1);
    } else if (EMIT != FEED_NONE) {
        emit(live, p.heads * HEAD_SIZE / 32, row, head * HEAD_SIZE + 4 * quad, live ? sum / weight : sum, vec4(1));
    } else if (live && MODE == PART) {
        uint at = ((row * p.heads + head) * splits + split) * (QUADS + 1);
        result.v[at + quad] = sum;
        if (quad == 0)
            result.v[at + QUADS] = vec4(overall[h], weight, 0, 0);
    } else if (live) {
        result.v[(row * p.heads + head) * QUADS + quad] = sum / weight;
    }
}
