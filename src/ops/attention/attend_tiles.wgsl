// attend_tiles: attention for a prompt in f32, on any device.
// Layout  attention.wgsl. A KV head's queries are numbered row by row.
// Work    The threads are 8 bands by 16 lanes. Each has the scores of SIDE queries for SIDE keys, and 4 or 8 dimensions of
//         their sums, so a workgroup takes one of the result's SLICES. Each turn is two products through shared memory,
//         16 terms at a time: queries times keys, and then shares times values. If the rows are from several sequences, the
//         workgroup goes through each sequence's keys with the other rows masked.
// Sync    For each 16 terms two barriers. The next terms are loaded while these are multiplied.
// Bound   Arithmetic, and shared memory's bandwidth.
#include "ops/attention/attention.wgsl"
#let BANDS = 8, TERMS = 16, QUERIES = BANDS * SIDE, KEYS = TERMS * SIDE, SIDE_QUADS = SIDE / 4
#let SLICE_RUNS = (RUNS + SLICES - 1) / SLICES, OWN_QUADS = (SLICE_RUNS + 7) / 8

// The first product has keys in the first two planes and queries in the third, and line 4k + q has the q-th four dimensions
// of the k-th 16 of them. The second has values and shares likewise, with a line for each key. Lines are padded against
// conflicts. WebGPU clamps each index that is no constant, so a flat array, or a second buffer, would slow every load.
var<workgroup> planes: array<array<array<vec4f, TERMS + 2>, TERMS>, 3>;
var<workgroup> masks: array<vec4u, QUERIES>; // the oldest key that a query sees, how many it sees, and its scale

// The thread's i-th query is number i * BANDS + band, and its i-th key number i * TERMS + lane.
var<private> scores: array<mat2x4f, SIDE>;
var<private> sums: array<mat2x4f, SIDE>;
var<private> largest = mat2x4f(vec4f(NO_SCORE), vec4f(NO_SCORE));
var<private> weights: mat2x4f;
var<private> band: u32;
var<private> lane: u32;
var<private> kv_head: u32;
var<private> first_run: u32;

fn multiply_keys(quad: u32) {
    var keys: array<mat4x4f, SIDE_QUADS>;
    #for k SIDE
        keys[k / 4][k % 4] = planes[k / 4][k % 4 * 4 + quad][lane];
    #end
    #for i SIDE
        let query = planes[2][i / 2 * 4 + quad][i % 2 * BANDS + band];
        #for d 4
            #for k SIDE_QUADS
                scores[i][k] = fma(vec4f(query[d]), transpose(keys[k])[d], scores[i][k]);
            #end
        #end
    #end
}

var<private> coming: array<vec4u, 2>;
var<private> coming_query: mat2x4f;

// Each two threads copy 16 dimensions of SIDE_QUADS keys, and of the query at `query_at`.
fn load_keys(own_pages: vec2u, start: u32, end: u32, query_at: u32, first: u32) {
    let own_run = min(first + thread % 2, RUNS - 1);
    #for k SIDE_QUADS
        coming[k] = load_run(own_pages[k], kv_head, 0, start + 64 * k + thread / 2, end, own_run);
    #end
    coming_query = mat2x4f(source[query_at + 2 * own_run], source[query_at + 2 * own_run + 1]);
}

fn find_scores(own_pages: vec2u, start: u32, end: u32, query_at: u32) {
    load_keys(own_pages, start, end, query_at, 0);
    #for i SIDE
        scores[i] = mat2x4f();
    #end
    for (var done = 0u; done < RUNS + p.zero; done += 2) {
        workgroupBarrier();
        #for h 2
            let line = thread / 32 * 4 + thread % 2 * 2 + h;
            #for k SIDE_QUADS
                planes[k][line][lane] = run_floats(coming[k], 0)[h];
            #end
            planes[2][line][lane] = select(vec4f(), coming_query[h], RUNS % 2 == 0 || done + thread % 2 < RUNS);
        #end
        load_keys(own_pages, start, end, query_at, done + 2);
        workgroupBarrier();
        #for quad 4
            multiply_keys(quad);
        #end
    }
}

// The maxima or the sums over the band's lanes. All threads call.
fn over_lanes(own: mat2x4f, maximum: bool) -> mat2x4f {
    var v = own;
    workgroupBarrier();
    #for quad SIDE_QUADS
        planes[2][lane][quad * BANDS + band] = v[quad];
    #end
    workgroupBarrier();
    #for quad SIDE_QUADS
        v[quad] = planes[2][0][quad * BANDS + band];
        #for line TERMS - 1
            let other = planes[2][line + 1][quad * BANDS + band];
            v[quad] = select(v[quad] + other, max(v[quad], other), maximum);
        #end
    #end
    return v;
}

// Turns the scores into shares.
fn find_shares(start: u32) {
    var bases = largest;
    #for i SIDE
        let mask = masks[i * BANDS + band];
        #for k SIDE_QUADS
            let real = start + lane + TERMS * (4 * k + vec4u(0, 1, 2, 3)) - mask.x < mask.yyyy;
            scores[i][k] = select(vec4f(2 * NO_SCORE), capped(scores[i][k] * bitcast<f32>(mask.z)), real);
            bases[i / 4][i % 4] = max(bases[i / 4][i % 4], max_of(scores[i][k]));
        #end
    #end
    bases = over_lanes(bases, true);
    #for i SIDE
        let shrink = exp2(largest[i / 4][i % 4] - bases[i / 4][i % 4]);
        sums[i] = sums[i] * shrink;
        weights[i / 4][i % 4] *= shrink;
        #for k SIDE_QUADS
            scores[i][k] = exp2(scores[i][k] - bases[i / 4][i % 4]);
            weights[i / 4][i % 4] += sum_of(scores[i][k]);
        #end
    #end
    largest = bases;
}

fn multiply_values(line: u32) {
    #for quad SIDE_QUADS
        let shares = planes[2][line][quad * BANDS + band];
        #for j OWN_QUADS
            let values = planes[j][line][lane];
            #for c 4
                sums[4 * quad + c][j] = fma(vec4f(shares[c]), values, sums[4 * quad + c][j]);
            #end
        #end
    #end
}

// Each eight threads copy a key's values.
fn load_values(page: u32, start: u32, end: u32) {
    #for j OWN_QUADS
        coming[j] = load_run(page, kv_head, 1, start + thread / 8, end, min(first_run + 8 * j + thread % 8, RUNS - 1));
    #end
}

// The first halves of a line's runs stand before their second halves, so that neighbours write neighbouring quads. The
// shares move down a place after each 16 keys, since registers cannot be indexed.
fn add_values(sequence: u32, start: u32, end: u32) {
    var page = page_of(sequence, start + TERMS, end);
    for (var done = 0u; done < min(KEYS, end - start); done += TERMS) {
        workgroupBarrier();
        #for j 2 * OWN_QUADS
            planes[j / 2][thread / 8][j % 2 * 8 + thread % 8] = run_floats(coming[j / 2], 1)[j % 2];
        #end
        #for quad SIDE_QUADS
            planes[2][lane][quad * BANDS + band] =
                vec4f(scores[4 * quad][0].x, scores[4 * quad + 1][0].x, scores[4 * quad + 2][0].x, scores[4 * quad + 3][0].x);
        #end
        #for i SIDE
            scores[i][0] = select(scores[i][0].yzww, scores[i][1], SIDE_QUADS > 1 && done == 3 * TERMS);
        #end
        load_values(page, start + done + TERMS, end);
        page = page_of(sequence, start + done + 2 * TERMS, end);
        workgroupBarrier();
        #for line TERMS
            multiply_values(line);
        #end
    }
}

fn add_sequence(sequence: u32, range: vec2u, query_at: u32) {
    for (var start = range.x; start < range.y; start += KEYS) {
        let page = page_of(sequence, start, range.y);
        let own = start + thread / 2;
        find_scores(vec2u(page_of(sequence, own, range.y), page_of(sequence, own + 64, range.y)), start, range.y, query_at);
        load_values(page, start, range.y);
        find_shares(start);
        add_values(sequence, start, range.y);
    }
}

fn store_sums(first_query: u32, split: u32) {
    weights = over_lanes(weights, false);
    #for i SIDE
        let query = first_query + i * BANDS + band;
        let row = p.first_row + query / SHARING;
        let head = kv_head * SHARING + query % SHARING;
        let base = largest[i / 4][i % 4];
        let weight = weights[i / 4][i % 4];
        #for j OWN_QUADS
            let own_run = 8 * j + lane % 8;
            let own = 2 * (first_run + own_run) + lane / 8;
            if row < p.end_row && own_run < SLICE_RUNS && own < QUADS {
                store_finished(row, head, split, own, finished(row, head, own, sums[i][j], base, weight), base, weight);
            }
        #end
    #end
}

fn run(group: u32) {
    // The last rows have the most keys, so they start first.
    let split = group / SLICES / KV_HEADS % count_splits();
    let first_query = (p.groups - 1 - group) / SLICES / KV_HEADS / count_splits() * QUERIES;
    kv_head = group / SLICES % KV_HEADS;
    first_run = group % SLICES * SLICE_RUNS;
    // Of four neighbours, two then read each key and two each query, which NVIDIA's shared memory serves more quickly.
    band = thread / (2 * TERMS) * 2 + thread % 2;
    lane = thread / 2 % TERMS;

    let query = first_query + thread / 2 % QUERIES; // that it copies
    let row = min(p.first_row + query / SHARING, p.end_row - 1);
    var first = p.first_row + first_query / SHARING;
    let end = min(p.first_row + (first_query + QUERIES - 1) / SHARING + 1, p.end_row);
    while first < end {
        let last = last_of_sequence(first, end);
        let range = keys_of_split(rows[first], rows[last], split);
        let own = rows[row];
        let oldest = oldest_key(own);
        let own_end = select(0, min(newest_key(own) + 1, range.y), row - first <= last - first);
        if thread % 2 == 0 && thread / 2 < QUERIES {
            masks[thread / 2] = vec4u(oldest, max(own_end, oldest) - oldest, bitcast<u32>(query_scale(own.position)), 0);
        }
        add_sequence(rows[first].sequence, range, (row * ALL_HEADS + kv_head * SHARING + query % SHARING) * QUADS);
        first = last + 1;
    }
    store_sums(first_query, split);
}
