// Host memory. All of it is released with free().
#ifndef NIB_BASE_ALLOC_H
#define NIB_BASE_ALLOC_H

#include "nibble/base.h"

// Zeroed. NULL only on failure, also for a count of 0.
void *nib_alloc(uint64_t count, size_t item_size);
#define NIB_NEW(type, count) ((type *)nib_alloc(count, sizeof(type)))

// Makes room for `needed` items in the array that `items_address` points to. On failure the array is unchanged.
bool nib_reserve(void *items_address, size_t *capacity, size_t needed, size_t item_size);
#define NIB_RESERVE(items, capacity, needed) nib_reserve((void *)&(items), &(capacity), needed, sizeof *(items))

// A copy of `length` bytes with a NUL after them, or NULL.
char *nib_copy_text(const char *text, size_t length);

#endif
