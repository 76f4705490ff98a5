// sort_short: sorts rows that are no longer than a workgroup, in place and in one dispatch.
// Work    A thread takes a key, and a workgroup as many whole rows as it has threads for. A key's place is the number
//         of keys in its row that go before it: for so few, that costs less than 256 counters a pass would.
// Sync    One barrier, between all the loads and all the stores.
#version 460
#include "gpu/common.glsl"
#include "kernels/sort/radix.glsl"

WORDS_IN(BINDING_VALUES, load_value, VALUE_WORDS)
WORDS_OUT(BINDING_KEYS_OUT, store_key, KEY_WORDS)
WORDS_OUT(BINDING_VALUES_OUT, store_value, VALUE_WORDS)

shared uvec2 ordered[THREADS];

void main() {
    if (GROUP >= p.groups)
        return;
    uint rows_here = THREADS / p.keys.count, row = GROUP * rows_here + THREAD / p.keys.count, index = THREAD % p.keys.count;
    uint row_start = row * p.keys.count, count = keys_in_row();
    bool has_key = THREAD / p.keys.count < rows_here && row < p.rows && index < count;
    uvec2 key, value = uvec2(index, 0);
    if (has_key) {
        key = load_key(row_start + index);
        ordered[THREAD] = bit_range(to_ordered(key, p.order), p.keys.first_bit, p.keys.bits);
        if (VALUE_WORDS > 0 && !ARGSORT)
            value = load_value(row_start + index);
    }
    groupMemoryBarrier();
    barrier();
    if (!has_key)
        return;
    uvec2 mine = ordered[THREAD];
    uint target = row_start;
    for (uint i = 0; i < count; i++) {
        uvec2 other = ordered[THREAD - index + i];
        target += uint(i < index ? !key_less(mine, other) : key_less(other, mine));
    }
    if (!ARGSORT)
        store_key(target, key);
    if (VALUE_WORDS > 0)
        store_value(target, value);
}
