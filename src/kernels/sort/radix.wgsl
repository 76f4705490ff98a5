// Keys, for the shaders that sort, count and select them. A key is a vec2u, low word first; a 32-bit key's y is 0.
#let RADIX = NIB_DIGIT_VALUES
#read BINDING_GPU_COUNT gpu_count: array<u32>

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
    if p.keys.count_at == NIB_NO_GPU_COUNT {
        return p.keys.count;
    }
    return min(gpu_count[p.keys.count_at], p.keys.count);
}

fn invert_if_negative(key: vec2u, negative: u32) -> vec2u {
    let mask = negative & bitcast<u32>(bitcast<i32>(key[KEY_WORDS - 1]) >> 31);
    return key ^ select(vec2u(mask >> 1, 0), vec2u(mask, mask >> 1), KEY_WORDS == 2);
}

fn to_ordered(key: vec2u) -> vec2u {
    return invert_if_negative(key, p.order.negative) ^ vec2u(p.order.low, p.order.high * (KEY_WORDS - 1));
}

fn from_ordered(key: vec2u, order: nib_key_order) -> vec2u {
    return invert_if_negative(key ^ vec2u(order.low, order.high), order.negative);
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
