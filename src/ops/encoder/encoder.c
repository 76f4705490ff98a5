#include "ops/encoder/encoder.h"

#include "gpu/call.h"
#include "ops/encoder/shaders.h"

enum { NORM_VALUES_A_THREAD = 8, MOST_NORM_THREADS = 256, POOL_THREADS = 32 };

void nib_op_norm(nib_step *step, uint32_t width, const nib_norm *norm) {
    nib_norm_args args = {
        .constants = {.width = width,
                      .centers = norm->centers,
                      .has_positions = norm->positions.size != 0,
                      .has_segments = norm->segments.size != 0},
        .params = {.first_position = norm->first_position,
                   .last_segment = (uint32_t)(norm->segments.size / (width * sizeof(float))) - 1,
                   .epsilon = step->norm_epsilon},
        .bindings = {.residual = step->rows.residual,
                     .weights = norm->weights,
                     .rows = step->rows.table,
                     .positions = norm->positions,
                     .segments = norm->segments},
    };
    uint32_t threads = NIB_MIN(NIB_DIV_UP(width, NORM_VALUES_A_THREAD), MOST_NORM_THREADS);
    const char *callers_stage = step->plan->stage;
    step->plan->stage = "norm in place";
    nib_plan_call(step->plan,
                  &(nib_call){NIB_SHADER(norm, &args), .threads = nib_plan_threads(step->plan, threads),
                              .groups = step->shape.rows, .bytes = 2.0 * sizeof(float) * step->shape.rows * width});
    step->plan->stage = callers_stage;
}

void nib_op_pool(nib_step *step, uint32_t width, bool takes_maximum, nib_span result) {
    uint32_t threads = nib_plan_threads(step->plan, POOL_THREADS);
    nib_pool_args args = {
        .constants.takes_maximum = takes_maximum,
        .params.quads = width / 4,
        .bindings = {.residual = step->rows.residual, .outputs = step->memory->outputs, .result = result},
    };
    nib_plan_call(step->plan, &(nib_call){NIB_SHADER(pool, &args), .threads = threads,
                                          .groups = (uint64_t)step->shape.outputs * NIB_DIV_UP(width / 4, threads),
                                          .bytes = (double)sizeof(float) * step->shape.rows * width});
}
