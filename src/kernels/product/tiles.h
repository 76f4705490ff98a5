// The sizes of the tiles in matmul.comp and matmul_matrix.comp: the tuning's, cut down to the device and to the
// product.
#ifndef NIB_KERNELS_PRODUCT_TILES_H
#define NIB_KERNELS_PRODUCT_TILES_H

#include "gpu/backend.h"

typedef struct nib_tile {
    nib_tile_tuning shape;
    uint32_t rows, tokens, threads; // of a workgroup
    uint32_t shared_bytes;
} nib_tile;

// `routed_tile` is from nib_tile_for_slots, or 0 if the product is not routed. The result exceeds the device's limits
// only if no tile is within them.
nib_tile nib_shape_tile(const nib_gpu *gpu, nib_tile_kind kind, uint32_t rows, uint32_t tokens, uint32_t routed_tile);

// The size of tile in which to group a routed product's slots, if an expert may have so many. It is at least 16.
uint32_t nib_tile_for_slots(const nib_gpu *gpu, bool has_matrices, double slots);

#endif
