// Prepared weights: which layouts there are and how many bytes a row takes. Shaders have the bit layout.
#ifndef NIB_OPS_WEIGHT_H
#define NIB_OPS_WEIGHT_H

#include "nibble/kernels.h"

enum { NIB_MAX_COLS = 1 << 22 };

// All that tells one matrix's rows from another's.
typedef struct nib_weight_format {
    nib_layout layout;
    uint32_t cols, group_size;
    nib_type scale_type;
    uint32_t row_bytes;       // prepared; a multiple of 16
    uint32_t raw_row_bytes;   // as given, without scales that are kept apart
    uint32_t raw_scale_bytes; // of those scales, for one row
} nib_weight_format;

// Checks a shape and fills in its defaults.
nib_status nib_weight_format_of(const nib_weight_shape *shape, nib_weight_format *format, nib_error *err);

static inline bool nib_layout_is_float(nib_layout layout) {
    return layout == NIB_LAYOUT_F32 || layout == NIB_LAYOUT_F16 || layout == NIB_LAYOUT_BF16;
}

#endif
