// attend_fragments: attention for a prompt on the tensor cores, with an online softmax. No score is stored.
// Layout  attention.glsl.
// Work    Each of a workgroup's 8 subgroups takes 16 rows of one head, all with the same KV head. The keys and values
//         pass through shared memory a page at a time; scores and sums stay in registers. If the rows are from several
//         sequences, the workgroup goes through each sequence's keys with the other rows masked.
//         A head of more than 128 would not fit a subgroup's registers. SLICES subgroups then take 128 dimensions each,
//         and add up their scores through shared memory, for half a page at a time.
// Sync    One barrier a turn: the next keys are loaded while these are multiplied. With slices, one or two more.
// Bound   Shared memory's bandwidth.
#version 460
#include "ops/attention/attention.glsl"
#include "kernels/product/fragments.glsl"

const uint PIECES = HEAD_SIZE / SLICES / 16, TILES = THREADS / 32 / SLICES;
const uint KEY_TILES = SLICES > 1 ? 1 : 2, KEYS = 16 * KEY_TILES;
const uint LINE = RUNS + 1; // padded against conflicts
const uint TURN_LINES = 2 * KEYS, COPIES = TURN_LINES * RUNS / THREADS;

shared uvec4 lines[BUFFERS * TURN_LINES * LINE]; // keys and then values, for each buffer; at first, every tile's queries
shared vec4 slice_scores[SLICES > 1 ? 2 * THREADS : 1];

// Vectors of two are for rows g and g + 8.
MatrixA queries[PIECES];
Sums sums[PIECES];
vec2 largest = vec2(NO_SCORE), weights = vec2(0);
uvec2 positions;
uvec4 coming[COPIES];
uint kv_head, turn = 0, first_run; // of this subgroup's slice

void load_queries(uint first_row, uint head) {
    uint first_line = gl_SubgroupID / SLICES * 16;
    UNROLLED(u, PIECES) {
        uint i = 32 * u + gl_SubgroupInvocationID, line = i / (2 * PIECES), run = first_run + i % (2 * PIECES);
        uint row = min(first_row + line, p.end_row - 1), at = ((row * ALL_HEADS + head) * RUNS + run) * 2;
        float scale = query_scale(rows.v[row].position);
        lines[(first_line + line) * LINE + run] = uvec4(pack_f16(clamp(source.v[at] * scale, -65504, 65504)),
                                                        pack_f16(clamp(source.v[at + 1] * scale, -65504, 65504)));
    }
    barrier();
    UNROLLED(i, PIECES)
        coopMatLoad(queries[i], lines, first_line * LINE + first_run + 2 * i, LINE, gl_CooperativeMatrixLayoutRowMajor);
    barrier();
}

void load_keys(uint page, uint start, uint end) {
    UNROLLED(i, COPIES) {
        uint line = (i * THREADS + THREAD) / RUNS;
        coming[i] = load_run(page, kv_head, line / KEYS, start + line % KEYS, end, (i * THREADS + THREAD) % RUNS);
    }
}

// Column 2k + h has row g + 8h's, for the k-th 16 keys. glslang would copy only one element of an array whose size
// is worked out from constants.
mat4 find_scores(uint at) {
    mat4 scores = mat4(0);
    Sums raw[KEY_TILES];
    UNROLLED(k, KEY_TILES)
        raw[k] = Sums(0);
    UNROLLED(i, KEY_TILES * PIECES) {
        MatrixB b;
        coopMatLoad(b, lines, at + i % KEY_TILES * 16 * LINE + i / KEY_TILES * 2, LINE, gl_CooperativeMatrixLayoutColumnMajor);
        raw[i % KEY_TILES] = coopMatMulAdd(queries[i / KEY_TILES], b, raw[i % KEY_TILES]);
    }
    UNROLLED(i, 8 * KEY_TILES)
        scores[i / 4][i % 4] = raw[i / 8][i % 8];
    if (SLICES == 1)
        return scores;
    UNROLLED(h, 2)
        slice_scores[h * THREADS + THREAD] = scores[h];
    barrier();
    UNROLLED(h, 2) {
        scores[h] = vec4(0);
        UNROLLED(slice, SLICES)
            scores[h] += slice_scores[h * THREADS + (gl_SubgroupID / SLICES * SLICES + slice) * 32 + gl_SubgroupInvocationID];
    }
    return scores;
}

// Row g + 8h sees the keys before ends[h], within its window.
void add_keys(uint at, uint start, uvec2 ends) {
    mat4 scores = find_scores(at);
    ivec2 seen = ivec2(ends - start - sum_column(0));
    ivec2 own_ends = IS_TWO_WAY ? ivec2(positions + 1 - start - sum_column(0)) : seen;
    vec2 base = largest;
    UNROLLED(i, 2 * KEY_TILES) {
        scores[i] = capped(scores[i]);
        UNROLLED(c, 4) {
            int key = int(i / 2 * 16 + c / 2 * 8 + c % 2), end = seen[i % 2];
            scores[i][c] = key < end && (WINDOW == 0 || key >= own_ends[i % 2] - int(WINDOW)) ? scores[i][c] : 2 * NO_SCORE;
        }
        base[i % 2] = max(base[i % 2], max_of(scores[i]));
    }
    base = max(base, subgroupShuffleXor(base, 1));
    base = max(base, subgroupShuffleXor(base, 2));
    vec2 shrink = exp2(largest - base);
    largest = base;
    weights *= shrink;
    UNROLLED(i, 8 * PIECES)
        sums[i / 8][i % 8] *= shrink[i / 4 % 2];
    UNROLLED(i, 2 * KEY_TILES) {
        scores[i] = exp2(scores[i] - base[i % 2]);
        weights[i % 2] += sum_of(scores[i]);
    }
    UNROLLED(k, KEY_TILES) {
        MatrixA shares = matrix_a(pack_f16(scores[2 * k]), pack_f16(scores[2 * k + 1]));
        UNROLLED(i, PIECES) {
            MatrixB b;
            coopMatLoad(b, lines, at + (KEYS + 16 * k) * LINE + 2 * i, LINE, gl_CooperativeMatrixLayoutRowMajor);
            sums[i] = coopMatMulAdd(shares, b, sums[i]);
        }
    }
}

void add_sequence(nib_step_row first_row, nib_step_row last_row, uvec2 ends, uint split) {
    uvec2 range = keys_of_split(first_row, last_row, split);
    uint end = range.y, next_page = page_of(last_row.sequence, range.x + KEYS, end);
    load_keys(page_of(last_row.sequence, range.x, end), range.x, end);
    [[dont_unroll]] for (uint start = range.x; start < end; start += KEYS) {
        if (BUFFERS == 2)
            turn = TURN_LINES * LINE - turn;
        else
            barrier();
        UNROLLED(i, COPIES) {
            uint line = (i * THREADS + THREAD) / RUNS;
            lines[turn + line * LINE + (i * THREADS + THREAD) % RUNS] = run_halves(coming[i], line / KEYS);
        }
        if (start + KEYS < end) {
            load_keys(next_page, start + KEYS, end);
            next_page = page_of(last_row.sequence, start + 2 * KEYS, end);
        }
        barrier();
        add_keys(turn + first_run, start, ends);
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
        quads[i] = odd ? vec4(other, v.zw) : vec4(v.xy, other);
    }
    UNROLLED(h, 2) {
        if (own[h] >= p.end_row)
            continue;
        UNROLLED(i, PIECES) {
            uint quad = 2 * first_run + 4 * i + LANE_T % 2 * 2 + LANE_T / 2;
            vec4 value = finished(own[h], head, quad, quads[2 * i + h], largest[h], weights[h]);
            store_finished(own[h], head, split, quad, value, largest[h], weights[h]);
        }
    }
}

void main() {
    if (GROUP >= p.groups)
        return;
    // The last rows have the most keys, so they start first.
    uint split = GROUP / KV_HEADS % SPLITS;
    uint first_tile = (p.groups - 1 - GROUP) / KV_HEADS / SPLITS * TILES, tile = first_tile + gl_SubgroupID / SLICES;
    first_run = gl_SubgroupID % SLICES * 2 * PIECES;
    kv_head = GROUP % KV_HEADS;
    uint head = kv_head * SHARING + tile % SHARING;
    uvec2 own = p.first_row + tile / SHARING * 16 + LANE_G + uvec2(0, 8);
    nib_step_row upper = rows.v[min(own.x, p.end_row - 1)], lower = rows.v[min(own.y, p.end_row - 1)];
    uvec2 ends = uvec2(newest_key(upper), newest_key(lower)) + 1;
    positions = uvec2(upper.position, lower.position);
    load_queries(p.first_row + tile / SHARING * 16, head);
    UNROLLED(i, PIECES)
        sums[i] = Sums(0);

    uint first = p.first_row + first_tile / SHARING * 16;
    uint end = min(p.first_row + ((first_tile + TILES - 1) / SHARING + 1) * 16, p.end_row);
    while (first < end) {
        uint last = last_of_sequence(first, end);
        add_sequence(rows.v[first], rows.v[last], mix(uvec2(0), ends, lessThanEqual(own - first, uvec2(last - first))), split);
        first = last + 1;
    }
    store_rows(own, head, split);
}
