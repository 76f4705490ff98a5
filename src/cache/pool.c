#include "cache/pool.h"

#include <stdlib.h>

#include "base/alloc.h"

static void join_free_ring(nib_pool *pool, uint32_t slot) {
    nib_pool_slot *slots = pool->slots;
    uint32_t ring = pool->count + slots[slot].rank, newest = slots[ring].older;
    slots[slot].older = newest;
    slots[slot].newer = ring;
    slots[newest].newer = slots[ring].older = slot;
}

static void leave_free_ring(nib_pool *pool, uint32_t slot) {
    nib_pool_slot *slots = pool->slots;
    slots[slots[slot].older].newer = slots[slot].newer;
    slots[slots[slot].newer].older = slots[slot].older;
}

bool nib_pool_create(nib_pool *pool, uint32_t count) {
    *pool = (nib_pool){.slots = NIB_NEW(nib_pool_slot, (uint64_t)count + NIB_RANKS), .count = count};
    if (!pool->slots)
        return false;
    for (uint32_t ring = count; ring < count + NIB_RANKS; ring++)
        pool->slots[ring].older = pool->slots[ring].newer = ring;
    for (uint32_t slot = 0; slot < count; slot++)
        join_free_ring(pool, slot);
    return true;
}

void nib_pool_destroy(nib_pool *pool) {
    free(pool->slots);
}

uint32_t nib_pool_take(nib_pool *pool) {
    uint32_t ring = pool->count;
    while (pool->slots[ring].newer == ring)
        ring++;
    uint32_t slot = pool->slots[ring].newer;
    nib_pool_hold(pool, slot);
    return slot;
}

void nib_pool_hold(nib_pool *pool, uint32_t slot) {
    if (pool->slots[slot].holders++ == 0)
        leave_free_ring(pool, slot);
}

void nib_pool_release(nib_pool *pool, uint32_t slot) {
    if (--pool->slots[slot].holders == 0)
        join_free_ring(pool, slot);
}

void nib_pool_set_rank(nib_pool *pool, uint32_t slot, nib_rank rank) {
    if (pool->slots[slot].rank == rank)
        return;
    nib_pool_hold(pool, slot);
    pool->slots[slot].rank = rank;
    nib_pool_release(pool, slot);
}
