// Keys to sort, and the stable sort on the CPU that the GPU's is held to. The benchmark uses them too.
#ifndef NIB_TESTS_SORT_REFERENCE_H
#define NIB_TESTS_SORT_REFERENCE_H

#include "nibble/sort.h"

typedef enum key_pattern {
    KEYS_UNIFORM,
    KEYS_EQUAL,
    KEYS_SORTED, // as unsigned integers, spread over their whole range
    KEYS_REVERSED,
    KEYS_COUNTING,    // 0, 1, 2, ...
    KEYS_FEW_VALUES,  // 16 of them
    KEYS_LOW_ENTROPY, // each bit is set once in 8 times
    KEYS_SPECIAL,     // half uniform, half the extremes of each type: zeros, subnormals, infinities, NaNs
    KEY_PATTERN_COUNT,
} key_pattern;

size_t key_size(nib_key_type type);

// `size` is 4 or 8.
uint64_t item_at(const void *items, size_t index, size_t size);
void set_item(void *items, size_t index, size_t size, uint64_t item);

void fill_keys(void *keys, size_t count, nib_key_type type, key_pattern pattern, uint64_t seed);

// The bits that `params` orders a key by, moved down to bit 0, whatever the direction.
uint64_t sort_bits(uint64_t key, const nib_sort_params *params);

// The indices of one row's keys in sorted order, by merging. False if out of memory.
bool stable_order(const void *keys, size_t count, const nib_sort_params *params, uint32_t *order);

#endif
