// attend_fragments: attention for a prompt on the tensor cores, with an online softmax. No score is stored.
// Layout  As attend.comp, whose MERGE finishes the parts if there are splits. Otherwise the result is an f16 feed.
// Work    A subgroup takes 16 rows of one head, and 16 keys at a time, straight from the cache into registers.
//         Neighbouring subgroups have the same keys, so most loads hit the first-level cache. If the rows are from
//         several sequences, it goes through each sequence's keys with the other rows masked.
// Sync    Shuffles only.
// Bound   The first-level cache's bandwidth.
#version 460
#include "common.glsl"
#include "feed.glsl"
#include "step.glsl"
#include "fragments.glsl"

layout(constant_id = 2) const uint HEAD_SIZE = 64; // a multiple of 64
const uint RUNS = HEAD_SIZE / 32;                  // of 8 dimensions, that a lane has of each query and key
const float NO_SCORE = -1e30;
const float SLACK = 8; // how far a score may pass the base, in powers of two, before the sums are rebased

PARAMS(uint heads; uint kv_heads; uint splits; uint page_stride; float scale; uint row_count;);
BUFFER(0, readonly, vec4, source);
BUFFER(1, readonly, uvec4, cache);
BUFFER(2, readonly, Row, rows);
BUFFER(3, readonly, uint, pages);
BUFFER(4, writeonly, vec4, result);
BUFFER(4, writeonly, uvec2, feed);

// Vectors of two are for rows g and g + 8.
MatrixA queries[2 * RUNS];
Sums sums[2 * RUNS]; // column 8c + i of sums[4b + w] is dimension 64b + 8i + 2w + c
vec2 base = vec2(NO_SCORE), weights = vec2(0);
uvec4 keys[2 * RUNS], values[2 * RUNS];
uint kv_head;

uint key_at(uint page, uint is_value, uint position) {
    return cache_at(page, p.kv_heads, kv_head, is_value, position) * (HEAD_SIZE / 8);
}

// What lies past the last key may not be a number, so the last key stands in for it.
void load_keys(uint page, uint start, uint last) {
    UNROLLED(i, 2 * RUNS)
        keys[i] = cache.v[key_at(page, 0, min(start + LANE_G + i % 2 * 8, last)) + i / 2 * 4 + LANE_T];
}

void load_values(uint page, uint start, uint last) {
    UNROLLED(i, 2 * RUNS)
        values[i] = cache.v[key_at(page, 1, min(start + sum_column(i % 4), last)) + i / 4 * 8 + LANE_G];
}

Sums score_keys() {
    Sums even = Sums(0), odd = Sums(0);
    UNROLLED(r, RUNS) {
        even = coopMatMulAdd(queries[2 * r], matrix_b(keys[2 * r].xy, keys[2 * r + 1].xy), even);
        odd = coopMatMulAdd(queries[2 * r + 1], matrix_b(keys[2 * r].zw, keys[2 * r + 1].zw), odd);
    }
    return even + odd;
}

MatrixA soften(Sums raw, uint start, uvec2 ends) {
    mat2x4 scores;
    UNROLLED(i, 8)
        scores[i / 4][i % 4] = start + sum_column(i % 4) < ends[i / 4] ? raw[sum_index(i / 4, i % 4)] : 2 * NO_SCORE;
    vec2 largest = vec2(max_of(scores[0]), max_of(scores[1]));
    if (subgroupAny(any(greaterThan(largest, base + SLACK)))) {
        largest = max(largest, subgroupShuffleXor(largest, 1));
        largest = max(max(largest, subgroupShuffleXor(largest, 2)), base);
        vec2 shrink = exp2(base - largest);
        base = largest;
        weights *= shrink;
        UNROLLED(i, 16 * RUNS)
            sums[i / 8][i % 8] *= shrink[i / 2 % 2];
    }
    UNROLLED(h, 2) {
        scores[h] = exp2(scores[h] - base[h]);
        weights[h] += sum_of(scores[h]);
    }
    return matrix_a(pack_f16(scores[0]), pack_f16(scores[1]));
}

void add_values(MatrixA shares) {
    UNROLLED(i, 2 * RUNS) {
        uint b = i / 4 * 4, w = i % 4;
        uvec2 even = uvec2(values[b][w], values[b + 2][w]), odd = uvec2(values[b + 1][w], values[b + 3][w]);
        sums[i] = coopMatMulAdd(shares, matrix_b(even & 0xFFFF | odd << 16, even >> 16 | odd & 0xFFFF0000u), sums[i]);
    }
}

// Row g + 8h sees the keys before ends[h].
void add_sequence(uint sequence, uvec2 ends, uint split) {
    uint length = subgroupMax(max(ends.x, ends.y)), share = div_up(div_up(length, p.splits), 16) * 16;
    uint last = min((split + 1) * share, length) - 1, pages_at = sequence * p.page_stride;
    uint page = pages.v[pages_at + min(split * share, last) / PAGE_TOKENS];
    uint next_page = pages.v[pages_at + min(split * share + 16, last) / PAGE_TOKENS];
    load_keys(page, split * share, last);
    [[dont_unroll]] for (uint start = split * share; start <= last; start += 16) {
        load_values(page, start, last);
        Sums scores = score_keys();
        page = next_page;
        load_keys(page, start + 16, last);
        next_page = pages.v[pages_at + min(start + 32, last) / PAGE_TOKENS];
        add_values(soften(scores, start, ends));
    }
}

void store_row(uint h, uint row, uint head, uint split) {
    uint steps = p.heads * HEAD_SIZE / 64, part_at = ((row * p.heads + head) * p.splits + split) * (HEAD_SIZE / 4 + 1);
    UNROLLED(q, 2 * RUNS) {
        vec4 v;
        UNROLLED(i, 4)
            v[i] = sums[q / 4 * 4 + q % 2 * 2 + i / 2][sum_index(h, i % 2 * 2 + q / 2 % 2)];
        uint quad = q / 4 * 16 + 4 * LANE_T + q % 4;
        if (p.splits > 1)
            result.v[part_at + quad] = v;
        else
            feed.v[2 * half_feed_at(steps, row, 0) + head * HEAD_SIZE / 4 + quad] = pack_half_feed(clamp(v / weights[h], -65504, 65504));
    }
    if (LANE_T == 0 && p.splits > 1)
        result.v[part_at + HEAD_SIZE / 4] = vec4(base[h], weights[h], 0, 0);
    else if (LANE_T == 0 && head == 0)
        result.v[half_feed_at(steps, row, steps)] = vec4(1);
}

void main() {
    uint sharing = p.heads / p.kv_heads, tiles = div_up(p.row_count, 16), index = GROUP * (THREADS / 32) + gl_SubgroupID;
    uint tile = index / sharing % tiles, split = index / sharing / tiles % p.splits;
    kv_head = index / sharing / tiles / p.splits;
    if (kv_head >= p.kv_heads)
        return;
    uint head = kv_head * sharing + index % sharing;
    uvec2 own = 16 * tile + LANE_G + uvec2(0, 8), real = min(own, p.row_count - 1);
    Row first = rows.v[real.x], second = rows.v[real.y];
    UNROLLED(i, 2 * RUNS) {
        uvec2 at = (real * p.heads + head) * (HEAD_SIZE / 4) + i / 2 * 8 + 2 * LANE_T + i % 2;
        queries[i] = matrix_a(pack_f16(clamp(source.v[at.x] * p.scale, -65504, 65504)),
                              pack_f16(clamp(source.v[at.y] * p.scale, -65504, 65504)));
        sums[i] = Sums(0);
    }

    const uint DONE = 0xFFFFFFFFu;
    for (uvec2 left = uvec2(first.sequence, second.sequence);;) {
        uint sequence = subgroupMin(min(left.x, left.y));
        if (sequence == DONE)
            break;
        bvec2 in_it = equal(left, uvec2(sequence));
        add_sequence(sequence, mix(uvec2(0), uvec2(first.position, second.position) + 1, in_it), split);
        left = mix(left, uvec2(DONE), in_it);
    }
    weights += subgroupShuffleXor(weights, 1);
    weights += subgroupShuffleXor(weights, 2);
    UNROLLED(h, 2)
        if (own[h] < p.row_count)
            store_row(h, own[h], head, split);
}
