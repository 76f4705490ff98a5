#include "text/pair_map.h"

#include <stdlib.h>

#include "base/alloc.h"

typedef struct nib_pair_slot {
    uint64_t key; // 0 if free
    nib_pair value;
} slot;

static uint64_t pack(nib_pair key) {
    return ((uint64_t)key.first << 32 | key.second) + 1;
}

static slot *find(const nib_pair_map *map, uint64_t key) {
    size_t mask = map->capacity - 1, at = (size_t)nib_scramble(key + (uintptr_t)map->slots) & mask;
    while (map->slots[at].key != 0 && map->slots[at].key != key)
        at = (at + 1) & mask;
    return &map->slots[at];
}

bool nib_pair_map_reserve(nib_pair_map *map, size_t count) {
    if (count < map->capacity / 3 * 2)
        return true;
    nib_pair_map grown = {.count = map->count, .capacity = 16};
    while (count >= grown.capacity / 3 * 2 && grown.capacity <= SIZE_MAX / 2)
        grown.capacity *= 2;
    grown.slots = NIB_NEW(slot, grown.capacity);
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].key != 0)
            *find(&grown, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = grown;
    return true;
}

bool nib_pair_map_put(nib_pair_map *map, nib_pair key, nib_pair value) {
    if (!nib_pair_map_reserve(map, map->count + 1))
        return false;
    slot *place = find(map, pack(key));
    map->count += place->key == 0;
    *place = (slot){pack(key), value};
    return true;
}

const nib_pair *nib_pair_map_get(const nib_pair_map *map, nib_pair key) {
    const slot *place = map->count ? find(map, pack(key)) : NULL;
    return place && place->key != 0 ? &place->value : NULL;
}
