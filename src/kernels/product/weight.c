#include "kernels/product/weight.h"

#include "base/arith.h"
#include "base/error.h"

static nib_status read_groups(const nib_weight_shape *shape, nib_weight_format *format, nib_error *err) {
    uint32_t cols = shape->cols, group = shape->group_size ? shape->group_size : NIB_BLOCK_VALUES;
    uint32_t fixed = nib_layout_traits_of(shape->layout)->group_size;
    if (fixed && shape->group_size && shape->group_size != fixed)
        return nib_fail(err, NIB_BAD_ARGUMENT, "weight: group_size is %u, and this layout has %u", group, fixed);
    if (fixed) // prepared, it is the same as ggml's blocks
        return NIB_OK;
    if (group % 4 != 0)
        return nib_fail(err, NIB_BAD_ARGUMENT, "weight: group_size is %u, needs a multiple of 4", group);
    if (shape->layout == NIB_LAYOUT_EXECUTORCH && cols % group != 0)
        return nib_fail(err, NIB_BAD_ARGUMENT, "weight: cols is %u, needs a multiple of group_size %u", cols, group);
    if ((uint32_t)shape->scale_type > NIB_TYPE_BF16)
        return nib_fail(err, NIB_BAD_ARGUMENT, "weight: scale_type is %d, needs F32, F16 or BF16", shape->scale_type);
    format->group_size = group;
    format->scale_type = shape->scale_type;
    return NIB_OK;
}

// What the scales of a super-block of 256 weights take, or 0 for a kind of scaling that has no super-blocks.
static uint32_t super_block_scale_bytes(nib_scaling scaling) {
    static const uint8_t bytes[] = {
        [NIB_SCALING_STEPS] = 8,            // a header of two words
        [NIB_SCALING_MINIMA] = 16,          // a header of four words
        [NIB_SCALING_HALF_STEPS] = 16,      // the same
        [NIB_SCALING_HALF_BYTES] = 16 + 2,  // a byte for each 16 weights, and an f16 factor
        [NIB_SCALING_HALF_MINIMA] = 16 + 4, // the same, with two factors
    };
    return (size_t)scaling < NIB_COUNT(bytes) ? bytes[scaling] : 0;
}

static uint32_t prepared_row_bytes(const nib_weight_format *format, const nib_layout_traits *traits) {
    enum { SUPER_BLOCK_VALUES = 256 };
    uint32_t size = NIB_ROUND_UP(format->cols, NIB_BLOCK_VALUES) / 8 * traits->code_bits;
    if (nib_layout_is_float(format->layout))
        return size;
    uint32_t blocks = NIB_DIV_UP(format->cols, NIB_BLOCK_VALUES);
    if (traits->scaling == NIB_SCALING_CODEBOOK)
        return NIB_ROUND_UP(format->cols / SUPER_BLOCK_VALUES * traits->block_bytes, 16);
    if (traits->scaling == NIB_SCALING_POWER)
        return NIB_ROUND_UP(size + blocks, 16);
    if (traits->scaling == NIB_SCALING_HALF_FP8)
        return NIB_ROUND_UP(size + NIB_ROUND_UP(2 * blocks, 4) + (uint32_t)sizeof(float), 16);
    uint32_t groups = NIB_DIV_UP(format->cols, format->group_size);
    uint32_t scale_bytes = (format->scale_type == NIB_TYPE_F32 ? 4U : 2U) << nib_scaling_is_paired(traits->scaling);
    if (super_block_scale_bytes(traits->scaling))
        size += format->cols / SUPER_BLOCK_VALUES * super_block_scale_bytes(traits->scaling);
    else
        size += NIB_ROUND_UP(groups * scale_bytes, 4);
    if (traits->scaling == NIB_SCALING_INTEGER_ZERO)
        size += groups; // an int8 each
    return NIB_ROUND_UP(size, 16);
}

nib_weight_constants nib_weight_constants_of(const nib_weight_format *format) {
    const nib_layout_traits *traits = nib_layout_traits_of(format->layout);
    return (nib_weight_constants){
        .layout = {.codes = traits->codes,
                   .stored_bits = traits->code_bits,
                   .scaling = traits->scaling,
                   .group_size = format->group_size,
                   .scale_type = format->scale_type},
        .cols = format->cols,
        .row_quads = format->row_bytes / 16,
    };
}

nib_status nib_weight_format_of(const nib_weight_shape *shape, nib_weight_format *format, nib_error *err) {
    const nib_layout_traits *traits = nib_layout_traits_of(shape->layout);
    if (!traits)
        return nib_fail(err, NIB_BAD_ARGUMENT, "weight: %d is no layout", shape->layout);
    if (shape->cols > NIB_MAX_COLS)
        return nib_fail(err, NIB_UNSUPPORTED, "weight: cols is %u, and the most is %d", shape->cols, NIB_MAX_COLS);
    if (shape->cols % traits->block_values != 0)
        return nib_fail(err, NIB_BAD_ARGUMENT, "weight: cols is %u, and %s needs a multiple of %u", shape->cols,
                        traits->name, traits->block_values);
    *format = (nib_weight_format){
        .layout = shape->layout, .cols = shape->cols, .group_size = NIB_BLOCK_VALUES, .scale_type = NIB_TYPE_F16};
    if (nib_layout_is_grouped(shape->layout))
        NIB_TRY(read_groups(shape, format, err));
    nib_arrays_of(format->layout, format->cols, format->group_size, format->scale_type, format->arrays);
    // One group for the whole row may as well cover whole blocks, which is the fast case.
    if (format->group_size >= format->cols)
        format->group_size = NIB_MAX(NIB_ROUND_UP(format->cols, NIB_BLOCK_VALUES), NIB_BLOCK_VALUES);
    format->row_bytes = prepared_row_bytes(format, traits);
    return NIB_OK;
}
