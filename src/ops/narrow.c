#include "ops/narrow.h"

#include "gpu/call.h"
#include "ops/shaders.h"

enum { THREADS = 256, QUAD_BYTES = 16 };

static void pick(nib_step *step, nib_span source, nib_span result, uint64_t row_bytes, uint32_t parts) {
    uint32_t outputs = step->shape.outputs;
    nib_pick_args args = {
        .params = {.outputs = outputs,
                   .row_quads = (uint32_t)(row_bytes / QUAD_BYTES),
                   .source_part_quads = (uint32_t)(step->rows.layer_bytes / QUAD_BYTES),
                   .result_part_quads = (uint32_t)(step->memory->picked.layer_bytes / QUAD_BYTES)},
        .bindings = {.outputs = step->memory->outputs, .source = source, .result = result},
    };
    nib_plan_call(step->plan,
                  &(nib_call){NIB_SHADER(pick, &args), .threads = nib_plan_threads(step->plan, THREADS),
                              .groups = (uint64_t)outputs * parts, .bytes = 2.0 * (double)row_bytes * outputs * parts});
}

void nib_op_narrow(nib_step *step, uint32_t width, uint32_t layers, uint32_t per_layer_width) {
    const nib_row_memory *all = &step->rows, *picked = &step->memory->picked;
    pick(step, all->table, picked->table, sizeof(nib_step_row), 1);
    pick(step, all->residual, picked->residual, width * sizeof(float), 1);
    if (per_layer_width)
        pick(step, all->per_layer, picked->per_layer, per_layer_width * sizeof(float), layers);
    step->rows = *picked;
    step->shape.rows = step->shape.outputs;
}
