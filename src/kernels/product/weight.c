#include "kernels/product/weight.h"

#include "base/arith.h"
#include "base/error.h"

static nib_status read_groups(const nib_weight_shape *shape, nib_weight_format *format, nib_error *err) {
    uint32_t cols = shape->cols, group = shape->group_size ? shape->group_size : 32;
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

static uint32_t prepared_row_bytes(const nib_weight_format *format, const nib_layout_traits *traits) {
    static const uint8_t step_bytes[] = {[NIB_SCALING_STEPS] = 8, 16, 16, 18, 20}; // for 256 weights
    uint32_t blocks = NIB_DIV_UP(format->cols, 32), groups = NIB_DIV_UP(format->cols, format->group_size);
    if (nib_layout_is_float(format->layout))
        return blocks * 32 * traits->block_bytes;
    uint32_t size = blocks * 4 * (traits->codes == NIB_CODES_TABLE ? 4 : traits->codes);
    uint32_t scale_bytes = (format->scale_type == NIB_TYPE_F32 ? 4U : 2U) << nib_scaling_is_paired(traits->scaling);
    size += traits->scaling >= NIB_SCALING_STEPS ? blocks / 8 * step_bytes[traits->scaling]
                                                 : NIB_ROUND_UP(groups * scale_bytes, 4);
    size += traits->scaling == NIB_SCALING_INTEGER_ZERO ? groups : 0;
    return NIB_ROUND_UP(size, 16);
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
    *format =
        (nib_weight_format){shape->layout, shape->cols, 32, NIB_TYPE_F16, .form = traits->codes + 16 * traits->scaling};
    if (nib_layout_is_grouped(shape->layout))
        NIB_TRY(read_groups(shape, format, err));
    nib_arrays_of(format->layout, format->cols, format->group_size, format->scale_type, format->arrays);
    // One group for the whole row may as well cover whole blocks, which is the fast case.
    if (format->group_size >= format->cols)
        format->group_size = NIB_MAX(NIB_ROUND_UP(format->cols, 32), 32);
    format->row_bytes = prepared_row_bytes(format, traits);
    return NIB_OK;
}
