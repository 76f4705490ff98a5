// Planning the strided mat-vec. What is larger than a binding is halved by batches, then channels, then rows.
#include "base/arith.h"
#include "gpu/call.h"
#include "kernels/plans.h"
#include "kernels/strided/shaders.h"

enum { BATCH, CHANNEL, ROW, AXES };

enum {
    THREADS = 128,
    CLUSTER_ROWS = 4, // strided.comp's clusters take so many rows,
    RUN_COLUMNS = 8,  // and their lanes so many columns at a time
    USUAL_LANES = 32, // a row gets more only where the rows are too few to fill the device
};

// A box of the outputs. Its channels start a run of `broadcast`, or lie within one.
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

// All the arguments but the count of lanes.
static nib_strided_args args_for(const nib_plan *plan, const nib_matvec_params *p, piece part) {
    uint32_t batch = part.count[BATCH], channels = part.count[CHANNEL], rows = part.count[ROW];
    piece of_a = part;
    of_a.first[CHANNEL] /= p->broadcast;
    of_a.count[CHANNEL] = (channels - 1) / p->broadcast + 1;
    const uint64_t a_strides[] = {
        [BATCH] = p->a_batch_stride, [CHANNEL] = p->a_channel_stride, [ROW] = p->a_row_stride};
    const uint64_t x_strides[] = {[BATCH] = p->x_batch_stride, [CHANNEL] = p->x_channel_stride, [ROW] = 0};
    const uint64_t y_strides[] = {[BATCH] = p->y_batch_stride, [CHANNEL] = p->rows, [ROW] = 1};
    nib_window a = window_of(plan, p->a, of_a, a_strides, p->a_offset, p->cols, sizeof(uint16_t));
    nib_window x = window_of(plan, p->x, part, x_strides, p->x_offset, p->cols, sizeof(float));
    nib_window y = window_of(plan, p->y, part, y_strides, p->y_offset, 1, sizeof(float));
    uint32_t a_offset = a.skip / sizeof(uint16_t), x_offset = x.skip / sizeof(float);
    return (nib_strided_args){
        // 16 bytes are 8 elements of a, and 4 of x.
        .constants.aligned = (a_offset | p->a_row_stride | p->a_channel_stride | p->a_batch_stride) % 8 == 0 &&
                             (x_offset | p->x_channel_stride | p->x_batch_stride) % 4 == 0,
        .params = {.rows = rows,
                   .cols = p->cols,
                   .channels = channels,
                   .batch = batch,
                   .broadcast = p->broadcast,
                   .has_first_bias = p->bias[0].size != 0,
                   .has_second_bias = p->bias[1].size != 0,
                   .a_offset = a_offset,
                   .a_row_stride = p->a_row_stride,
                   .a_channel_stride = p->a_channel_stride,
                   .a_batch_stride = p->a_batch_stride,
                   .x_offset = x_offset,
                   .x_channel_stride = p->x_channel_stride,
                   .x_batch_stride = p->x_batch_stride,
                   .y_offset = y.skip / sizeof(float),
                   .y_batch_stride = p->y_batch_stride},
        .bindings = {.a = a.span,
                     .x = x.span,
                     .y = y.span,
                     .first_bias = window_of(plan, p->bias[0], part, y_strides, p->y_offset, 1, sizeof(float)).span,
                     .second_bias = window_of(plan, p->bias[1], part, y_strides, p->y_offset, 1, sizeof(float)).span},
    };
}

static void plan_dispatch(nib_plan *plan, nib_strided_args args) {
    uint64_t matrices = (uint64_t)args.params.channels * args.params.batch;
    uint64_t clusters = NIB_DIV_UP(args.params.rows, CLUSTER_ROWS) * matrices;
    uint32_t threads = nib_plan_threads(plan, THREADS);
    uint64_t wanted_threads = 2 * (uint64_t)plan->gpu->tuning.busy_threads; // enough to fill the device twice
    uint32_t lanes = (uint32_t)NIB_MAX(wanted_threads / NIB_MAX(clusters, 1), USUAL_LANES);
    args.constants.lanes = nib_pow2_floor(NIB_MIN(NIB_MIN(lanes, threads), args.params.cols / RUN_COLUMNS));
    double elements = (double)matrices * args.params.rows * args.params.cols;
    nib_plan_call(plan, &(nib_call){NIB_SHADER(strided, &args), .threads = threads,
                                    .groups = NIB_DIV_UP(clusters, threads / args.constants.lanes),
                                    .bytes = sizeof(uint16_t) * elements, .operations = 2 * elements});
}

static void plan_piece(nib_plan *plan, const nib_matvec_params *p, piece part) {
    nib_strided_args args = args_for(plan, p, part);
    uint64_t largest = NIB_MAX(args.bindings.a.size, NIB_MAX(args.bindings.x.size, args.bindings.y.size));
    size_t axis = BATCH;
    while (axis < AXES && part.count[axis] == 1)
        axis++;
    if (largest <= plan->gpu->info.max_binding_bytes || axis == AXES || plan->error.status) {
        plan_dispatch(plan, args);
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
    plan_piece(plan, p, (piece){.count = {[BATCH] = p->batch, [CHANNEL] = p->channels, [ROW] = p->rows}});
}
