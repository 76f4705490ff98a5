// Prepared weights: how many bytes a row takes. layouts.glsl has the layout of its bits.
#ifndef NIB_KERNELS_PRODUCT_WEIGHT_H
#define NIB_KERNELS_PRODUCT_WEIGHT_H

#include "kernels/product/shaders.h"
#include "nibble/kernels.h"

enum { NIB_MAX_COLS = 1 << 22 };

// Prepared weights, and the engine's activations, come in blocks of this many values.
enum { NIB_BLOCK_VALUES = 32 };

// All that tells one matrix's rows from another's.
typedef struct nib_weight_format {
    nib_layout layout;
    uint32_t cols, group_size;
    nib_type scale_type;
    uint32_t row_bytes;           // prepared; a multiple of 16
    nib_array arrays[NIB_ARRAYS]; // of the source
} nib_weight_format;

// Checks a shape and fills in its defaults.
nib_status nib_weight_format_of(const nib_weight_shape *shape, nib_weight_format *format, nib_error *err);

// What shaders need to know to read such a weight.
nib_weight_constants nib_weight_constants_of(const nib_weight_format *format);

// Whether a block of 32 weights is 32 integers with a few scales.
static inline bool nib_weight_has_bytes(const nib_weight_format *format) {
    nib_codes codes = nib_layout_traits_of(format->layout)->codes;
    bool has_floats = nib_layout_is_float(format->layout) || codes == NIB_CODES_FP8 || codes == NIB_CODES_NF4;
    return !has_floats && format->group_size % NIB_BLOCK_VALUES == 0;
}

#endif
