#include "ops/hidden/hidden.h"

#include "gpu/call.h"

static uint32_t count_threads(nib_plan *plan, uint32_t width) {
    return nib_plan_threads(plan, NIB_MIN(width / 4, plan->gpu->tuning.max_threads));
}

nib_span nib_op_join_hidden(nib_step *step, uint32_t width, nib_span embedded, nib_hidden_source hidden,
                            nib_span part_norms) {
    nib_join_hidden_args args = {
        .constants = {.is_rows_own = hidden.is_rows_own,
                      .norms_source = hidden.norm.size != 0,
                      .norms_parts = part_norms.size != 0},
        .params = {.width = width, .epsilon = step->norm_epsilon},
        .bindings = {.embedded = embedded,
                     .source = hidden.rows,
                     .kept = step->memory->kept_hidden,
                     .rows = step->rows.table,
                     .source_norm = hidden.norm,
                     .part_norms = part_norms,
                     .result = nib_step_take_rows(step, 2 * (uint64_t)width)},
    };
    nib_plan_call(step->plan,
                  &(nib_call){NIB_SHADER(join_hidden, &args), .threads = count_threads(step->plan, width),
                              .groups = step->shape.rows, .bytes = 4.0 * sizeof(float) * width * step->shape.rows});
    return args.bindings.result;
}

void nib_op_keep_hidden(nib_step *step, uint32_t width) {
    nib_keep_hidden_args args = {
        .params = {.width = width, .clears = step->shape.only_enters},
        .bindings = {.residual = step->rows.residual, .rows = step->rows.table, .kept = step->memory->kept_hidden},
    };
    nib_plan_call(step->plan, &(nib_call){NIB_SHADER(keep_hidden, &args), .threads = count_threads(step->plan, width),
                                          .groups = step->shape.rows});
}
