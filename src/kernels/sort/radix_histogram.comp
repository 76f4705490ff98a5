// radix_histogram: counts every 8-bit digit of the keys in one read.
// Layout  Counts are u32 [row][digit][256], and start as zeros.
// Work    Each row has p.parts workgroups, which take turns at its blocks of THREADS * ITEMS keys.
// Sync    Shared counters are [256][COLUMNS], and column c counts digit c % DIGITS. Neighbouring threads go through a
//         key's digits in different orders, so that they are always in different columns and so in different banks.
//         No keys can make them collide. A workgroup ends by adding its counters to the result.
// Bound   Memory: each key is read once.
#version 460
#include "gpu/common.glsl"
#include "kernels/sort/radix.glsl"

BUFFER(BINDING_COUNTS, , uint, counts);

shared uint counters[RADIX * COLUMNS];

void count_key(uvec2 key) {
    uvec2 digits = bit_range(to_ordered(key, p.order), p.keys.first_bit, p.keys.bits);
    UNROLLED(turn, DIGITS) {
        uint column = THREAD % COLUMNS ^ turn, digit = column % DIGITS;
        atomicAdd(counters[((digit < 4 ? digits.x : digits.y) >> digit % 4 * 8) % RADIX * COLUMNS + column], 1);
    }
}

void main() {
    const uint BLOCK = THREADS * ITEMS, COPIES = COLUMNS / DIGITS;
    uint row = GROUP / p.parts, first = GROUP % p.parts * BLOCK, count = keys_in_row();
    if (GROUP >= p.groups || first >= count)
        return;
    for (uint i = THREAD; i < RADIX * COLUMNS; i += THREADS)
        counters[i] = 0;
    barrier();

    uint row_start = (p.first_row + row) * p.keys.count;
    for (; first + BLOCK <= count; first += p.parts * BLOCK) {
        uvec2 keys[ITEMS];
        UNROLLED(i, ITEMS)
            keys[i] = load_key(row_start + first + THREAD + i * THREADS);
        UNROLLED(i, ITEMS)
            count_key(keys[i]);
    }
    for (uint at = first + THREAD; at < count; at += THREADS)
        count_key(load_key(row_start + at));
    barrier();

    uint wanted = div_up(p.keys.bits, 8);
    for (uint i = THREAD; i < RADIX * DIGITS; i += THREADS) {
        uint value = i / DIGITS, digit = i % DIGITS, sum = 0;
        UNROLLED(copy, COPIES)
            sum += counters[value * COLUMNS + (copy + value) % COPIES * DIGITS + digit];
        if (sum != 0 && digit < wanted)
            atomicAdd(counts.v[(row * wanted + digit) * RADIX + value], sum);
    }
}
