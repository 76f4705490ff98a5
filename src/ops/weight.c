#include "ops/weight.h"

#include "base/arith.h"
#include "base/error.h"
#include "base/layouts.h"

static nib_status measure_grouped(const nib_weight_shape *shape, nib_weight_format *format, nib_error *err) {
    uint32_t cols = shape->cols, group = shape->group_size ? shape->group_size : 32;
    bool executorch = shape->layout == NIB_LAYOUT_EXECUTORCH;
    if (group % 4 != 0)
        return nib_fail(err, NIB_BAD_ARGUMENT, "weight: group_size is %u, needs a multiple of 4", group);
    if (executorch && cols % group != 0)
        return nib_fail(err, NIB_BAD_ARGUMENT, "weight: cols is %u, needs a multiple of group_size %u", cols, group);
    if ((uint32_t)shape->scale_type > NIB_TYPE_BF16)
        return nib_fail(err, NIB_BAD_ARGUMENT, "weight: scale_type is %d, needs F32, F16 or BF16", shape->scale_type);
    uint32_t padded = NIB_ROUND_UP(cols, 32), scale_bytes = shape->scale_type == NIB_TYPE_F32 ? 4 : 2;
    // One group for the whole row may as well cover whole blocks, which is the fast case.
    format->group_size = group >= cols ? NIB_MAX(padded, 32) : group;
    format->scale_type = shape->scale_type;
    format->raw_row_bytes = (executorch ? cols : padded) / 2;
    format->raw_scale_bytes = NIB_DIV_UP(cols, group) * scale_bytes * (executorch ? 2 : 1);
    format->row_bytes = padded / 2 + NIB_ROUND_UP(format->raw_scale_bytes, 16);
    return NIB_OK;
}

nib_status nib_weight_format_of(const nib_weight_shape *shape, nib_weight_format *format, nib_error *err) {
    const nib_layout_traits *traits = nib_layout_traits_of(shape->layout);
    if (!traits)
        return nib_fail(err, NIB_BAD_ARGUMENT, "weight: %d is no layout", shape->layout);
    if (shape->cols > NIB_MAX_COLS)
        return nib_fail(err, NIB_UNSUPPORTED, "weight: cols is %u, and the most is %d", shape->cols, NIB_MAX_COLS);
    *format = (nib_weight_format){shape->layout, shape->cols, 32, NIB_TYPE_F16};
    if (traits->block_bytes == 0)
        return measure_grouped(shape, format, err);
    if (shape->cols % traits->block_values != 0)
        return nib_fail(err, NIB_BAD_ARGUMENT, "weight: cols is %u, and %s needs a multiple of %u", shape->cols,
                        traits->name, traits->block_values);
    format->raw_row_bytes = shape->cols / traits->block_values * traits->block_bytes;
    format->row_bytes = NIB_ROUND_UP(NIB_ROUND_UP(shape->cols, 32) / traits->block_values * traits->block_bytes, 16);
    return NIB_OK;
}
