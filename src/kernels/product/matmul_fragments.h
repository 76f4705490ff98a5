// Planning matmul_fragments.comp, on a device that knows_fragments.
#ifndef NIB_KERNELS_PRODUCT_MATMUL_FRAGMENTS_H
#define NIB_KERNELS_PRODUCT_MATMUL_FRAGMENTS_H

#include "kernels/product/product.h"

void nib_plan_matmul_fragments(nib_plan *plan, const nib_product *product);

// Many tokens are quickest in large tiles, of which a matrix with few rows has too few to fill the device. Then several
// workgroups can share a tile's columns, and leave NIB_Y_PART for a later dispatch to add. This gives their number, or
// 1 if that would not pay. `adding_is_free` if that dispatch is needed anyway.
uint32_t nib_count_parts(const nib_gpu *gpu, const nib_product *product, bool adding_is_free);

// The most that the parts of a product with so many outputs take.
uint64_t nib_room_for_parts(const nib_gpu *gpu, uint64_t outputs);

#endif
