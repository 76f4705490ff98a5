// radix_histogram: counts every 8-bit digit of the keys in one read.
// Layout  Counts are u32 [row][digit][256], and start as zeros.
// Work    Each row has p.parts workgroups, which take turns at its blocks of THREADS * ITEMS keys.
// Sync    Shared counters are [256][COLUMNS], and column c counts digit c % DIGITS. Neighbouring threads go through a
//         key's digits in different orders, so that they are always in different columns and so in different banks.
//         A workgroup ends by adding its counters to the result.
// Bound   Memory: each key is read once.
#include "gpu/common.wgsl"
#include "kernels/sort/radix.wgsl"
#let BLOCK = THREADS * ITEMS, COPIES = COLUMNS / DIGITS

#write BINDING_COUNTS counts: array<atomic<u32>>
#read BINDING_KEYS keys: array<Key>

var<workgroup> counters: array<atomic<u32>, RADIX * COLUMNS>;

fn count_key(key: Key) {
    let digits = bit_range(to_ordered(widen_key(key)), p.keys.first_bit, p.keys.bits);
    #for turn DIGITS
        let column = (thread % COLUMNS) ^ turn;
        let digit = column % DIGITS;
        atomicAdd(&counters[(select(digits.y, digits.x, digit < 4) >> (digit % 4 * 8)) % RADIX * COLUMNS + column], 1u);
    #end
}

fn run(group: u32) {
    let row = group / p.parts;
    let row_start = (p.first_row + row) * p.keys.count;
    let count = keys_in_row();
    for (var i = thread; i < RADIX * COLUMNS; i += THREADS) {
        atomicStore(&counters[i], 0u);
    }
    workgroupBarrier();
    var first = group % p.parts * BLOCK;
    for (; first + BLOCK <= count; first += p.parts * BLOCK) {
        var loaded: array<Key, ITEMS>;
        #for i ITEMS
            loaded[i] = keys[row_start + first + thread + i * THREADS];
        #end
        #for i ITEMS
            count_key(loaded[i]);
        #end
    }
    for (var at = first + thread; at < count; at += THREADS) {
        count_key(keys[row_start + at]);
    }
    workgroupBarrier();

    let wanted = div_up(p.keys.bits, 8);
    for (var i = thread; i < RADIX * DIGITS; i += THREADS) {
        let value = i / DIGITS;
        let digit = i % DIGITS;
        var sum = 0u;
        #for copy COPIES
            sum += atomicLoad(&counters[value * COLUMNS + (copy + value) % COPIES * DIGITS + digit]);
        #end
        if sum != 0 && digit < wanted {
            atomicAdd(&counts[(row * wanted + digit) * RADIX + value], sum);
        }
    }
}
