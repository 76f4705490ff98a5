// XXH64, as its specification has it, so that any language can check what nibble stores.
#ifndef NIB_BASE_CHECKSUM_H
#define NIB_BASE_CHECKSUM_H

#include "nibble/base.h"

uint64_t nib_xxh64(const void *bytes, size_t size, uint64_t seed);

// For many bytes, on several threads: the sum of each mebibyte's XXH64, whose seed is its index.
uint64_t nib_checksum_in_parts(const void *bytes, size_t size);

#endif
