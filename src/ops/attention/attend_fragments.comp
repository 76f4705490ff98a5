// attend_fragments: attention for a prompt on the tensor cores, with an online softmax. No score is stored.
// Layout  As attend.comp, whose MERGE finishes the parts if there are splits.
// Work    Each of a workgroup's 8 subgroups takes 16 rows of one head, all with the same KV head. The keys and values
//         pass through shared memory a page at a time; scores and sums stay in registers. If the rows are from several
//         sequences, the workgroup goes through each sequence's keys with the other rows masked.
// Sync    One barrier a page: the next is loaded while this one is multiplied.
// Bound   Shared memory's bandwidth.
#version 460
#include "gpu/common.glsl"
#include "kernels/product/activations.glsl"
#include "kernels/product/kv_cache.glsl"
#include "kernels/product/fragments.glsl"

const uint PIECES = HEAD_SIZE / 16, RUNS = HEAD_SIZE / 8, TILES = THREADS / 32;
const uint LINE = RUNS + 1, PAGE_LINES = 2 * NIB_PAGE_TOKENS, COPIES = PAGE_LINES * RUNS / THREADS; // padded against conflicts
const float NO_SCORE = -1e30;

BUFFER(BINDING_SOURCE, readonly, vec4, source);
BUFFER(BINDING_CACHE, readonly, uvec4, cache);
BUFFER(BINDING_ROWS, readonly, nib_step_row, rows);
BUFFER(BINDING_PAGES, readonly, uint, pages);
BUFFER(BINDING_RESULT, writeonly, vec4, result);
BUFFER(BINDING_EMITTED, writeonly, uvec2, emitted);

shared uvec4 lines[2 * PAGE_LINES * LINE]; // two pages; at first, every subgroup's queries

// Vectors of two are for rows g and g + 8. Scores are in powers of two.
MatrixA queries[PIECES];
Sums sums[PIECES];
vec2 largest = vec2(NO_SCORE), weights = vec2(0);
uvec4 coming[COPIES];
uint kv_head, turn = 0;

void load_queries(uint first_row, uint head) {
    uint first_line = gl_SubgroupID * 16;
    UNROLLED(u, RUNS / 2) {
        uint i = 32 * u + gl_SubgroupInvocationID, row = min(first_row + i / RUNS, p.row_count - 1);
        uint at = ((row * ALL_HEADS + head) * RUNS + i % RUNS) * 2;
        lines[(first_line + i / RUNS) * LINE + i % RUNS] = uvec4(pack_f16(clamp(source.v[at] * p.scale, -65504, 65504)),
                                                                 pack_f16(clamp(source.v[at + 1] * p.scale, -65504, 65504)));
    }
    barrier();
    UNROLLED(i, PIECES)
        coopMatLoad(queries[i], lines, first_line * LINE + 2 * i, LINE, gl_CooperativeMatrixLayoutRowMajor);
    barrier();
}

// What lies past the last key may not be a number, so the last key stands in for it.
void load_page(uint page, uint start, uint last) {
    UNROLLED(i, COPIES) {
        uint line = (i * THREADS + THREAD) / RUNS, position = min(start + line % NIB_PAGE_TOKENS, last);
        coming[i] = cache.v[cache_at(page, KV_HEADS, kv_head, line / NIB_PAGE_TOKENS, position) * RUNS + THREAD % RUNS];
    }
}

// Row g + 8h sees the keys before ends[h], within its window.
void add_page(uint at, uint start, uvec2 ends) {
    Sums raw[2] = {Sums(0), Sums(0)};
    MatrixB b;
    UNROLLED(i, 2 * PIECES) {
        coopMatLoad(b, lines, at + i % 2 * 16 * LINE + i / 2 * 2, LINE, gl_CooperativeMatrixLayoutColumnMajor);
        raw[i % 2] = coopMatMulAdd(queries[i / 2], b, raw[i % 2]);
    }
    mat4 scores; // columns 2k + h: row g + 8h, for the k-th 16 keys
    ivec2 seen = ivec2(ends - start - sum_column(0));
    UNROLLED(i, 16) {
        int key = int(i / 8 * 16 + i / 2 % 2 * 8 + i % 2), end = seen[i / 4 % 2];
        scores[i / 4][i % 4] = key < end && (WINDOW == 0 || key >= end - int(WINDOW)) ? raw[i / 8][i % 8] : 2 * NO_SCORE;
    }
    vec2 base = max(largest, vec2(max_of(max(scores[0], scores[2])), max_of(max(scores[1], scores[3]))));
    base = max(base, subgroupShuffleXor(base, 1));
    base = max(base, subgroupShuffleXor(base, 2));
    vec2 shrink = exp2(largest - base);
    largest = base;
    weights *= shrink;
    UNROLLED(i, 8 * PIECES)
        sums[i / 8][i % 8] *= shrink[i / 4 % 2];
    UNROLLED(i, 4) {
        scores[i] = exp2(scores[i] - base[i % 2]);
        weights[i % 2] += sum_of(scores[i]);
    }
    UNROLLED(k, 2) {
        MatrixA shares = matrix_a(pack_f16(scores[2 * k]), pack_f16(scores[2 * k + 1]));
        UNROLLED(i, PIECES) {
            coopMatLoad(b, lines, at + (NIB_PAGE_TOKENS + 16 * k) * LINE + 2 * i, LINE, gl_CooperativeMatrixLayoutRowMajor);
            sums[i] = coopMatMulAdd(shares, b, sums[i]);
        }
    }
}

void add_sequence(nib_step_row first_row, nib_step_row last_row, uvec2 ends, uint split) {
    uint share, first = split_start(oldest_key(first_row.position, WINDOW), last_row.position, SPLITS, split, share);
    uint last = min(first + share - 1, last_row.position), pages_at = last_row.sequence * p.page_stride;
    uint next_page = pages.v[pages_at + min(first + NIB_PAGE_TOKENS, last) / NIB_PAGE_TOKENS];
    load_page(pages.v[pages_at + min(first, last) / NIB_PAGE_TOKENS], first, last);
    [[dont_unroll]] for (uint start = first; start <= last; start += NIB_PAGE_TOKENS) {
        turn = PAGE_LINES * LINE - turn;
        UNROLLED(i, COPIES)
            lines[turn + (i * THREADS + THREAD) / RUNS * LINE + THREAD % RUNS] = coming[i];
        if (start + NIB_PAGE_TOKENS <= last) {
            load_page(next_page, start + NIB_PAGE_TOKENS, last);
            next_page = pages.v[pages_at + min(start + 2 * NIB_PAGE_TOKENS, last) / NIB_PAGE_TOKENS];
        }
        barrier();
        add_page(turn, start, ends);
    }
}

// Neighbouring lanes swap pairs, so that each has four dimensions in a row.
void store_rows(uvec2 own, uint head, uint split) {
    weights += subgroupShuffleXor(weights, 1);
    weights += subgroupShuffleXor(weights, 2);
    bool odd = LANE_T % 2 == 1;
    vec4 quads[2 * PIECES];
    UNROLLED(i, 2 * PIECES) {
        vec4 v = vec4(sums[i / 2][i % 2 * 4], sums[i / 2][i % 2 * 4 + 1], sums[i / 2][i % 2 * 4 + 2], sums[i / 2][i % 2 * 4 + 3]);
        vec2 other = subgroupShuffleXor(odd ? v.xy : v.zw, 1);
        quads[i] = (odd ? vec4(other, v.zw) : vec4(v.xy, other)) * (MODE == NIB_ATTEND_PART ? 1 : 1 / weights[i % 2]);
    }
    UNROLLED(h, 2) {
        if (own[h] >= p.row_count)
            continue;
        uint cols = ALL_HEADS * HEAD_SIZE, at = own[h] * ALL_HEADS + head;
        at = MODE == NIB_ATTEND_PART ? (at * SPLITS + split) * (2 * RUNS + 1) : at * 2 * RUNS;
        UNROLLED(i, PIECES) {
            uint quad = 4 * i + LANE_T % 2 * 2 + LANE_T / 2;
            if (EMIT == NIB_ACT_F16)
                emitted.v[2 * f16_row_at(cols, own[h]) + head * 2 * RUNS + quad] = pack_f16_operand(clamp(quads[2 * i + h], -65504, 65504));
            else
                result.v[at + quad] = quads[2 * i + h];
        }
        if (LANE_T == 0 && MODE == NIB_ATTEND_PART)
            result.v[at + 2 * RUNS] = vec4(largest[h], weights[h], 0, 0);
        if (LANE_T == 0 && head == 0 && EMIT == NIB_ACT_F16)
            result.v[divisor_at(cols, own[h])] = vec4(1);
    }
}

void main() {
    if (GROUP >= p.groups)
        return;
    // The last rows have the most keys, so they start first.
    uint sharing = ALL_HEADS / KV_HEADS, split = GROUP / KV_HEADS % SPLITS;
    uint first_tile = (p.groups - 1 - GROUP) / KV_HEADS / SPLITS * TILES, tile = first_tile + gl_SubgroupID;
    kv_head = GROUP % KV_HEADS;
    uint head = kv_head * sharing + tile % sharing;
    uvec2 own = tile / sharing * 16 + LANE_G + uvec2(0, 8);
    uvec2 ends = uvec2(rows.v[min(own.x, p.row_count - 1)].position, rows.v[min(own.y, p.row_count - 1)].position) + 1;
    load_queries(tile / sharing * 16, head);
    UNROLLED(i, PIECES)
        sums[i] = Sums(0);

    // A sequence's rows stand together, in order.
    uint first = first_tile / sharing * 16, end = min(((first_tile + TILES - 1) / sharing + 1) * 16, p.row_count);
    while (first < end) {
        uint last = end - 1;
        while (rows.v[last].sequence != rows.v[first].sequence)
            last--;
        add_sequence(rows.v[first], rows.v[last], mix(uvec2(0), ends, lessThanEqual(own - first, uvec2(last - first))), split);
        first = last + 1;
    }
    store_rows(own, head, split);
}
