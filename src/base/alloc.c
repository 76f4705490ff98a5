#include "base/alloc.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

void *nib_alloc(uint64_t count, size_t item_size) {
    uint64_t bytes = nib_sat_mul(count, item_size);
    return bytes > PTRDIFF_MAX ? NULL : calloc(1, bytes ? (size_t)bytes : 1);
}

bool nib_reserve(void *items_address, size_t *capacity, size_t needed, size_t item_size) {
    if (needed <= *capacity)
        return true;
    uint64_t count = nib_sat_add(*capacity, *capacity / 2 + 8);
    count = NIB_MAX(count, needed);
    uint64_t bytes = nib_sat_mul(count, item_size);
    if (bytes == 0 || bytes > PTRDIFF_MAX)
        return false;
    void *items;
    memcpy((void *)&items, items_address, sizeof items);
    void *grown = realloc(items, (size_t)bytes);
    if (!grown)
        return false;
    memcpy(items_address, (void *)&grown, sizeof grown);
    *capacity = (size_t)count;
    return true;
}

char *nib_copy_text(const char *text, size_t length) {
    char *copy = nib_alloc(nib_sat_add(length, 1), 1);
    if (copy && length)
        memcpy(copy, text, length);
    return copy;
}

void nib_free(void *memory) {
    free(memory);
}
