// top_k: finds each row's k-th key by radix selection, and gathers the first k in the order of their indices.
// Layout  A row's tallies are its histograms [digit][256], from the top digit down, and then for each of its parts how
//         many keys are before the k-th and how many equal it. They start as zeros.
// Work    A workgroup takes one stretch of a row, its part. A row of one part needs one dispatch and no tallies.
//         Otherwise a dispatch does one step: each digit's histogram, then the parts' counts, then the gather.
// Sync    Each workgroup works out the digits that are known so far from the histograms.
// Bound   Memory: the keys are read once for each step.
#include "gpu/common.wgsl"
#include "kernels/sort/radix.wgsl"
#include "kernels/sort/select.wgsl"
#let DIGITS = 4 * KEY_WORDS, BLOCK = THREADS * ITEMS, SCANNED = THREADS

#write BINDING_KEYS_OUT top_keys: array<Key>
#write BINDING_INDICES indices: array<u32>
#write BINDING_TALLIES tallies: array<atomic<u32>>
#read BINDING_KEYS all_keys: array<Key>

var<workgroup> staged: array<u32, 3 * THREADS>;
var<workgroup> scan_total: vec2u;
#include "kernels/sort/radix_scan.wgsl"

struct Part { row: u32, index: u32, start: u32, end: u32 }

var<private> cut: vec2u; // the known digits of the k-th key
var<private> keys: array<vec2u, ITEMS>;

// A thread's keys of a block, `stride` apart. Those past the part's end repeat its last.
fn load_ordered(part: Part, first: u32, stride: u32) {
    #for i ITEMS
        keys[i] = to_ordered(widen_key(all_keys[part.row * p.keys.count + min(first + i * stride, part.end - 1)]));
    #end
}

fn tally_at(part: Part, digit: u32, entry: u32) -> u32 {
    return part.row * p.row_tallies + digit * BINS + entry;
}

// Fills the bins with a digit of those keys whose higher digits are the cut's.
fn count_digit(part: Part, digit: u32) {
    for (var first = part.start + thread; first < part.end; first += BLOCK) {
        load_ordered(part, first, THREADS);
        #for i ITEMS
            let difference = bit_range(keys[i] ^ cut, 8 * (DIGITS - 1 - digit), 8 * (digit + 1));
            if difference.x < BINS && difference.y == 0 && first + i * THREADS < part.end {
                atomicAdd(&bin_low[difference.x], 1u);
            }
        #end
    }
}

// x: it goes before the k-th key. y: it equals it.
fn classify(part: Part, key: vec2u, index: u32) -> vec2u {
    return select(vec2u(), vec2u(u32(key_less(key, cut)), u32(all(key == cut))), index < part.end);
}

// The sum before this thread, and the total.
fn scan(v: vec2u) -> vec4u {
    let before = sum_before(v);
    if thread == THREADS - 1 {
        scan_total = before + v;
    }
    workgroupBarrier();
    return vec4u(before, scan_total);
}

fn count_part(part: Part) {
    var mine = vec2u();
    for (var first = part.start + thread; first < part.end; first += BLOCK) {
        load_ordered(part, first, THREADS);
        #for i ITEMS
            mine += classify(part, keys[i], first + i * THREADS);
        #end
    }
    let total = scan(mine).zw;
    if thread < 2 {
        atomicStore(&tallies[tally_at(part, DIGITS, 2 * part.index + thread)], total[thread]);
    }
}

// Of the keys that equal the k-th, the first `ties` are taken.
fn gather(part: Part, ties: u32) {
    var earlier = vec2u();
    for (var other = thread; other < part.index; other += THREADS) {
        let at = tally_at(part, DIGITS, 2 * other);
        earlier += vec2u(atomicLoad(&tallies[at]), atomicLoad(&tallies[at + 1]));
    }
    var passed = scan(earlier).zw;
    for (var block = part.start; block < part.end; block += BLOCK) {
        let first = block + thread * ITEMS;
        var mine = vec2u();
        load_ordered(part, first, 1);
        #for i ITEMS
            mine += classify(part, keys[i], first + i);
        #end
        let sums = scan(mine);
        var before = passed + sums.xy;
        passed += sums.zw;
        #for i ITEMS
            let kind = classify(part, keys[i], first + i);
            if kind.x != 0 || (kind.y != 0 && before.y < ties) {
                let place = part.row * p.k + before.x + min(before.y, ties);
                top_keys[place] = narrow_key(from_ordered(keys[i], p.order));
                indices[place] = first + i;
            }
            before += kind;
        #end
    }
}

fn run(group: u32) {
    let start = group % p.parts * p.part_size;
    let part = Part(group / p.parts, group % p.parts, start, min(start + p.part_size, p.keys.count));
    var before = vec2u();
    for (var digit = 0u; digit < DIGITS; digit++) {
        clear_bins();
        if p.parts == 1 || digit == p.step {
            count_digit(part, digit);
        } else {
            for (var bin = thread; bin < BINS; bin += THREADS) {
                set_bin(bin, vec2u(atomicLoad(&tallies[tally_at(part, digit, bin)]), 0));
            }
        }
        sum_bins();
        if digit == p.step {
            for (var bin = thread; bin < BINS; bin += THREADS) {
                if bin_total(bin).x != 0 {
                    atomicAdd(&tallies[tally_at(part, digit, bin)], bin_total(bin).x);
                }
            }
            return;
        }
        let first_bit = 8 * (DIGITS - 1 - digit);
        let found = find_cut(vec2u(p.k, 0), &before) << (first_bit % 32);
        cut |= select(vec2u(0, found), vec2u(found, 0), first_bit < 32);
    }
    if p.step == DIGITS {
        count_part(part);
    } else {
        gather(part, p.k - before.x);
    }
}
