#include "ops/per_layer.h"

#include <math.h>

#include "ops/embed.h"
#include "ops/shaders.h"

float nib_per_layer_gain(const nib_per_layer_source *source) {
    return sqrtf((float)source->width);
}

void nib_op_embed_per_layer(nib_step *step, const nib_per_layer_source *source) {
    const nib_matrix *projection = &source->projection;
    uint32_t rows = step->shape.rows;
    nib_span embedded = source->embedding.rows ? nib_step_take_rows(step, projection->rows) : step->memory->fetched;
    nib_op_embed(step, &source->embedding, nib_per_layer_gain(source), embedded);
    nib_activations input = nib_convert_rows(step, step->rows.residual, rows, (nib_reader){.matrix = projection});
    nib_per_layer_args args = {
        .params = {.layers = source->layers,
                   .width = source->width,
                   .layer_quads = (uint32_t)(step->rows.layer_bytes / 16),
                   .gain = 1 / sqrtf((float)projection->cols),
                   .epsilon = step->norm_epsilon},
        .bindings = {.projected = nib_op_linear(step, projection, input),
                     .embedded = embedded,
                     .norm_weights = source->norm,
                     .result = step->rows.per_layer},
    };
    nib_plan_call(step->plan,
                  &(nib_call){NIB_SHADER(per_layer, &args), .threads = nib_plan_threads(step->plan, source->width / 4),
                              .groups = (uint64_t)rows * source->layers,
                              .bytes = 3.0 * sizeof(float) * rows * projection->rows});
}

nib_activations nib_op_gate_per_layer(nib_step *step, uint32_t layer, const nib_matrix *gate, nib_activation activation,
                                      nib_activations input, nib_reader next) {
    nib_product product = {
        .output = NIB_Y_GATES,
        .y.span = nib_subspan(step->rows.per_layer, layer * step->rows.layer_bytes, step->rows.layer_bytes),
        .y_stride = gate->rows,
        .activation = activation,
    };
    return nib_multiply(step, gate, input, product, next);
}
