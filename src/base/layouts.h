// The weight layouts: how each stores its numbers, and what they mean.
#ifndef NIB_BASE_LAYOUTS_H
#define NIB_BASE_LAYOUTS_H

#include "nibble/base.h"
#include "nibble/layout.h"

// Shaders use these enums too.

// What a weight's own bits are.
typedef enum nib_codes {
    NIB_CODES_INTEGER, // of 2 to 8 bits, counted from the middle of its range
    NIB_CODES_TABLE,   // an index into IQ4's table of 16 integers
    NIB_CODES_F32,
    NIB_CODES_F16,
    NIB_CODES_BF16,
    NIB_CODES_FP4, // E2M1
    NIB_CODES_FP8, // E4M3
    NIB_CODES_NF4, // an index into bitsandbytes' table of 16 floats
    // From here on, runs of weights are entries of a codebook, and each type keeps its fields in a way of its own.
    NIB_CODES_IQ3_S,
    NIB_CODES_IQ3_XXS,
    NIB_CODES_IQ2_S,
    NIB_CODES_IQ2_XS,
    NIB_CODES_IQ2_XXS,
    NIB_CODES_IQ1_S,
    NIB_CODES_IQ1_M,
} nib_codes;

// How a code becomes a weight. q is the code counted from the bottom of its range.
typedef enum nib_scaling {
    NIB_SCALING_NONE,
    NIB_SCALING_PLAIN,        // scale * code
    NIB_SCALING_INTEGER_ZERO, // scale * (code - zero)
    NIB_SCALING_MIDDLE,       // scale * code + zero
    NIB_SCALING_MINIMUM,      // scale * q + zero
    NIB_SCALING_FLOAT_ZERO,   // scale * (q - zero)
    // Super-blocks of 256 weights, in which each scale is a small integer times an f16 factor that they share:
    NIB_SCALING_STEPS,       // a scale for each 32
    NIB_SCALING_MINIMA,      // a scale and a minimum for each 32
    NIB_SCALING_HALF_STEPS,  // a scale for each 16
    NIB_SCALING_HALF_BYTES,  // the same, but of 8 bits, not 6
    NIB_SCALING_HALF_MINIMA, // a scale and a minimum for each 16
    NIB_SCALING_POWER,       // a power of two for each 32, as a byte
    NIB_SCALING_HALF_FP8,    // an E4M3 for each 16, times an f32 for the row
    NIB_SCALING_CODEBOOK,    // the codes' own
} nib_scaling;

// Where an array keeps the item of a row and a column. Of two nibbles the low one is first.
typedef enum nib_arrangement {
    NIB_BY_ROW = 1,
    NIB_BY_ROW_SWAPPED, // the high nibble is first
    NIB_EIGHT_ROWS,     // [rows / 8][columns][8]
    NIB_TILES,          // PyTorch's, for tensor cores: 8 rows by 128 columns
    NIB_BY_COLUMN,
    NIB_BY_COLUMN_AWQ, // eight rows go in the order 0, 2, 4, 6, 1, 3, 5, 7
    NIB_EIGHT_COLUMNS, // [columns / 8][rows][8]
    NIB_FOUR_COLUMNS,  // [columns / 4][rows][4]
} nib_arrangement;

enum { NIB_DATA, NIB_SCALES, NIB_ZEROS, NIB_ARRAYS };

typedef struct nib_array {
    nib_arrangement arrangement; // 0 if the layout has no such array
    uint32_t bits;               // of an item
    uint32_t row_multiple;       // rows are padded to this
    uint32_t columns;            // with their padding
} nib_array;

typedef struct nib_layout_traits {
    const char *name;
    uint32_t block_values; // a row is a whole number of blocks
    uint32_t block_bytes;  // 0 for the layouts whose scales are in a second array
    nib_codes codes;
    uint32_t code_bits;
    nib_scaling scaling;
    // The arrays of a layout without blocks. Here `bits` is 0 for floats of the scales' type, and `columns` is the
    // multiple to which the columns are padded, or 0 for the size of a group.
    nib_array arrays[NIB_ARRAYS];
    uint32_t group_size; // if the layout fixes it
    bool is_signed;      // its integers are in two's complement
} nib_layout_traits;

// NULL for a value that is no layout.
const nib_layout_traits *nib_layout_traits_of(nib_layout layout);

static inline bool nib_layout_is_float(nib_layout layout) {
    return layout == NIB_LAYOUT_F32 || layout == NIB_LAYOUT_F16 || layout == NIB_LAYOUT_BF16;
}

static inline bool nib_layout_is_grouped(nib_layout layout) {
    return nib_layout_traits_of(layout)->block_bytes == 0;
}

static inline bool nib_layout_has_codebook(nib_layout layout) {
    return nib_layout_traits_of(layout)->scaling == NIB_SCALING_CODEBOOK;
}

// Whether a second float goes with each scale.
static inline bool nib_scaling_is_paired(nib_scaling scaling) {
    return scaling == NIB_SCALING_MIDDLE || scaling == NIB_SCALING_MINIMUM || scaling == NIB_SCALING_FLOAT_ZERO;
}

// Whether consecutive items belong to different rows, so that no range of bytes holds only some of the rows.
static inline bool nib_is_by_column(nib_arrangement arrangement) {
    return arrangement >= NIB_BY_COLUMN;
}

// A matrix's arrays. Floats and blocks are one array of bytes.
void nib_arrays_of(nib_layout layout, uint32_t cols, uint32_t group_size, nib_type scale_type, nib_array *arrays);

// An array is so many lines, each with a part of every row. Some of its rows are that part of each line.
uint32_t nib_array_lines(const nib_array *array);
uint64_t nib_array_line_bytes(const nib_array *array, uint32_t rows);
uint64_t nib_array_bytes(const nib_array *array, uint32_t rows);

typedef struct nib_rows {
    uint32_t first, count;
} nib_rows;

// Widens `rows` to whole runs, within `total`.
nib_rows nib_cover_rows(nib_rows rows, uint32_t run, uint32_t total);

// Sorts the columns by their groups, stably. Fails unless each group but the last has group_size of them.
nib_status nib_order_by_group(const int32_t *groups, uint32_t cols, uint32_t group_size, uint32_t *order,
                              nib_error *err);

#endif
