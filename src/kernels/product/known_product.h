// The product that the self-tests multiply. Its numbers are small integers times powers of two, so every variant has to
// get every answer exactly.
#ifndef NIB_KERNELS_PRODUCT_KNOWN_PRODUCT_H
#define NIB_KERNELS_PRODUCT_KNOWN_PRODUCT_H

#include "kernels/product/weight.h"

enum {
    NIB_KNOWN_ROWS = 32,
    NIB_KNOWN_COLS = 1024,
    NIB_KNOWN_WEIGHT_BYTES =
        NIB_KNOWN_ROWS * (NIB_KNOWN_COLS / 2 + NIB_KNOWN_COLS / NIB_BLOCK_VALUES * sizeof(uint16_t)),
};

// How a device did, from best to worst.
typedef enum nib_verdict {
    NIB_ALL_RIGHT,
    NIB_SUBNORMALS_WRONG, // only rows whose scales are subnormal f16 values are wrong
    NIB_WRONG,
} nib_verdict;

// The weight is Q4_0.
nib_weight_format nib_known_format(void);
void nib_known_weight(uint8_t *prepared);

// An integer. The largest of each block is 127, so rounding to int8 changes nothing.
float nib_known_input(uint32_t token, uint32_t column);

// `y` is [tokens][NIB_KNOWN_ROWS] of f32 or f16, and should be `alpha`, a power of two, times the product.
nib_verdict nib_judge_known_product(const void *y, nib_type type, uint32_t tokens, float alpha);

#endif
