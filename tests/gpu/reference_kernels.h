// A plain CPU version of each public kernel, in float64 where it sums. Spans are ignored: the data comes as pointers.
#ifndef NIB_TESTS_GPU_REFERENCE_KERNELS_H
#define NIB_TESTS_GPU_REFERENCE_KERNELS_H

#include "base/layouts.h"
#include "nibble/kernels.h"

// Where a Q8_1 block has its f16 scale and sum, and its codes.
size_t nib_reference_header_at(nib_type type, size_t block);
size_t nib_reference_codes_at(nib_type type, size_t block);

void nib_reference_quantize(const float *x, size_t count, nib_type type, uint8_t *y);

// Element `index` of an array of any nib_type.
double nib_reference_element(nib_type type, const void *array, size_t index);

// A weight as nib_cmd_prepare_weight takes it.
typedef struct nib_reference_weight {
    const nib_weight_shape *shape;
    uint8_t *arrays[NIB_ARRAYS];
    const uint32_t *order; // or NULL
} nib_reference_weight;

// One row of a grouped weight.
void nib_reference_decode(const nib_reference_weight *weight, size_t row, double *values);

// False if out of memory.
bool nib_reference_linear(const nib_linear_params *params, const nib_reference_weight *weight, const void *x,
                          double *y);

// Writes y packed: [batch][channels][rows]. The parameters' defaults must have been filled in.
void nib_reference_matvec(const nib_matvec_params *params, const uint16_t *a, const float *x,
                          const float *const bias[2], double *y);

#endif
