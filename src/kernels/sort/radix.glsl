// Keys, for the shaders that sort, count and select them. A key is a uvec2, low word first; a 32-bit key's y is 0.
const uint RADIX = NIB_DIGIT_VALUES;

// These declare a binding of items of one or two words, and the function that loads or stores one.
#define WORDS_IN(index, function, words) \
    BUFFER(index, readonly, uint, function##_narrow); \
    BUFFER(index, readonly, uvec2, function##_wide); \
    uvec2 function(uint at) { \
        return words == 2 ? function##_wide.v[at] : uvec2(function##_narrow.v[at], 0); \
    }

#define WORDS_OUT(index, function, words) \
    BUFFER(index, writeonly, uint, function##_narrow); \
    BUFFER(index, writeonly, uvec2, function##_wide); \
    void function(uint at, uvec2 item) { \
        if (words == 2) \
            function##_wide.v[at] = item; \
        else \
            function##_narrow.v[at] = item.x; \
    }

WORDS_IN(BINDING_KEYS, load_key, KEY_WORDS)
BUFFER(BINDING_GPU_COUNT, readonly, uint, gpu_count);

uint keys_in_row() {
    return p.keys.count_at == NIB_NO_GPU_COUNT ? p.keys.count : min(gpu_count.v[p.keys.count_at], p.keys.count);
}

uvec2 invert_if_negative(uvec2 key, uint mask) {
    mask &= uint(int(KEY_WORDS == 2 ? key.y : key.x) >> 31);
    return KEY_WORDS == 2 ? key ^ uvec2(mask, mask >> 1) : uvec2(key.x ^ mask >> 1, 0);
}

uvec2 to_ordered(uvec2 key, nib_key_order order) {
    return invert_if_negative(key, order.negative) ^ uvec2(order.low, KEY_WORDS == 2 ? order.high : 0);
}

uvec2 from_ordered(uvec2 key, nib_key_order order) {
    return invert_if_negative(key ^ uvec2(order.low, order.high), order.negative);
}

// The 32 bits of a key from bit `first` up.
uint word_from(uvec2 key, uint first) {
    if (KEY_WORDS == 1)
        return key.x >> first;
    return first < 32 ? key.x >> first | key.y << 1 << 31 - first : key.y >> first - 32;
}

// `count` bits from bit `first` up, moved down to bit 0.
uvec2 bit_range(uvec2 key, uint first, uint count) {
    uint low = word_from(key, first) & ~0u >> 32 - min(count, 32);
    return uvec2(low, KEY_WORDS == 2 && count > 32 ? key.y >> first & ~0u >> 64 - count : 0);
}

bool key_less(uvec2 a, uvec2 b) {
    return KEY_WORDS == 2 && a.y != b.y ? a.y < b.y : a.x < b.x;
}
