// Planning matmul_matrix.comp, the product on cooperative matrices of any shape and any order of elements.
#ifndef NIB_KERNELS_PRODUCT_MATMUL_MATRIX_H
#define NIB_KERNELS_PRODUCT_MATMUL_MATRIX_H

#include "kernels/product/product.h"

bool nib_has_matrix_product(const nib_gpu *gpu);

// For an input of NIB_ACT_F16.
void nib_plan_matmul_matrix(nib_plan *plan, const nib_product *product);

#endif
