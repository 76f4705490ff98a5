// Many small allocations that are freed together.
#ifndef NIB_BASE_ARENA_H
#define NIB_BASE_ARENA_H

#include "nibble/base.h"

// Starts from zeros.
typedef struct nib_arena {
    struct nib_arena_block *blocks;
    uint64_t used; // the bytes handed out
} nib_arena;

// Zeroed, and aligned to 8 bytes. NULL if out of memory, or if `used` would pass `limit`.
void *nib_arena_alloc(nib_arena *arena, uint64_t size, uint64_t limit);

// Whether nib_arena_alloc would keep within `limit`.
bool nib_arena_has_room(const nib_arena *arena, uint64_t size, uint64_t limit);

// Leaves the arena empty, and ready for use.
void nib_arena_free(nib_arena *arena);

#endif
