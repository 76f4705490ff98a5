// top_k: finds each row's k-th key by radix selection, and gathers the first k in the order of their indices.
// Layout  A row's tallies are its histograms [digit][256], from the top digit down, and then for each of its parts how
//         many keys are before the k-th and how many equal it. They start as zeros.
// Work    A workgroup takes one stretch of a row, its part. A row of one part needs one dispatch and no tallies.
//         Otherwise a dispatch does one step: each digit's histogram, then the parts' counts, then the gather.
// Sync    Each workgroup works out the digits that are known so far from the histograms.
// Bound   Memory: the keys are read once for each step.
#version 460
#include "gpu/common.glsl"
#include "kernels/sort/radix.glsl"
#include "kernels/sort/select.glsl"

BUFFER(BINDING_TALLIES, , uint, tallies);
WORDS_OUT(BINDING_KEYS_OUT, store_key, KEY_WORDS)
BUFFER(BINDING_INDICES, writeonly, uint, indices);

const uint DIGITS = 4 * KEY_WORDS, BLOCK = THREADS * ITEMS;

shared uint scan_space[3 * THREADS];
shared uvec2 scan_total;
#define SCAN_SPACE scan_space
#include "kernels/sort/radix_scan.glsl"

uint row, part, part_start, part_end;
uvec2 cut = uvec2(0); // the known digits of the k-th key

// A thread's keys of a block, `stride` apart. Those past the part's end repeat its last.
void load_ordered(uint first, uint stride, out uvec2 keys[ITEMS]) {
    UNROLLED(i, ITEMS)
        keys[i] = to_ordered(load_key(row * p.keys.count + min(first + i * stride, part_end - 1)), p.order);
}

uint tally_at(uint digit, uint entry) {
    return row * p.row_tallies + digit * BINS + entry;
}

// Fills the bins with a digit of those keys whose higher digits are the cut's.
void count_digit(uint digit) {
    uint first_bit = 8 * (DIGITS - 1 - digit);
    for (uint first = part_start + THREAD; first < part_end; first += BLOCK) {
        uvec2 keys[ITEMS];
        load_ordered(first, THREADS, keys);
        UNROLLED(i, ITEMS) {
            uvec2 difference = bit_range(keys[i] ^ cut, first_bit, 8 * (digit + 1));
            if (difference.x < BINS && difference.y == 0 && first + i * THREADS < part_end)
                add_to_bin(difference.x, 1);
        }
    }
}

// x: it goes before the k-th key. y: it equals it.
uvec2 classify(uvec2 key, uint index) {
    return index < part_end ? uvec2(key_less(key, cut), key == cut) : uvec2(0);
}

uvec2 scan(uvec2 v, out uvec2 total) {
    uvec2 before = sum_before(v, THREADS);
    if (THREAD == THREADS - 1)
        scan_total = before + v;
    barrier();
    total = scan_total;
    return before;
}

void count_part() {
    uvec2 mine = uvec2(0), total;
    for (uint first = part_start + THREAD; first < part_end; first += BLOCK) {
        uvec2 keys[ITEMS];
        load_ordered(first, THREADS, keys);
        UNROLLED(i, ITEMS)
            mine += classify(keys[i], first + i * THREADS);
    }
    scan(mine, total);
    if (THREAD < 2)
        tallies.v[tally_at(DIGITS, 2 * part + THREAD)] = total[THREAD];
}

// Of the keys that equal the k-th, the first `ties` are taken.
void gather(uint ties) {
    uvec2 earlier = uvec2(0), passed;
    for (uint other = THREAD; other < part; other += THREADS)
        earlier += uvec2(tallies.v[tally_at(DIGITS, 2 * other)], tallies.v[tally_at(DIGITS, 2 * other + 1)]);
    scan(earlier, passed);
    for (uint block = part_start; block < part_end; block += BLOCK) {
        uint first = block + THREAD * ITEMS;
        uvec2 keys[ITEMS], mine = uvec2(0), in_block;
        load_ordered(first, 1, keys);
        UNROLLED(i, ITEMS)
            mine += classify(keys[i], first + i);
        uvec2 before = passed + scan(mine, in_block);
        passed += in_block;
        UNROLLED(i, ITEMS) {
            uvec2 kind = classify(keys[i], first + i);
            if (kind.x != 0 || (kind.y != 0 && before.y < ties)) {
                uint target = row * p.k + before.x + min(before.y, ties);
                store_key(target, from_ordered(keys[i], p.order));
                indices.v[target] = first + i;
            }
            before += kind;
        }
    }
}

void main() {
    if (GROUP >= p.groups)
        return;
    row = GROUP / p.parts;
    part = GROUP % p.parts;
    part_start = part * p.part_size;
    part_end = min(part_start + p.part_size, p.keys.count);

    uvec2 before = uvec2(0);
    [[dont_unroll]] for (uint digit = 0; digit < DIGITS; digit++) {
        clear_bins();
        if (p.parts == 1 || digit == p.step) {
            count_digit(digit);
        } else {
            for (uint bin = THREAD; bin < BINS; bin += THREADS)
                add_to_bin(bin, tallies.v[tally_at(digit, bin)]);
        }
        sum_bins();
        if (digit == p.step) {
            for (uint bin = THREAD; bin < BINS; bin += THREADS)
                if (bin_total(bin).x != 0)
                    atomicAdd(tallies.v[tally_at(digit, bin)], bin_total(bin).x);
            return;
        }
        uint first_bit = 8 * (DIGITS - 1 - digit), found = find_cut(uvec2(p.k, 0), before) << first_bit % 32;
        cut |= first_bit < 32 ? uvec2(found, 0) : uvec2(0, found);
    }
    if (p.step == DIGITS)
        count_part();
    else
        gather(p.k - before.x);
}
