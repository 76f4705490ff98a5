#include "ops/linear.h"

#include "kernels/product/matrices.h"

static void plan_segment(nib_step *step, const nib_segment *segment, nib_activations input, nib_product product) {
    product.format = &segment->format;
    product.weight.span = segment->span;
    product.first_row = segment->first_row;
    product.rows = segment->rows;
    product.x.span = input.span;
    product.input = input.format;
    product.norm_pending = input.is_norm_pending;
    (input.format == NIB_ACT_F16 ? nib_plan_matrix_product : nib_plan_product)(step->plan, &product);
}

nib_activations nib_multiply(nib_step *step, const nib_matrix *matrix, nib_activations input, nib_product product,
                             nib_reader next) {
    nib_activations emitted = {0};
    product.tokens = input.rows;
    product.alpha = 1;
    product.bias = matrix->bias;
    product.epsilon = step->norm_epsilon;
    if (next.matrix && nib_is_matvec(step->plan, input.rows))
        product.emit = nib_format_to_emit(step, next, input.rows);
    if (product.emit) {
        // No workgroup sees a whole row, so the norm's division is left to the reader.
        emitted = nib_new_activations(step, next, product.emit, input.rows);
        emitted.is_norm_pending = next.norm.size != 0;
        emitted.source = product.output == NIB_Y_ADD ? product.y.span : (nib_span){0};
        product.emitted = emitted.span;
        product.norm = next.norm;
        product.scatter = next.matrix->segments[0].order.places;
    }
    for (size_t i = 0; i < matrix->segment_count; i++) {
        size_t dispatches = step->plan->count;
        input = nib_in_order_for(step, input, matrix->segments[i]);
        // Segments write different rows, so none needs a barrier after another. But the validation layer sees only
        // whole bindings, and would object to those products that also read y.
        product.concurrent = i > 0 && step->plan->count == dispatches && product.output == NIB_Y_QKV;
        plan_segment(step, &matrix->segments[i], input, product);
    }
    return product.emit ? emitted : nib_convert_rows(step, product.y.span, next);
}

static void multiply_into(nib_step *step, const nib_matrix *matrix, nib_activations input, nib_span y) {
    nib_product product = {.output = NIB_Y_F32, .y.span = y, .y_stride = matrix->rows};
    nib_multiply(step, matrix, input, product, (nib_reader){0});
}

nib_span nib_op_linear(nib_step *step, const nib_matrix *matrix, nib_activations input) {
    nib_span y = nib_step_take_rows(step, matrix->rows);
    multiply_into(step, matrix, input, y);
    return y;
}

nib_activations nib_op_add_linear(nib_step *step, const nib_matrix *matrix, nib_activations input, nib_span post_norm,
                                  nib_reader next) {
    if (post_norm.size)
        return nib_add_normed_rows(step, nib_op_linear(step, matrix, input), matrix->rows, post_norm, next);
    nib_product product = {.output = NIB_Y_ADD, .y.span = step->memory->residual, .y_stride = matrix->rows};
    return nib_multiply(step, matrix, input, product, next);
}

nib_activations nib_op_glu(nib_step *step, const nib_matrix *gate, const nib_matrix *up, nib_activation activation,
                           nib_activations input, nib_reader next) {
    bool is_joined = up->rows == 0;
    uint32_t width = is_joined ? gate->rows / 2 : up->rows;
    nib_product product = {
        .output = is_joined ? NIB_Y_GLU : NIB_Y_GATED,
        .y.span = is_joined ? nib_step_take_rows(step, width) : nib_op_linear(step, gate, input),
        .y_stride = width,
        .is_gelu = activation == NIB_ACTIVATION_GELU_TANH,
    };
    return nib_multiply(step, is_joined ? gate : up, input, product, next);
}

void nib_op_logits(nib_step *step, const nib_matrix *output, nib_activations input) {
    multiply_into(step, output, input, step->memory->logits);
}
