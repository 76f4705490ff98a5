// attend_tiles: attention for a prompt in f32, on any device.
// Layout  attention.glsl. A KV head's queries are numbered row by row.
// Work    The threads are 8 bands by 16 lanes. Each has the scores of SIDE queries for SIDE keys, and 4 or 8 dimensions of
//         their sums, so a workgroup takes one of the result's SLICES. Each turn is two products through shared memory,
//         16 terms at a time: queries times keys, and then shares times values. If the rows are from several sequences, the
//         workgroup goes through each sequence's keys with the other rows masked.
// Sync    For each 16 terms two barriers, or one with two BUFFERS. The next terms are loaded while these are multiplied.
// Bound   Arithmetic, and shared memory's bandwidth.
#version 460
#include "ops/attention/attention.glsl"

const uint BANDS = 8, TERMS = 16, QUERIES = BANDS * SIDE, KEYS = TERMS * SIDE, SIDE_QUADS = SIDE / 4;
const uint SLICE_RUNS = (RUNS + SLICES - 1) / SLICES, OWN_QUADS = (SLICE_RUNS + 7) / 8;

// The first product has keys in the first two planes and queries in the third, and line 4k + q has the q-th four dimensions
// of the k-th 16 of them. The second has values and shares likewise, with a line for each key. Lines are padded against
// conflicts.
shared vec4 planes[BUFFERS][3][TERMS][TERMS + 2];
shared uvec4 masks[QUERIES]; // the oldest key that a query sees, how many it sees, and its scale

// The thread's i-th query is number i * BANDS + band, and its i-th key number i * TERMS + lane.
mat2x4 scores[SIDE], sums[SIDE];
mat2x4 largest = mat2x4(vec4(NO_SCORE), vec4(NO_SCORE)), weights = mat2x4(0);
uint band, lane, kv_head, first_run, current = 0;

// Before writing to shared memory.
void take_buffer() {
    if (BUFFERS == 2)
        current = 1 - current;
    else
        barrier();
}

void multiply_keys(uint quad) {
    mat4 keys[2];
    UNROLLED(k, SIDE)
        keys[k / 4][k % 4] = planes[current][k / 4][k % 4 * 4 + quad][lane];
    UNROLLED(i, SIDE) {
        vec4 query = planes[current][2][i / 2 * 4 + quad][i % 2 * BANDS + band];
        UNROLLED(d, 4)
            UNROLLED(k, SIDE_QUADS)
                scores[i][k] = fma(query[d].xxxx, transpose(keys[k])[d], scores[i][k]);
    }
}

uvec4 coming[2];
mat2x4 coming_query;

// Each two threads copy 16 dimensions of SIDE_QUADS keys, and of the query at `query_at`.
void load_keys(uvec2 own_pages, uint start, uint end, uint query_at, uint first) {
    uint run = min(first + THREAD % 2, RUNS - 1);
    UNROLLED(k, SIDE_QUADS)
        coming[k] = load_run(own_pages[k], kv_head, 0, start + 64 * k + THREAD / 2, end, run);
    coming_query = mat2x4(source.v[query_at + 2 * run], source.v[query_at + 2 * run + 1]);
}

void find_scores(uvec2 own_pages, uint start, uint end, uint query_at) {
    load_keys(own_pages, start, end, query_at, 0);
    UNROLLED(i, SIDE)
        scores[i] = mat2x4(0);
    [[dont_unroll]] for (uint done = 0; done < RUNS + p.zero; done += 2) {
        take_buffer();
        UNROLLED(h, 2) {
            uint line = THREAD / 32 * 4 + THREAD % 2 * 2 + h;
            UNROLLED(k, SIDE_QUADS)
                planes[current][k][line][lane] = run_floats(coming[k], 0)[h];
            planes[current][2][line][lane] = RUNS % 2 == 0 || done + THREAD % 2 < RUNS ? coming_query[h] : vec4(0);
        }
        load_keys(own_pages, start, end, query_at, done + 2);
        barrier();
        UNROLLED(quad, 4)
            multiply_keys(quad);
    }
}

// The maxima or the sums over the band's lanes. All threads call.
mat2x4 over_lanes(mat2x4 v, bool maximum) {
    take_buffer();
    UNROLLED(quad, SIDE_QUADS)
        planes[current][2][lane][quad * BANDS + band] = v[quad];
    barrier();
    UNROLLED(quad, SIDE_QUADS) {
        v[quad] = planes[current][2][0][quad * BANDS + band];
        [[dont_unroll]] for (uint line = 1; line < TERMS; line += 5) {
            UNROLLED(i, 5) {
                vec4 other = planes[current][2][line + i][quad * BANDS + band];
                v[quad] = maximum ? max(v[quad], other) : v[quad] + other;
            }
        }
    }
    return v;
}

// Turns the scores into shares.
void find_shares(uint start) {
    mat2x4 bases = largest;
    UNROLLED(i, SIDE) {
        uvec4 mask = masks[i * BANDS + band];
        UNROLLED(k, SIDE_QUADS) {
            bvec4 real = lessThan(start + lane + TERMS * (4 * k + uvec4(0, 1, 2, 3)) - mask.x, mask.yyyy);
            scores[i][k] = mix(vec4(2 * NO_SCORE), capped(scores[i][k] * uintBitsToFloat(mask.z)), real);
            bases[i / 4][i % 4] = max(bases[i / 4][i % 4], max_of(scores[i][k]));
        }
    }
    bases = over_lanes(bases, true);
    UNROLLED(i, SIDE) {
        float shrink = exp2(largest[i / 4][i % 4] - bases[i / 4][i % 4]);
        sums[i] *= shrink;
        weights[i / 4][i % 4] *= shrink;
        UNROLLED(k, SIDE_QUADS) {
            scores[i][k] = exp2(scores[i][k] - bases[i / 4][i % 4]);
            weights[i / 4][i % 4] += sum_of(scores[i][k]);
        }
    }
    largest = bases;
}

void multiply_values(uint line) {
    UNROLLED(quad, SIDE_QUADS) {
        vec4 shares = planes[current][2][line][quad * BANDS + band];
        UNROLLED(j, OWN_QUADS)
            UNROLLED(c, 4)
                sums[4 * quad + c][j] = fma(shares[c].xxxx, planes[current][j][line][lane], sums[4 * quad + c][j]);
    }
}

// Each eight threads copy a key's values.
void load_values(uint page, uint start, uint end) {
    UNROLLED(j, OWN_QUADS)
        coming[j] = load_run(page, kv_head, 1, start + THREAD / 8, end, min(first_run + 8 * j + THREAD % 8, RUNS - 1));
}

// The first halves of a line's runs stand before their second halves, so that neighbours write neighbouring quads. The
// shares move down a place after each 16 keys, since registers cannot be indexed.
void add_values(uint sequence, uint start, uint end) {
    uint page = page_of(sequence, start + TERMS, end);
    [[dont_unroll]] for (uint done = 0; done < min(KEYS, end - start); done += TERMS) {
        take_buffer();
        UNROLLED(j, 2 * OWN_QUADS)
            planes[current][j / 2][THREAD / 8][j % 2 * 8 + THREAD % 8] = run_floats(coming[j / 2], 1)[j % 2];
        UNROLLED(quad, SIDE_QUADS)
            planes[current][2][lane][quad * BANDS + band] =
                vec4(scores[4 * quad][0].x, scores[4 * quad + 1][0].x, scores[4 * quad + 2][0].x, scores[4 * quad + 3][0].x);
        UNROLLED(i, SIDE)
            scores[i][0] = SIDE_QUADS > 1 && done == 3 * TERMS ? scores[i][1] : scores[i][0].yzww;
        load_values(page, start + done + TERMS, end);
        page = page_of(sequence, start + done + 2 * TERMS, end);
        barrier();
        [[dont_unroll]] for (uint line = 0; line < TERMS; line += TERMS / 2)
            UNROLLED(i, TERMS / 2)
                multiply_values(line + i);
    }
}

void add_sequence(uint sequence, uvec2 range, uint query_at) {
    [[dont_unroll]] for (uint start = range.x; start < range.y; start += KEYS) {
        uint page = page_of(sequence, start, range.y), own = start + THREAD / 2;
        find_scores(uvec2(page_of(sequence, own, range.y), page_of(sequence, own + 64, range.y)), start, range.y, query_at);
        load_values(page, start, range.y);
        find_shares(start);
        add_values(sequence, start, range.y);
    }
}

void store_sums(uint first_query, uint split) {
    weights = over_lanes(weights, false);
    UNROLLED(i, SIDE) {
        uint query = first_query + i * BANDS + band, row = p.first_row + query / SHARING, head = kv_head * SHARING + query % SHARING;
        float base = largest[i / 4][i % 4], weight = weights[i / 4][i % 4];
        UNROLLED(j, OWN_QUADS) {
            uint run = 8 * j + lane % 8, quad = 2 * (first_run + run) + lane / 8;
            if (row < p.end_row && run < SLICE_RUNS && quad < QUADS)
                store_finished(row, head, split, quad, finished(row, head, quad, sums[i][j], base, weight), base, weight);
        }
    }
}

void main() {
    if (GROUP >= p.groups)
        return;
    // The last rows have the most keys, so they start first.
    uint split = GROUP / SLICES / KV_HEADS % SPLITS, first_query = (p.groups - 1 - GROUP) / SLICES / KV_HEADS / SPLITS * QUERIES;
    kv_head = GROUP / SLICES % KV_HEADS;
    first_run = GROUP % SLICES * SLICE_RUNS;
    // Of four neighbours, two then read each key and two each query, which NVIDIA's shared memory serves more quickly.
    band = THREAD / (2 * TERMS) * 2 + THREAD % 2;
    lane = THREAD / 2 % TERMS;
    UNROLLED(i, SIDE)
        sums[i] = mat2x4(0);

    uint query = first_query + THREAD / 2 % QUERIES, row = min(p.first_row + query / SHARING, p.end_row - 1); // that it copies
    uint first = p.first_row + first_query / SHARING, end = min(p.first_row + (first_query + QUERIES - 1) / SHARING + 1, p.end_row);
    while (first < end) {
        uint last = last_of_sequence(first, end);
        uvec2 range = keys_of_split(rows.v[first], rows.v[last], split);
        nib_step_row own = rows.v[row];
        uint oldest = oldest_key(own), own_end = row - first <= last - first ? min(newest_key(own) + 1, range.y) : 0;
        if (THREAD % 2 == 0 && THREAD / 2 < QUERIES)
            masks[THREAD / 2] = uvec4(oldest, max(own_end, oldest) - oldest, floatBitsToUint(query_scale(own.position)), 0);
        add_sequence(rows.v[first].sequence, range, (row * ALL_HEADS + kv_head * SHARING + query % SHARING) * QUADS);
        first = last + 1;
    }
    store_sums(first_query, split);
}
