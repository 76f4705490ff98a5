#include "base/arena.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"

enum { BLOCK_SIZE = 64 << 10, ALIGNMENT = 8 };

typedef struct nib_arena_block {
    struct nib_arena_block *next;
    size_t used, size;
    max_align_t room[];
} block;

bool nib_arena_has_room(const nib_arena *arena, uint64_t size, uint64_t limit) {
    return nib_sat_add(nib_sat_add(arena->used, size), ALIGNMENT) <= limit;
}

void *nib_arena_alloc(nib_arena *arena, uint64_t size, uint64_t limit) {
    if (!nib_arena_has_room(arena, size, limit))
        return NULL;
    size = NIB_ROUND_UP(size, ALIGNMENT);
    block *from = arena->blocks;
    if (!from || size > from->size - from->used) {
        // A large request gets a block of its own, behind the one that is being filled.
        bool large = size > BLOCK_SIZE / 8;
        uint64_t room = large ? size : BLOCK_SIZE;
        block **link = large && from ? &from->next : &arena->blocks;
        from = nib_alloc(sizeof(block) + room, 1);
        if (!from)
            return NULL;
        from->next = *link;
        from->size = (size_t)room;
        *link = from;
    }
    arena->used += size;
    from->used += (size_t)size;
    return (char *)from->room + from->used - size;
}

void nib_arena_free(nib_arena *arena) {
    while (arena->blocks) {
        block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    arena->used = 0;
}
