// sort_copy: brings keys or values back from the scratch after an odd number of passes.
// Work    A row has p.parts workgroups. Only as many items are copied as were sorted.
#version 460
#include "gpu/common.glsl"
#include "kernels/sort/radix.glsl"

WORDS_OUT(BINDING_KEYS_OUT, store_key, KEY_WORDS)

void main() {
    uint row_start = GROUP / p.parts * p.keys.count, first = GROUP % p.parts * THREADS * ITEMS + THREAD;
    uint count = keys_in_row();
    if (GROUP >= p.groups || first >= count)
        return;
    uvec2 items[ITEMS];
    UNROLLED(i, ITEMS)
        items[i] = load_key(row_start + min(first + i * THREADS, count - 1));
    UNROLLED(i, ITEMS)
        if (first + i * THREADS < count)
            store_key(row_start + first + i * THREADS, items[i]);
}
