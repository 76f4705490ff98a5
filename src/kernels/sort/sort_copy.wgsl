// sort_copy: brings keys or values back from the scratch after an odd number of passes.
// Layout  Rows of items of KEY_WORDS.
// Work    A row has p.parts workgroups. Only as many items are copied as were sorted.
#include "gpu/common.wgsl"
#include "kernels/sort/radix.wgsl"
#given 3 ITEMS

struct Params {
    groups: u32, first_group: u32, count: u32, count_at: u32, negative: u32, low: u32, high: u32, first_bit: u32, bits: u32,
    parts: u32,
}
#write 2 copy: array<Key>
#read 0 source: array<Key>

fn run(group: u32) {
    let row_start = group / p.parts * p.count;
    let first = group % p.parts * THREADS * ITEMS + thread;
    let count = keys_in_row();
    var items: array<Key, ITEMS>;
    #for i ITEMS
        items[i] = source[row_start + min(first + i * THREADS, p.count - 1)];
    #end
    #for i ITEMS
        if first + i * THREADS < count {
            copy[row_start + first + i * THREADS] = items[i];
        }
    #end
}
