// sort_short: sorts rows that are no longer than a workgroup, in place and in one dispatch.
// Layout  Keys and values are [row][count]. Argsort reads its keys through a binding of their own.
// Work    A thread takes a key, and a workgroup as many whole rows as it has threads for. A key's place is the number
//         of keys in its row that go before it: for so few, that costs less than 256 counters a pass would.
// Sync    One barrier, between all the loads and all the stores.
#include "gpu/common.wgsl"
#include "kernels/sort/radix.wgsl"
#include "kernels/sort/radix_values.wgsl"

#if ARGSORT
#read BINDING_KEYS keys: array<Key>
#else
#write BINDING_KEYS_OUT keys: array<Key>
#end
#if VALUE_WORDS
#write BINDING_VALUES_OUT values: array<Value>
#end

var<workgroup> ordered: array<vec2u, THREADS>;

fn run(group: u32) {
    let rows_here = THREADS / p.keys.count;
    let row = group * rows_here + thread / p.keys.count;
    let index = thread % p.keys.count;
    let count = keys_in_row();
    let has_key = thread / p.keys.count < rows_here && row < p.rows && index < count;
    var key = Key();
    var value = narrow_value(vec2u(index, 0));
    if has_key {
        key = keys[row * p.keys.count + index];
        ordered[thread] = bit_range(to_ordered(widen_key(key)), p.keys.first_bit, p.keys.bits);
        #if VALUE_WORDS && !ARGSORT
        value = values[row * p.keys.count + index];
        #end
    }
    storageBarrier();
    workgroupBarrier();
    if !has_key {
        return;
    }
    let mine = ordered[thread];
    var place = row * p.keys.count;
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
