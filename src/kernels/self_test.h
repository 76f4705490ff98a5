// The self-test, nib_gpu_verify, in which a device works out answers that are known.
#ifndef NIB_KERNELS_SELF_TEST_H
#define NIB_KERNELS_SELF_TEST_H

#include "nibble/gpu.h"

// Frees a self-test that is still under way, if there is one.
void nib_self_test_abandon(nib_gpu *gpu);

#endif
