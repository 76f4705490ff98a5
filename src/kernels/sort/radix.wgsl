// Keys, for the shaders that sort, count and select them. A key is a vec2u, low word first; a 32-bit key's y is 0.
//
// Their Params start with: count, how far apart rows are; count_at, where in binding 1 the count of keys to use is,
// unless it is NO_INDEX; negative, low and high, which make an order; first_bit; and bits. An order has the masks that
// turn keys into unsigned integers: a negative float has the bits below its sign inverted by x, and then every key
// has its words inverted by y and z. Zeros change nothing.
#given 2 KEY_WORDS
#let RADIX = 256, NO_INDEX = 0xFFFFFFFF
#read 1 gpu_count: array<u32>

#if KEY_WORDS == 2
alias Key = vec2u;
fn widen_key(key: Key) -> vec2u { return key; }
fn narrow_key(key: vec2u) -> Key { return key; }
#else
alias Key = u32;
fn widen_key(key: Key) -> vec2u { return vec2u(key, 0); }
fn narrow_key(key: vec2u) -> Key { return key.x; }
#end

fn keys_in_row() -> u32 {
    if p.count_at == NO_INDEX {
        return p.count;
    }
    return min(gpu_count[p.count_at], p.count);
}

fn key_order() -> vec3u {
    return vec3u(p.negative, p.low, p.high);
}

fn invert_if_negative(key: vec2u, negative: u32) -> vec2u {
    let mask = negative & bitcast<u32>(bitcast<i32>(key[KEY_WORDS - 1]) >> 31);
    return key ^ select(vec2u(mask >> 1, 0), vec2u(mask, mask >> 1), KEY_WORDS == 2);
}

fn to_ordered(key: vec2u) -> vec2u {
    return invert_if_negative(key, p.negative) ^ vec2u(p.low, p.high * (KEY_WORDS - 1));
}

fn from_ordered(key: vec2u, order: vec3u) -> vec2u {
    return invert_if_negative(key ^ order.yz, order.x);
}

// `count` bits from bit `first` up, moved down to bit 0.
fn bit_range(key: vec2u, first: u32, count: u32) -> vec2u {
    let mask = 0xFFFFFFFFu >> (32 - min(count, 32u));
    #if KEY_WORDS == 1
    return vec2u((key.x >> first) & mask, 0);
    #else
    let low = select(key.y >> (first - 32), (key.x >> first) | ((key.y << 1) << (31 - first)), first < 32);
    return vec2u(low & mask, select(0, (key.y >> first) & (0xFFFFFFFFu >> (64 - count)), count > 32));
    #end
}

fn key_less(a: vec2u, b: vec2u) -> bool {
    return select(a.x < b.x, a.y < b.y, KEY_WORDS == 2 && a.y != b.y);
}
