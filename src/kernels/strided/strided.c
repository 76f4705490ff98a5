// Planning the strided mat-vec. What is larger than a binding is halved by batches, then channels, then rows.
#include "base/arith.h"
#include "gpu/call.h"
#include "kernels/plans.h"

extern const nib_shader nib_shader_strided;

enum { BATCH, CHANNEL, ROW, AXES };

// Its channels start a run of `broadcast`, or lie within one.
typedef struct piece {
    uint32_t first[AXES], count[AXES];
} piece;

// The part of an array that a piece touches, given its strides in elements and the run that each index starts.
static nib_window window_of(const nib_plan *plan, nib_span span, piece part, const uint64_t strides[AXES],
                            uint64_t offset, uint64_t run, uint32_t element_bytes) {
    uint64_t length = run;
    for (size_t axis = 0; axis < AXES; axis++) {
        offset += part.first[axis] * strides[axis];
        length += (part.count[axis] - 1) * strides[axis];
    }
    return span.size ? nib_window_of(plan, span, offset * element_bytes, length * element_bytes) : (nib_window){0};
}

static nib_call call_for(const nib_plan *plan, const nib_matvec_params *p, piece part) {
    uint32_t batch = part.count[BATCH], channels = part.count[CHANNEL], rows = part.count[ROW];
    piece of_a = {{part.first[BATCH], part.first[CHANNEL] / p->broadcast, part.first[ROW]},
                  {batch, (channels - 1) / p->broadcast + 1, rows}};
    const uint64_t a_strides[] = {p->a_batch_stride, p->a_channel_stride, p->a_row_stride};
    const uint64_t x_strides[] = {p->x_batch_stride, p->x_channel_stride, 0};
    const uint64_t y_strides[] = {p->y_batch_stride, p->rows, 1};
    nib_window a = window_of(plan, p->a, of_a, a_strides, p->a_offset, p->cols, 2);
    nib_window x = window_of(plan, p->x, part, x_strides, p->x_offset, p->cols, 4);
    nib_window y = window_of(plan, p->y, part, y_strides, p->y_offset, 1, 4);
    bool aligned = (a.skip / 2 | p->a_row_stride | p->a_channel_stride | p->a_batch_stride) % 8 == 0 &&
                   (x.skip / 4 | p->x_channel_stride | p->x_batch_stride) % 4 == 0;

    uint64_t matrices = (uint64_t)channels * batch, teams = NIB_DIV_UP(rows, 4) * matrices;
    uint32_t threads = nib_plan_threads(plan, 128);
    // A row gets more than 32 lanes only where the rows are too few to fill the device.
    uint32_t lanes = (uint32_t)NIB_MAX(2 * (uint64_t)plan->gpu->tuning.busy_threads / NIB_MAX(teams, 1), 32);
    lanes = nib_pow2_floor(NIB_MIN(NIB_MIN(lanes, threads), p->cols / 8));
    return (nib_call){
        .shader = &nib_shader_strided,
        .threads = threads,
        .groups = NIB_DIV_UP(teams, threads / lanes),
        .constants = {lanes, aligned},
        .params = {rows, p->cols, channels, batch, p->broadcast,
                   (p->bias[0].size ? 1U : 0) | (p->bias[1].size ? 2U : 0), a.skip / 2, p->a_row_stride,
                   p->a_channel_stride, p->a_batch_stride, x.skip / 4, p->x_channel_stride, p->x_batch_stride,
                   y.skip / 4, p->y_batch_stride},
        .spans = {a.span, x.span, y.span, window_of(plan, p->bias[0], part, y_strides, p->y_offset, 1, 4).span,
                  window_of(plan, p->bias[1], part, y_strides, p->y_offset, 1, 4).span},
        .bytes = 2.0 * (double)matrices * rows * p->cols,
        .operations = 2.0 * (double)matrices * rows * p->cols,
    };
}

static void plan_piece(nib_plan *plan, const nib_matvec_params *p, piece part) {
    nib_call call = call_for(plan, p, part);
    uint64_t largest = NIB_MAX(call.spans[0].size, NIB_MAX(call.spans[1].size, call.spans[2].size));
    size_t axis = BATCH;
    while (axis < AXES && part.count[axis] == 1)
        axis++;
    if (largest <= plan->gpu->info.max_binding_bytes || axis == AXES || plan->error.status) {
        nib_plan_call(plan, &call);
        return;
    }
    uint32_t count = part.count[axis], unit = axis == CHANNEL && count > p->broadcast ? p->broadcast : 1;
    part.count[axis] = NIB_MAX(count / 2 / unit, 1) * unit;
    plan_piece(plan, p, part);
    part.first[axis] += part.count[axis];
    part.count[axis] = count - part.count[axis];
    plan_piece(plan, p, part);
}

void nib_plan_strided_matvec(nib_plan *plan, const nib_matvec_params *p) {
    plan_piece(plan, p, (piece){.count = {p->batch, p->channels, p->rows}});
}
