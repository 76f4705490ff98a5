#include "reference.h"

#include <stdlib.h>

size_t key_size(nib_key_type type) {
    return type == NIB_KEY_U32 || type == NIB_KEY_I32 || type == NIB_KEY_F32 ? 4 : 8;
}

uint64_t item_at(const void *items, size_t index, size_t size) {
    return size == 4 ? ((const uint32_t *)items)[index] : ((const uint64_t *)items)[index];
}

void set_item(void *items, size_t index, size_t size, uint64_t item) {
    if (size == 4)
        ((uint32_t *)items)[index] = (uint32_t)item;
    else
        ((uint64_t *)items)[index] = item;
}

// SplitMix64's output at any place in its run.
static uint64_t scramble(uint64_t seed, uint64_t index) {
    uint64_t z = seed + (index + 1) * 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
}

static uint64_t special_key(uint64_t random, size_t size) {
    uint64_t sign = 1ULL << (8 * size - 1), infinity = size == 4 ? 0x7F800000 : 0x7FF0000000000000;
    const uint64_t magnitudes[] = {0, 1, infinity - 1, infinity, infinity + 1, sign - 1};
    return magnitudes[(random >> 8) % 6] | (random & 2 ? sign : 0);
}

static uint64_t key_of(key_pattern pattern, uint64_t seed, size_t i, size_t count, size_t size) {
    uint64_t random = scramble(seed, i), step = (size == 4 ? UINT32_MAX : UINT64_MAX) / count;
    switch (pattern) {
    case KEYS_EQUAL:
        return scramble(seed, 0);
    case KEYS_SORTED:
        return i * step + random % step;
    case KEYS_REVERSED:
        return (count - 1 - i) * step + random % step;
    case KEYS_COUNTING:
        return i;
    case KEYS_FEW_VALUES:
        return scramble(seed, random % 16);
    case KEYS_LOW_ENTROPY:
        return random & scramble(random, 0) & scramble(random, 1);
    case KEYS_SPECIAL:
        return random & 1 ? scramble(random, 0) : special_key(random, size);
    default:
        return random;
    }
}

void fill_keys(void *keys, size_t count, nib_key_type type, key_pattern pattern, uint64_t seed) {
    for (size_t i = 0; i < count; i++)
        set_item(keys, i, key_size(type), key_of(pattern, seed, i, count, key_size(type)));
}

uint64_t sort_bits(uint64_t key, const nib_sort_params *params) {
    nib_key_type type = params->key_type;
    uint32_t width = 8 * (uint32_t)key_size(type), end_bit = params->end_bit ? params->end_bit : width;
    uint64_t sign = 1ULL << (width - 1);
    if ((type == NIB_KEY_F32 || type == NIB_KEY_F64) && key & sign)
        key = ~key;
    else if (type != NIB_KEY_U32 && type != NIB_KEY_U64)
        key ^= sign;
    return key << (64 - end_bit) >> (64 - end_bit) >> params->first_bit;
}

typedef struct entry {
    uint64_t bits;
    uint32_t index;
} entry;

static void merge(const entry *from, entry *to, size_t start, size_t middle, size_t end) {
    for (size_t left = start, right = middle, at = start; at < end; at++)
        to[at] = right == end || (left < middle && from[left].bits <= from[right].bits) ? from[left++] : from[right++];
}

bool stable_order(const void *keys, size_t count, const nib_sort_params *params, uint32_t *order) {
    entry *memory = calloc(2 * count + 1, sizeof *memory);
    if (!memory)
        return false;
    entry *from = memory, *to = memory + count;
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = sort_bits(item_at(keys, i, key_size(params->key_type)), params);
        from[i] = (entry){params->descending ? ~bits : bits, (uint32_t)i};
    }
    for (size_t run = 1; run < count; run *= 2) {
        for (size_t start = 0; start < count; start += 2 * run)
            merge(from, to, start, start + run < count ? start + run : count,
                  start + 2 * run < count ? start + 2 * run : count);
        entry *merged = to;
        to = from;
        from = merged;
    }
    for (size_t i = 0; i < count; i++)
        order[i] = from[i].index;
    free(memory);
    return true;
}
