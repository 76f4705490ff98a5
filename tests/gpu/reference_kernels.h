// A plain CPU twin of each public kernel, in float64 where it sums. Spans are ignored: the data comes as pointers.
#ifndef NIB_TESTS_GPU_REFERENCE_KERNELS_H
#define NIB_TESTS_GPU_REFERENCE_KERNELS_H

#include "base/layouts.h"
#include "nibble/kernels.h"

// Where a Q8_1 block has its f16 scale and sum, and its codes.
size_t nib_twin_header_at(nib_type type, size_t block);
size_t nib_twin_codes_at(nib_type type, size_t block);

void nib_twin_quantize(const float *x, size_t count, nib_type type, uint8_t *y);

// Element `index` of an array of any nib_type.
double nib_twin_element(nib_type type, const void *array, size_t index);

// A weight as nib_cmd_prepare_weight takes it.
typedef struct nib_twin_weight {
    const nib_weight_shape *shape;
    uint8_t *arrays[NIB_ARRAYS];
    const uint32_t *order; // or NULL
} nib_twin_weight;

// One row of a grouped weight.
void nib_twin_decode(const nib_twin_weight *weight, size_t row, double *values);

// False if out of memory.
bool nib_twin_linear(const nib_linear_params *params, const nib_twin_weight *weight, const void *x, double *y);

// Writes y packed: [batch][channels][rows]. The parameters' defaults must have been filled in.
void nib_twin_matvec(const nib_matvec_params *params, const uint16_t *a, const float *x, const float *const bias[2],
                     double *y);

#endif
