// attend_heads: attention for one row at a time on the tensor cores, for the heads that share a KV head.
// Layout  attention.glsl.
// Work    A workgroup takes up to 8 HEADS and one split of the keys. Each subgroup takes 16 keys at a time, which go from
//         memory straight into matrix registers (fragments.glsl). Lane (g, t) gets the scores of head g for keys 4t to
//         4t + 3. Those are column g of a matrix B as well, so the values are multiplied transposed, and the lane has the
//         sums of heads 2t and 2t + 1 for runs g, g + 8 and so on. Codes in q8 go in unscaled: their scales multiply the
//         scores and the shares.
// Sync    One barrier, at which the subgroups' sums meet in shared memory.
// Bound   Memory.
#version 460
#include "ops/attention/attention.glsl"
#include "kernels/product/fragments.glsl"

const uint SUBGROUP_COUNT = THREADS / 32, KEY_RUNS = RUNS / 4, VALUE_RUNS = RUNS / 8, LONGEST_RUN = 8;
#include "ops/attention/finish.glsl"

shared vec4 subgroup_sums[SUBGROUP_COUNT * HEADS * QUADS];
shared vec2 subgroup_totals[SUBGROUP_COUNT * HEADS];

uvec2 queries[2 * KEY_RUNS];
uvec4 keys[2 * KEY_RUNS], values[4 * VALUE_RUNS], scales;
vec4 sums[4 * VALUE_RUNS]; // for two dimensions: (the first for both heads, the second for both)
float largest = NO_SCORE, weight = 0;

// The lane's i-th run of a key. Its four neighbours load 64 bytes together.
uint key_run(uint i) {
    return IS_Q8 ? i / 2 * 8 + 2 * LANE_T + i % 2 : 4 * i + LANE_T;
}

void load_queries(uint row, uint head, uint position) {
    UNROLLED(i, 2 * KEY_RUNS) {
        vec4 quad = source.v[(row * ALL_HEADS + head) * QUADS + 2 * key_run(i / 2) + i % 2] * query_scale(position);
        queries[i] = pack_f16(clamp(IS_Q8 ? quad.xzyw : quad, -65504, 65504));
    }
}

void load_keys(uint page, uint kv_head, uint first, uint end) {
    UNROLLED(h, 2) {
        uint position = first + LANE_G / 2 * 4 + 2 * h + LANE_G % 2;
        UNROLLED(i, KEY_RUNS) {
            if (IS_Q8) {
                uvec4 two_runs = cache.v[q8_codes_at(page, KV_HEADS, kv_head, 0, position) / 4 + key_run(i) / 2];
                keys[2 * i + h].xy = i % 2 == 0 ? two_runs.xy : two_runs.zw;
            } else {
                keys[2 * i + h] = load_run(page, kv_head, 0, position, end, key_run(i));
            }
        }
    }
    if (IS_Q8)
        scales = cache.v[q8_scales_at(page, KV_HEADS, kv_head, first) / 4 + LANE_T];
    UNROLLED(i, 4 * VALUE_RUNS)
        values[i] = load_run(page, kv_head, 1, first + 4 * LANE_T + i % 4, end, i / 4 * 8 + LANE_G);
}

uvec2 key_quad(uvec4 run, uint quad) {
    if (IS_Q8)
        return uvec2(packFloat2x16(code_halves(run[quad])), packFloat2x16(code_halves(run[quad] >> 8)));
    return quad == 0 ? run.xy : run.zw;
}

uint join_halves(uint a, uint b, uint which) {
    return packFloat2x16(f16vec2(unpackFloat2x16(a)[which], unpackFloat2x16(b)[which]));
}

// One dimension of two keys' values.
uint value_pair(uvec4 a, uvec4 b, uint dimension) {
    if (IS_Q8)
        return packFloat2x16(code_halves(join_halves(a[dimension / 4], b[dimension / 4], dimension / 2 % 2) >> dimension % 2 * 8));
    return join_halves(a[dimension / 2], b[dimension / 2], dimension % 2);
}

uvec2 value_terms(uint run, uint dimension) {
    return uvec2(value_pair(values[4 * run], values[4 * run + 1], dimension),
                 value_pair(values[4 * run + 2], values[4 * run + 3], dimension));
}

void add_keys(bvec4 real) {
    Sums raw = Sums(0);
    UNROLLED(i, 2 * KEY_RUNS) {
        MatrixB b = matrix_b(key_quad(keys[i / 2 * 2], i % 2), key_quad(keys[i / 2 * 2 + 1], i % 2));
        raw = coopMatMulAdd(matrix_a(queries[i], uvec2(0)), b, raw);
    }
    vec4 scores = vec4(raw[0], raw[1], raw[2], raw[3]);
    if (IS_Q8)
        scores *= 128 * uintBitsToFloat(scales << 16);
    scores = mix(vec4(2 * NO_SCORE), capped(scores), real);
    float base = max(largest, max_of(scores));
    base = max(base, subgroupShuffleXor(base, 1));
    base = max(base, subgroupShuffleXor(base, 2));
    float shrink = exp2(largest - base);
    vec4 shares = exp2(scores - base);
    largest = base;
    weight = weight * shrink + sum_of(shares);
    if (IS_Q8)
        shares *= mix(vec4(0), 128 * uintBitsToFloat(scales & 0xFFFF0000u), real);
    MatrixB b = matrix_b(pack_f16(shares), uvec2(0));
    vec4 shrinks = vec2(subgroupShuffle(shrink, 8 * LANE_T), subgroupShuffle(shrink, 8 * LANE_T + 4)).xyxy;
    UNROLLED(i, 4 * VALUE_RUNS) {
        Sums both = Sums(0);
        UNROLLED(c, 4)
            both[c / 2 * 4 + c % 2] = sums[i][c] * shrinks[c];
        both = coopMatMulAdd(matrix_a(value_terms(i / 4, i % 4 * 2), value_terms(i / 4, i % 4 * 2 + 1)), b, both);
        sums[i] = vec4(both[0], both[1], both[4], both[5]);
    }
}

// Loads cross the loop's edge, for the reason that matvec.comp gives.
void add_split(uint row_index, uint kv_head, uint head, uint split) {
    nib_step_row row = rows.v[row_index];
    uvec2 range = keys_of_split(row, row, split);
    uint oldest = oldest_key(row), first = range.x + 16 * gl_SubgroupID, end = range.y;
    uint page = page_of(row.sequence, first, end);
    load_queries(row_index, head, row.position);
    if (first >= end)
        return;
    load_keys(page, kv_head, first, end);
    page = page_of(row.sequence, first + 16 * SUBGROUP_COUNT, end);
    [[dont_unroll]] for (;;) {
        add_keys(lessThan(first + 4 * LANE_T + uvec4(0, 1, 2, 3) - oldest, uvec4(end - oldest)));
        first += 16 * SUBGROUP_COUNT;
        if (first >= end)
            break;
        load_keys(page, kv_head, first, end);
        page = page_of(row.sequence, first + 16 * SUBGROUP_COUNT, end);
    }
}

void share_sums() {
    weight += subgroupShuffleXor(weight, 1);
    weight += subgroupShuffleXor(weight, 2);
    if (LANE_T == 0 && LANE_G < HEADS)
        subgroup_totals[gl_SubgroupID * HEADS + LANE_G] = vec2(largest, weight);
    UNROLLED(h, 2)
        if (2 * LANE_T + h < HEADS)
            UNROLLED(i, 2 * VALUE_RUNS)
                subgroup_sums[(gl_SubgroupID * HEADS + 2 * LANE_T + h) * QUADS + i / 2 * 16 + 2 * LANE_G + i % 2] =
                    vec4(sums[2 * i][h], sums[2 * i][2 + h], sums[2 * i + 1][h], sums[2 * i + 1][2 + h]);
    barrier();
}

void main() {
    if (GROUP >= p.groups)
        return;
    // In a prompt the last rows have the most keys, so they start first.
    uint tiles = div_up(SHARING, HEADS), kv_head = GROUP / tiles % KV_HEADS, first_head = kv_head * SHARING + GROUP % tiles * HEADS;
    uint split = GROUP / tiles / KV_HEADS % SPLITS, row = p.end_row - 1 - GROUP / tiles / KV_HEADS / SPLITS;
    if (is_left_out(row))
        return;
    UNROLLED(i, 4 * VALUE_RUNS)
        sums[i] = vec4(0);
    add_split(row, kv_head, min(first_head + LANE_G % HEADS, ALL_HEADS - 1), split);
    share_sums();

    UNROLLED(turn, (HEADS * QUADS + THREADS - 1) / THREADS) {
        uint index = turn * THREADS + THREAD, own = min(index / QUADS, HEADS - 1), head = first_head + own, quad = index % QUADS;
        bool live = index < HEADS * QUADS && head < (kv_head + 1) * SHARING;
        uvec4 places = live ? load_places(head * HEAD_SIZE + 4 * quad) : uvec4(0);
        vec4 sum = vec4(0);
        float base = NO_SCORE, total = 0;
        UNROLLED(s, SUBGROUP_COUNT)
            base = max(base, subgroup_totals[s * HEADS + own].x);
        UNROLLED(s, SUBGROUP_COUNT) {
            vec2 totals = subgroup_totals[s * HEADS + own];
            float share = exp2(totals.x - base);
            sum += subgroup_sums[(s * HEADS + own) * QUADS + quad] * share;
            total += totals.y * share;
        }
        finish(live, row, head, split, quad, sum, base, total, places);
    }
}
