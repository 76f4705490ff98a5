// The sizes of the weight layouts that keep codes and scales together: floats and ggml's blocks.
#ifndef NIB_BASE_LAYOUTS_H
#define NIB_BASE_LAYOUTS_H

#include <stdint.h>

#include "nibble/layout.h"

typedef struct nib_layout_traits {
    const char *name;
    uint32_t block_values; // a row is a whole number of blocks
    uint32_t block_bytes;  // 0 for the layouts whose scales are in a second array
} nib_layout_traits;

// NULL for a value that is no layout.
const nib_layout_traits *nib_layout_traits_of(nib_layout layout);

#endif
