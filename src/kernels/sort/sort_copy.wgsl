// sort_copy: brings keys or values back from the scratch after an odd number of passes.
// Layout  Rows of items of KEY_WORDS.
// Work    A row has p.parts workgroups. Only as many items are copied as were sorted.
#include "gpu/common.wgsl"
#include "kernels/sort/radix.wgsl"

#write BINDING_KEYS_OUT copy: array<Key>
#read BINDING_KEYS source: array<Key>

fn run(group: u32) {
    let row_start = group / p.parts * p.keys.count;
    let first = group % p.parts * THREADS * ITEMS + thread;
    let count = keys_in_row();
    var items: array<Key, ITEMS>;
    #for i ITEMS
        items[i] = source[row_start + min(first + i * THREADS, p.keys.count - 1)];
    #end
    #for i ITEMS
        if first + i * THREADS < count {
            copy[row_start + first + i * THREADS] = items[i];
        }
    #end
}
