// The functions of kernels.h: each checks its arguments, plans the work, and records the plan.
#include <inttypes.h>

#include "base/arith.h"
#include "base/error.h"
#include "gpu/backend.h"
#include "gpu/checks.h"
#include "gpu/fallback.h"
#include "kernels/kernels.h"
#include "kernels/plans.h"

static nib_status plan_stream(nib_plan *plan, const void *spans, nib_error *err) {
    (void)err;
    nib_plan_stream(plan, ((const nib_span *)spans)[0], ((const nib_span *)spans)[1]);
    return NIB_OK;
}

nib_status nib_cmd_stream(nib_cmd *cmd, nib_span from, nib_span to, nib_error *err) {
    if ((from.size | to.size) % 16 != 0 || to.size == 0 || to.size > from.size)
        return nib_fail(err, NIB_BAD_ARGUMENT,
                        "stream: from has %" PRIu64 " bytes and to %" PRIu64
                        "; both need a multiple of 16, and to no more than from",
                        from.size, to.size);
    nib_span_use uses[] = {{"from", &from, from.size}, {"to", &to, to.size, true}};
    NIB_TRY(nib_check_spans(cmd->gpu, "stream", uses, NIB_COUNT(uses), err));
    return nib_cmd_run_planner(cmd, plan_stream, (nib_span[]){from, to}, err);
}

static nib_status plan_quantize(nib_plan *plan, const void *params, nib_error *err) {
    nib_quantize_params p;
    NIB_TRY(NIB_READ_STRUCT(nib_quantize_params, &p, params, err));
    if (!nib_is_q8_1(p.y_type))
        return nib_fail(err, NIB_BAD_ARGUMENT, "quantize: y_type is %d, needs Q8_1 or Q8_1_X4", p.y_type);
    nib_span_use uses[] = {{"x", &p.x, nib_array_size(NIB_TYPE_F32, p.count)},
                           {"y", &p.y, nib_array_size(p.y_type, p.count), true}};
    NIB_TRY(nib_check_spans(plan->gpu, "quantize", uses, NIB_COUNT(uses), err));
    nib_plan_quantize(plan, &p);
    return NIB_OK;
}

nib_status nib_cmd_quantize(nib_cmd *cmd, const nib_quantize_params *params, nib_error *err) {
    return nib_cmd_run_planner(cmd, plan_quantize, params, err);
}

static nib_status read_shape(const nib_weight_shape *theirs, nib_weight_shape *ours, nib_weight_format *format,
                             nib_error *err) {
    NIB_TRY(NIB_READ_STRUCT(nib_weight_shape, ours, theirs, err));
    NIB_TRY(nib_weight_format_of(ours, format, err));
    if (nib_layout_has_codebook(ours->layout))
        return nib_fail(err, NIB_UNSUPPORTED, "weight: %s needs a codebook, and runs only in a model",
                        nib_layout_traits_of(ours->layout)->name);
    return NIB_OK;
}

nib_status nib_weight_size(const nib_weight_shape *shape, uint64_t *size, nib_error *err) {
    nib_weight_shape ours;
    nib_weight_format format;
    *size = 0;
    NIB_TRY(read_shape(shape, &ours, &format, err));
    *size = (uint64_t)ours.rows * format.row_bytes;
    return NIB_OK;
}

static nib_status refuse_order(nib_layout layout, const char *op, nib_error *err) {
    return nib_fail(err, NIB_BAD_ARGUMENT, "%s: %s weights have no order", op, nib_layout_traits_of(layout)->name);
}

nib_status nib_weight_order(const nib_weight_shape *shape, const int32_t *groups, uint32_t *order, nib_error *err) {
    nib_weight_shape ours;
    nib_weight_format format;
    NIB_TRY(read_shape(shape, &ours, &format, err));
    if (!nib_layout_is_grouped(ours.layout))
        return refuse_order(ours.layout, "weight", err);
    return nib_order_by_group(groups, ours.cols, format.group_size, order, err);
}

nib_status nib_check_and_plan_prepare(nib_plan *plan, const void *params, nib_error *err) {
    nib_prepare_params p;
    nib_weight_shape shape;
    nib_weight_format format;
    NIB_TRY(NIB_READ_STRUCT(nib_prepare_params, &p, params, err));
    NIB_TRY(read_shape(p.shape, &shape, &format, err));
    if (p.order.buffer && !nib_layout_is_grouped(shape.layout))
        return refuse_order(shape.layout, "prepare", err);
    nib_span_use uses[] = {{"data", &p.data, nib_array_bytes(&format.arrays[NIB_DATA], shape.rows)},
                           {"scales", &p.scales, nib_array_bytes(&format.arrays[NIB_SCALES], shape.rows)},
                           {"zeros", &p.zeros, nib_array_bytes(&format.arrays[NIB_ZEROS], shape.rows)},
                           {"order", &p.order, p.order.buffer ? 4 * (uint64_t)shape.cols : 0},
                           {"prepared", &p.prepared, (uint64_t)shape.rows * format.row_bytes, true}};
    NIB_TRY(nib_check_spans(plan->gpu, "prepare", uses, NIB_COUNT(uses), err));
    nib_prepare_job job = {.format = format,
                           .rows = shape.rows,
                           .prepared = p.prepared,
                           .arrays = {p.data, p.scales, p.zeros},
                           .order = p.order,
                           .source_rows = shape.rows,
                           .factor = 1};
    if (p.prepared.size)
        nib_plan_prepare(plan, &job);
    return NIB_OK;
}

nib_status nib_cmd_prepare_weight(nib_cmd *cmd, const nib_prepare_params *params, nib_error *err) {
    return nib_cmd_run_planner(cmd, nib_check_and_plan_prepare, params, err);
}

nib_status nib_check_and_plan_linear(nib_plan *plan, const void *params, nib_error *err) {
    nib_linear_params p;
    nib_weight_shape shape;
    nib_weight_format format;
    NIB_TRY(NIB_READ_STRUCT(nib_linear_params, &p, params, err));
    NIB_TRY(read_shape(p.shape, &shape, &format, err));
    if (p.x_type != NIB_TYPE_F32 && p.x_type != NIB_TYPE_F16 && !nib_is_q8_1(p.x_type))
        return nib_fail(err, NIB_BAD_ARGUMENT, "linear: x_type is %d, needs F32, F16, Q8_1 or Q8_1_X4", p.x_type);
    if (p.y_type != NIB_TYPE_F32 && p.y_type != NIB_TYPE_F16)
        return nib_fail(err, NIB_BAD_ARGUMENT, "linear: y_type is %d, needs F32 or F16", p.y_type);
    if (nib_is_q8_1(p.x_type) && shape.cols % 32 != 0)
        return nib_fail(err, NIB_BAD_ARGUMENT, "linear: cols is %u, and Q8_1 needs a multiple of 32", shape.cols);
    if (p.order.buffer && nib_is_q8_1(p.x_type))
        return nib_fail(err, NIB_BAD_ARGUMENT, "linear: Q8_1 takes no order: reorder x before it is quantized");
    uint64_t m = (uint64_t)p.m * NIB_MAX(p.batch, 1);
    if (m > INT32_MAX)
        return nib_fail(err, NIB_UNSUPPORTED, "linear: batch * m is %" PRIu64 ", and the most is %d", m, INT32_MAX);
    nib_span_use uses[] = {{"prepared", &p.prepared, (uint64_t)shape.rows * format.row_bytes},
                           {"x", &p.x, nib_array_size(p.x_type, m * shape.cols)},
                           {"order", &p.order, p.order.buffer ? 4 * (uint64_t)shape.cols : 0},
                           {"y", &p.y, nib_array_size(p.y_type, m * shape.rows), true}};
    NIB_TRY(nib_check_spans(plan->gpu, "linear", uses, NIB_COUNT(uses), err));
    p.shape = &shape;
    p.m = (uint32_t)m;
    p.batch = 1;
    p.alpha = p.alpha != 0 ? p.alpha : 1;
    if (p.y.size)
        nib_plan_linear(plan, &format, &p);
    return NIB_OK;
}

nib_status nib_cmd_linear(nib_cmd *cmd, const nib_linear_params *params, nib_error *err) {
    return nib_cmd_run_planner(cmd, nib_check_and_plan_linear, params, err);
}

// How far past an index the last of `count` steps lies.
static uint64_t advance(uint64_t index, uint32_t count, uint64_t stride) {
    return nib_sat_add(index, nib_sat_mul(count - 1, stride));
}

static nib_status plan_matvec(nib_plan *plan, const void *params, nib_error *err) {
    nib_matvec_params p;
    NIB_TRY(NIB_READ_STRUCT(nib_matvec_params, &p, params, err));
    if (p.rows == 0)
        return NIB_OK;
    p.channels = NIB_MAX(p.channels, 1);
    p.batch = NIB_MAX(p.batch, 1);
    p.broadcast = NIB_MAX(p.broadcast, 1);
    p.a_row_stride = p.a_row_stride ? p.a_row_stride : p.cols;
    uint64_t outputs = (uint64_t)p.channels * p.rows, y_stride = p.y_batch_stride ? p.y_batch_stride : outputs;
    if (y_stride < outputs)
        return nib_fail(err, NIB_BAD_ARGUMENT, "matvec: y_batch_stride is %u, needs at least %" PRIu64,
                        p.y_batch_stride, outputs);
    uint64_t a_end = advance((uint64_t)p.a_offset + p.cols, p.rows, p.a_row_stride);
    a_end = advance(advance(a_end, NIB_DIV_UP(p.channels, p.broadcast), p.a_channel_stride), p.batch, p.a_batch_stride);
    uint64_t x_end = advance((uint64_t)p.x_offset + p.cols, p.channels, p.x_channel_stride);
    x_end = advance(x_end, p.batch, p.x_batch_stride);
    uint64_t y_bytes = nib_sat_mul(advance(nib_sat_add(p.y_offset, outputs), p.batch, y_stride), 4);
    nib_span_use uses[] = {{"a", &p.a, p.cols ? nib_sat_mul(a_end, 2) : 0},
                           {"x", &p.x, p.cols ? nib_sat_mul(x_end, 4) : 0},
                           {"bias[0]", &p.bias[0], p.bias[0].buffer ? y_bytes : 0},
                           {"bias[1]", &p.bias[1], p.bias[1].buffer ? y_bytes : 0},
                           {"y", &p.y, y_bytes, true}};
    NIB_TRY(nib_check_spans(plan->gpu, "matvec", uses, NIB_COUNT(uses), err));
    if (y_stride > UINT32_MAX)
        return nib_fail(err, NIB_UNSUPPORTED, "matvec: channels * rows is %" PRIu64 ", needs to be under 2^32",
                        outputs);
    p.y_batch_stride = (uint32_t)y_stride;
    nib_plan_strided_matvec(plan, &p);
    return NIB_OK;
}

nib_status nib_cmd_matvec(nib_cmd *cmd, const nib_matvec_params *params, nib_error *err) {
    return nib_cmd_run_planner(cmd, plan_matvec, params, err);
}
