#include "base/layouts.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"

// One of a layout's arrays: see nib_layout_traits.
#define ARRAY(order, item_bits, pad_rows, pad_columns) \
    {.arrangement = (order), .bits = (item_bits), .row_multiple = (pad_rows), .columns = (pad_columns)}
#define ROW_NIBBLES(pad_columns) ARRAY(NIB_BY_ROW, 4, 1, pad_columns)
#define ROW_BYTES ARRAY(NIB_BY_ROW, 8, 1, 1)
#define ROW_FLOATS ARRAY(NIB_BY_ROW, 0, 1, 1)
#define COLUMN_FLOATS ARRAY(NIB_BY_COLUMN, 0, 1, 1)
#define AWQ_NIBBLES ARRAY(NIB_BY_COLUMN_AWQ, 4, 8, 1)
#define GPTQ_ARRAYS {ARRAY(NIB_EIGHT_COLUMNS, 4, 1, 8), COLUMN_FLOATS, ARRAY(NIB_BY_COLUMN, 4, 8, 1)}
#define GPTQ_BYTES {ARRAY(NIB_FOUR_COLUMNS, 8, 1, 4), COLUMN_FLOATS, ARRAY(NIB_BY_COLUMN, 8, 4, 1)}

#define FLOATS(kind, bits) .block_values = 1, .block_bytes = (bits) / 8, .codes = (kind), .code_bits = (bits)
#define BLOCKS(values, bytes) .block_values = (values), .block_bytes = (bytes)
#define GROUPED(bits, kind) .block_values = 1, .code_bits = (bits), .scaling = (kind)
#define IQ4_CODES .codes = NIB_CODES_TABLE, .code_bits = 4
#define FP4_CODES .codes = NIB_CODES_FP4, .code_bits = 4
#define CODEBOOK(type, bytes) BLOCKS(256, bytes), .codes = NIB_CODES_##type, .scaling = NIB_SCALING_CODEBOOK

static const nib_layout_traits layouts[] = {
    [NIB_LAYOUT_F32] = {"F32", FLOATS(NIB_CODES_F32, 32)},
    [NIB_LAYOUT_F16] = {"F16", FLOATS(NIB_CODES_F16, 16)},
    [NIB_LAYOUT_BF16] = {"BF16", FLOATS(NIB_CODES_BF16, 16)},
    [NIB_LAYOUT_Q4_0] = {"Q4_0", BLOCKS(32, 18), .code_bits = 4, .scaling = NIB_SCALING_PLAIN},
    [NIB_LAYOUT_Q4_1] = {"Q4_1", BLOCKS(32, 20), .code_bits = 4, .scaling = NIB_SCALING_MINIMUM},
    [NIB_LAYOUT_Q5_0] = {"Q5_0", BLOCKS(32, 22), .code_bits = 5, .scaling = NIB_SCALING_PLAIN},
    [NIB_LAYOUT_Q5_1] = {"Q5_1", BLOCKS(32, 24), .code_bits = 5, .scaling = NIB_SCALING_MINIMUM},
    [NIB_LAYOUT_Q8_0] = {"Q8_0", BLOCKS(32, 34), .code_bits = 8, .scaling = NIB_SCALING_PLAIN},
    [NIB_LAYOUT_Q2_K] = {"Q2_K", BLOCKS(256, 84), .code_bits = 2, .scaling = NIB_SCALING_HALF_MINIMA},
    [NIB_LAYOUT_Q3_K] = {"Q3_K", BLOCKS(256, 110), .code_bits = 3, .scaling = NIB_SCALING_HALF_STEPS},
    [NIB_LAYOUT_Q4_K] = {"Q4_K", BLOCKS(256, 144), .code_bits = 4, .scaling = NIB_SCALING_MINIMA},
    [NIB_LAYOUT_Q5_K] = {"Q5_K", BLOCKS(256, 176), .code_bits = 5, .scaling = NIB_SCALING_MINIMA},
    [NIB_LAYOUT_Q6_K] = {"Q6_K", BLOCKS(256, 210), .code_bits = 6, .scaling = NIB_SCALING_HALF_BYTES},
    [NIB_LAYOUT_IQ4_NL] = {"IQ4_NL", BLOCKS(32, 18), IQ4_CODES, .scaling = NIB_SCALING_PLAIN},
    [NIB_LAYOUT_IQ4_XS] = {"IQ4_XS", BLOCKS(256, 136), IQ4_CODES, .scaling = NIB_SCALING_STEPS},
    [NIB_LAYOUT_MXFP4] = {"MXFP4", BLOCKS(32, 17), FP4_CODES, .scaling = NIB_SCALING_POWER},
    [NIB_LAYOUT_NVFP4] = {"NVFP4", BLOCKS(64, 36), FP4_CODES, .scaling = NIB_SCALING_HALF_FP8},
    [NIB_LAYOUT_IQ3_S] = {"IQ3_S", CODEBOOK(IQ3_S, 110)},
    [NIB_LAYOUT_IQ3_XXS] = {"IQ3_XXS", CODEBOOK(IQ3_XXS, 98)},
    [NIB_LAYOUT_IQ2_S] = {"IQ2_S", CODEBOOK(IQ2_S, 82)},
    [NIB_LAYOUT_IQ2_XS] = {"IQ2_XS", CODEBOOK(IQ2_XS, 74)},
    [NIB_LAYOUT_IQ2_XXS] = {"IQ2_XXS", CODEBOOK(IQ2_XXS, 66)},
    [NIB_LAYOUT_IQ1_S] = {"IQ1_S", CODEBOOK(IQ1_S, 50)},
    [NIB_LAYOUT_IQ1_M] = {"IQ1_M", CODEBOOK(IQ1_M, 56)},

    [NIB_LAYOUT_EXECUTORCH] = {"ExecuTorch", GROUPED(4, NIB_SCALING_MIDDLE),
                               .arrays = {ARRAY(NIB_BY_ROW_SWAPPED, 4, 1, 2), COLUMN_FLOATS}},
    [NIB_LAYOUT_W4A16] = {"W4A16", GROUPED(4, NIB_SCALING_PLAIN), .arrays = {ROW_NIBBLES(32), ROW_FLOATS}},
    [NIB_LAYOUT_COMPRESSED] = {"compressed-tensors", GROUPED(4, NIB_SCALING_PLAIN),
                               .arrays = {ROW_NIBBLES(8), ROW_FLOATS}},
    [NIB_LAYOUT_COMPRESSED_ZEROS] = {"compressed-tensors with zeros", GROUPED(4, NIB_SCALING_INTEGER_ZERO),
                                     .arrays = {ROW_NIBBLES(8), ROW_FLOATS, ARRAY(NIB_EIGHT_ROWS, 4, 8, 1)}},
    [NIB_LAYOUT_GPTQ_V1] = {"GPTQ v1", GROUPED(4, NIB_SCALING_INTEGER_ZERO), .arrays = GPTQ_ARRAYS},
    [NIB_LAYOUT_GPTQ_V2] = {"GPTQ v2", GROUPED(4, NIB_SCALING_INTEGER_ZERO), .arrays = GPTQ_ARRAYS},
    [NIB_LAYOUT_AWQ] = {"AWQ", GROUPED(4, NIB_SCALING_INTEGER_ZERO),
                        .arrays = {AWQ_NIBBLES, COLUMN_FLOATS, AWQ_NIBBLES}},
    [NIB_LAYOUT_MLX] = {"MLX", GROUPED(4, NIB_SCALING_MINIMUM), .arrays = {ROW_NIBBLES(8), ROW_FLOATS, ROW_FLOATS}},
    [NIB_LAYOUT_TORCHAO_TILED] = {"torchao tiled", GROUPED(4, NIB_SCALING_MIDDLE),
                                  .arrays = {ARRAY(NIB_TILES, 4, 8, 1024), ARRAY(NIB_BY_COLUMN, 0, 8, 1)}},
    [NIB_LAYOUT_TORCHAO_PLAIN] = {"torchao plain", GROUPED(4, NIB_SCALING_MIDDLE),
                                  .arrays = {ROW_NIBBLES(2), COLUMN_FLOATS, COLUMN_FLOATS}, .is_signed = true},
    [NIB_LAYOUT_TORCHAO_UNPACKED] = {"torchao unpacked", GROUPED(4, NIB_SCALING_INTEGER_ZERO),
                                     .arrays = {ROW_BYTES, ROW_FLOATS, ROW_BYTES}, .is_signed = true},
    [NIB_LAYOUT_TORCHAO_INT8] = {"torchao int8", GROUPED(8, NIB_SCALING_INTEGER_ZERO),
                                 .arrays = {ROW_BYTES, ROW_FLOATS, ROW_BYTES}, .is_signed = true},
    [NIB_LAYOUT_NBITS] = {"MatMulNBits", GROUPED(4, NIB_SCALING_PLAIN), .arrays = {ROW_NIBBLES(0), ROW_FLOATS}},
    [NIB_LAYOUT_NBITS_ZEROS] = {"MatMulNBits with zeros", GROUPED(4, NIB_SCALING_INTEGER_ZERO),
                                .arrays = {ROW_NIBBLES(0), ROW_FLOATS, ROW_NIBBLES(2)}},
    [NIB_LAYOUT_NBITS_FLOAT_ZEROS] = {"MatMulNBits with float zeros", GROUPED(4, NIB_SCALING_FLOAT_ZERO),
                                      .arrays = {ROW_NIBBLES(0), ROW_FLOATS, ROW_FLOATS}},
    [NIB_LAYOUT_MXFP4_ARRAYS] = {"MXFP4 in arrays", GROUPED(4, NIB_SCALING_POWER), .codes = NIB_CODES_FP4,
                                 .arrays = {ROW_NIBBLES(2), ROW_BYTES}, .group_size = 32},
    [NIB_LAYOUT_NVFP4_ARRAYS] = {"NVFP4 in arrays", GROUPED(4, NIB_SCALING_HALF_FP8), .codes = NIB_CODES_FP4,
                                 .arrays = {ROW_NIBBLES(2), ROW_BYTES}, .group_size = 16},
    [NIB_LAYOUT_NF4] = {"NF4", GROUPED(4, NIB_SCALING_PLAIN), .codes = NIB_CODES_NF4,
                        .arrays = {ARRAY(NIB_BY_ROW_SWAPPED, 4, 1, 2), ROW_FLOATS}},
    [NIB_LAYOUT_FP8] = {"FP8", GROUPED(8, NIB_SCALING_PLAIN), .codes = NIB_CODES_FP8,
                        .arrays = {ROW_BYTES, ROW_FLOATS}},
    [NIB_LAYOUT_MLX_8] = {"MLX, 8 bits", GROUPED(8, NIB_SCALING_MINIMUM),
                          .arrays = {ARRAY(NIB_BY_ROW, 8, 1, 4), ROW_FLOATS, ROW_FLOATS}},
    [NIB_LAYOUT_GPTQ_V1_8] = {"GPTQ v1, 8 bits", GROUPED(8, NIB_SCALING_INTEGER_ZERO), .arrays = GPTQ_BYTES},
    [NIB_LAYOUT_GPTQ_V2_8] = {"GPTQ v2, 8 bits", GROUPED(8, NIB_SCALING_INTEGER_ZERO), .arrays = GPTQ_BYTES},
};

const nib_layout_traits *nib_layout_traits_of(nib_layout layout) {
    return (size_t)layout < NIB_COUNT(layouts) && layouts[layout].name ? &layouts[layout] : NULL;
}

void nib_arrays_of(nib_layout layout, uint32_t cols, uint32_t group_size, nib_type scale_type, nib_array *arrays) {
    const nib_layout_traits *traits = &layouts[layout];
    for (size_t i = 0; i < NIB_ARRAYS; i++)
        arrays[i] = traits->arrays[i];
    nib_array *data = &arrays[NIB_DATA];
    if (traits->block_bytes) {
        *data = (nib_array)ARRAY(NIB_BY_ROW, 8, 1, cols / traits->block_values * traits->block_bytes);
        return;
    }
    group_size = traits->group_size ? traits->group_size : group_size;
    uint32_t padding = data->columns ? data->columns : group_size;
    data->columns = NIB_ROUND_UP(cols, padding);
    uint32_t grouped = data->arrangement == NIB_TILES ? data->columns : cols, groups = NIB_DIV_UP(grouped, group_size);
    for (nib_array *a = &arrays[NIB_SCALES]; a < arrays + NIB_ARRAYS && a->arrangement; a++) {
        a->columns = NIB_ROUND_UP(groups, a->columns);
        a->bits = a->bits ? a->bits : scale_type == NIB_TYPE_F32 ? 32 : 16;
    }
    if (nib_scaling_is_paired(traits->scaling) && !arrays[NIB_ZEROS].arrangement)
        arrays[NIB_SCALES].bits *= 2;
}

static uint32_t line_columns(const nib_array *array) {
    if (array->arrangement == NIB_EIGHT_COLUMNS || array->arrangement == NIB_FOUR_COLUMNS)
        return 32 / array->bits; // a word's
    return nib_is_by_column(array->arrangement) ? 1 : array->columns;
}

uint32_t nib_array_lines(const nib_array *array) {
    return array->columns ? array->columns / line_columns(array) : 0;
}

uint64_t nib_array_line_bytes(const nib_array *array, uint32_t rows) {
    if (!array->arrangement)
        return 0;
    uint64_t padded = NIB_ROUND_UP((uint64_t)rows, array->row_multiple);
    return nib_sat_mul(padded, (uint64_t)line_columns(array) * array->bits) / 8;
}

uint64_t nib_array_bytes(const nib_array *array, uint32_t rows) {
    return nib_sat_mul(nib_array_lines(array), nib_array_line_bytes(array, rows));
}

nib_rows nib_cover_rows(nib_rows rows, uint32_t run, uint32_t total) {
    uint32_t first = rows.first / run * run;
    uint64_t end = NIB_ROUND_UP((uint64_t)rows.first + rows.count, run);
    return (nib_rows){first, (uint32_t)NIB_MIN(end, total) - first};
}

nib_status nib_order_by_group(const int32_t *groups, uint32_t cols, uint32_t group_size, uint32_t *order,
                              nib_error *err) {
    uint32_t count = NIB_DIV_UP(cols, group_size), *filled = NIB_NEW(uint32_t, count);
    nib_status status = filled ? NIB_OK : nib_out_of_memory(err);
    for (uint32_t k = 0; k < cols && !status; k++) {
        uint32_t group = (uint32_t)groups[k];
        if (group >= count)
            status = nib_fail(err, NIB_BAD_ARGUMENT, "column %u is in group %d of %u", k, groups[k], count);
        else if (filled[group] == NIB_MIN(group_size, cols - group * group_size))
            status = nib_fail(err, NIB_BAD_ARGUMENT, "group %u has more than its %u columns", group, filled[group]);
        else
            order[group * group_size + filled[group]++] = k;
    }
    free(filled);
    return status;
}
