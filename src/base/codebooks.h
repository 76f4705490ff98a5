// In ggml's IQ1, IQ2 and IQ3 types, each 8 or 4 weights are an entry of a codebook, with signs and a scale.
#ifndef NIB_BASE_CODEBOOKS_H
#define NIB_BASE_CODEBOOKS_H

#include "nibble/base.h"
#include "nibble/layout.h"

typedef struct nib_codebook {
    const uint16_t *entries;
    uint32_t count;
    uint32_t size;     // the weights in an entry
    uint8_t levels[8]; // IQ1's stand for -1, 0 and 1: they are 8 times that, plus 8
} nib_codebook;

// NULL for a layout that has none.
const nib_codebook *nib_codebook_of(nib_layout layout);

uint8_t nib_codebook_value(const nib_codebook *codebook, uint32_t entry, uint32_t place);

// Weight i of a super-block of 256.
float nib_codebook_weight(nib_layout layout, const uint8_t *block, uint32_t i);

#endif
