// Numbered slots of GPU memory that are counted, shared and reused. A slot that nobody holds keeps its contents until
// it is taken again, and its rank decides how soon that is.
#ifndef NIB_CACHE_POOL_H
#define NIB_CACHE_POOL_H

#include "nibble/base.h"

#define NIB_NO_SLOT UINT32_MAX

// Lower ranks are taken first, and within a rank the slot that has been free for longest.
typedef enum nib_rank {
    NIB_RANK_EMPTY,      // nothing can find its contents
    NIB_RANK_CACHED,     // they may be wanted again
    NIB_RANK_CHECKPOINT, // they are likely to be
    NIB_RANKS,
} nib_rank;

typedef struct nib_pool_slot {
    uint32_t holders;
    nib_rank rank;
    uint32_t older, newer; // its neighbours among the free slots of its rank
} nib_pool_slot;

typedef struct nib_pool {
    nib_pool_slot *slots; // after `count` of them, one for each rank closes that rank's ring of free slots
    uint32_t count;
} nib_pool;

bool nib_pool_create(nib_pool *pool, uint32_t count);
void nib_pool_destroy(nib_pool *pool);

// Holds the free slot that is worth least. There has to be one.
uint32_t nib_pool_take(nib_pool *pool);

void nib_pool_hold(nib_pool *pool, uint32_t slot);
void nib_pool_release(nib_pool *pool, uint32_t slot);
void nib_pool_set_rank(nib_pool *pool, uint32_t slot, nib_rank rank);

#endif
