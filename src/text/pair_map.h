// A hash table from two numbers to two numbers.
#ifndef NIB_TEXT_PAIR_MAP_H
#define NIB_TEXT_PAIR_MAP_H

#include "nibble/base.h"

typedef struct nib_pair {
    uint32_t first, second;
} nib_pair;

// Starts from zeros; free `slots`.
typedef struct nib_pair_map {
    struct nib_pair_slot *slots;
    size_t count, capacity;
} nib_pair_map;

// These return false if out of memory. A key's members are below UINT32_MAX. Putting a key again replaces its value.
bool nib_pair_map_reserve(nib_pair_map *map, size_t count);
bool nib_pair_map_put(nib_pair_map *map, nib_pair key, nib_pair value);

// NULL if the key is not there.
const nib_pair *nib_pair_map_get(const nib_pair_map *map, nib_pair key);

// Spreads every bit over the whole word. Tables mix in their own address, so that no file can aim at one slot.
static inline uint64_t nib_scramble(uint64_t bits) {
    bits = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 29) * 0xBF58476D1CE4E5B9;
    return bits ^ bits >> 32;
}

#endif
