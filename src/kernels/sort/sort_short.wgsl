// sort_short: sorts rows that are no longer than a workgroup, in place and in one dispatch.
// Layout  Keys and values are [row][count]. Argsort reads its keys through a binding of their own.
// Work    A thread takes a key, and a workgroup as many whole rows as it has threads for. A key's place is the number
//         of keys in its row that go before it: for so few, that costs less than 256 counters a pass would.
// Sync    One barrier, between all the loads and all the stores.
#include "gpu/common.wgsl"
#include "kernels/sort/radix.wgsl"
#include "kernels/sort/radix_values.wgsl"
#given 4 ARGSORT

struct Params {
    groups: u32, first_group: u32, count: u32, count_at: u32, negative: u32, low: u32, high: u32, first_bit: u32, bits: u32,
    rows: u32,
}
#if ARGSORT
#read 0 keys: array<Key>
#else
#write 3 keys: array<Key>
#end
#if VALUE_WORDS
#write 4 values: array<Value>
#end

var<workgroup> ordered: array<vec2u, THREADS>;

fn run(group: u32) {
    let rows_here = THREADS / p.count;
    let row = group * rows_here + thread / p.count;
    let index = thread % p.count;
    let count = keys_in_row();
    let has_key = thread / p.count < rows_here && row < p.rows && index < count;
    var key = Key();
    var value = narrow_value(vec2u(index, 0));
    if has_key {
        key = keys[row * p.count + index];
        ordered[thread] = bit_range(to_ordered(widen_key(key)), p.first_bit, p.bits);
        #if VALUE_WORDS && !ARGSORT
        value = values[row * p.count + index];
        #end
    }
    storageBarrier();
    workgroupBarrier();
    if !has_key {
        return;
    }
    let mine = ordered[thread];
    var place = row * p.count;
    for (var i = 0u; i < count; i++) {
        let other = ordered[thread - index + i];
        place += u32(select(key_less(other, mine), !key_less(mine, other), i < index));
    }
    #if !ARGSORT
    keys[place] = key;
    #end
    #if VALUE_WORDS
    values[place] = value;
    #end
}
