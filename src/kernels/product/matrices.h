// Products on cooperative matrices. Their input is NIB_ACT_F16, or with fragments what fragment_inputs.glsl reads.
#ifndef NIB_KERNELS_PRODUCT_MATRICES_H
#define NIB_KERNELS_PRODUCT_MATRICES_H

#include "kernels/product/matmul_matrix.h"

// Where gpu->knows_fragments, whole tiles of tokens are read, so activations need room for this many rows more.
enum { NIB_MAX_TILE_TOKENS = 128 };

// The size of subgroup, and the side of a matrix, for which fragments.glsl knows which lane holds which element.
enum { NIB_FRAGMENT_LANES = 32, NIB_FRAGMENT_SIDE = 16 };

static inline bool nib_is_f16(nib_activation_format format) {
    return format == NIB_ACT_F16 || format == NIB_ACT_F16_BLOCKS;
}

// Whether the device is one on which to try fragment_probe.comp.
bool nib_may_know_fragments(const nib_gpu *gpu);

void nib_plan_matrix_product(nib_plan *plan, const nib_product *product);

// The size of tile in which to group slots for a routed product. It is at least NIB_FRAGMENT_SIDE.
uint32_t nib_routed_tile(const nib_gpu *gpu, nib_activation_format input, uint32_t slots, uint32_t experts);

#endif
