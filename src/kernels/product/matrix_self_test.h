// The part of the self-test that nib_gpu_verify leaves out, since only the engine uses cooperative matrices.
#ifndef NIB_KERNELS_PRODUCT_MATRIX_SELF_TEST_H
#define NIB_KERNELS_PRODUCT_MATRIX_SELF_TEST_H

#include "nibble/gpu.h"

// Submits and waits, once, on a device that has cooperative matrices. Sets gpu->knows_fragments.
nib_status nib_verify_matrices(nib_gpu *gpu, nib_error *err);

#endif
