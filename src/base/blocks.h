// Converting runs of weights between f32 and the layouts that keep codes and scales together.
#ifndef NIB_BASE_BLOCKS_H
#define NIB_BASE_BLOCKS_H

#include <stddef.h>
#include <stdint.h>

#include "nibble/layout.h"

// `count` values are a whole number of blocks. `bytes` need not be aligned.
void nib_blocks_decode(nib_layout layout, const void *bytes, size_t count, float *values);

// `layout` is Q4_0 or Q8_0. The bytes equal those of ggml's reference quantizer.
void nib_blocks_encode(nib_layout layout, const float *values, size_t count, void *bytes);

// The small floats: E2M1, E4M3, bitsandbytes' NormalFloat, and the scales of the two FP4 formats.
float nib_from_fp4(uint32_t code);
float nib_from_fp8(uint8_t code);
float nib_from_nf4(uint32_t code);
float nib_mxfp4_scale(uint8_t code);
float nib_nvfp4_scale(uint8_t code);

#endif
