#include "ops/linear.h"

#include "kernels/product/matmul_fragments.h"
#include "kernels/product/matrices.h"
#include "ops/encoder/encoder.h"

void nib_plan_segment(nib_step *step, const nib_segment *segment, nib_activations input, nib_product product) {
    product.format = &segment->format;
    product.weight.span = segment->span;
    product.codebook = segment->codebook;
    product.epsilon = step->norm_epsilon;
    product.x.span = input.span;
    product.input = input.format;
    product.norm_pending = input.is_norm_pending;
    (nib_is_f16(input.format) ? nib_plan_matrix_product : nib_plan_product)(step->plan, &product);
}

static void plan_segments(nib_step *step, const nib_matrix *matrix, nib_activations input, nib_product product) {
    product.bias = matrix->bias;
    for (size_t i = 0; i < matrix->segment_count; i++) {
        size_t dispatches = step->plan->count;
        input = nib_in_order_for(step, input, matrix->segments[i]);
        // Segments write different rows, so none needs a barrier after another. But the validation layer sees only
        // whole bindings, and would object to those products that also read y.
        product.concurrent =
            i > 0 && step->plan->count == dispatches && (product.output == NIB_Y_QKV || product.output == NIB_Y_F32);
        product.first_row = matrix->segments[i].first_row;
        product.rows = matrix->segments[i].rows;
        nib_plan_segment(step, &matrix->segments[i], input, product);
    }
}

// Lists the step's adapters that change a matrix.
static uint32_t find_adapters(const nib_step *step, const nib_matrix *matrix, const nib_step_adapter **found) {
    uint32_t count = 0;
    for (size_t i = 0; i < NIB_MAX_STEP_ADAPTERS && step->shape.adapters[i].number; i++)
        if (step->shape.adapters[i].changes[matrix->index].a.rows)
            found[count++] = &step->shape.adapters[i];
    return count;
}

static nib_activations low_rank_of(const nib_step *step, uint32_t place, uint32_t rows) {
    uint64_t size = step->memory->low_rank_bytes;
    return (nib_activations){
        .span = nib_subspan(step->memory->low_rank, place * size, size), .format = NIB_ACT_ARRAY_F32, .rows = rows};
}

// W x runs beside each adapter's A x, and then each B adds its part. The last B does so by taking the sum so far as its
// bias, and finishes the product. So an adapter costs one more dispatch to wait for.
static void plan_adapted(nib_step *step, const nib_matrix *matrix, const nib_step_adapter **adapters, uint32_t count,
                         nib_activations input, nib_product product) {
    nib_product sum = {.output = NIB_Y_F32,
                       .y.span = step->memory->unadapted,
                       .y_stride = nib_result_stride(matrix),
                       .tokens = input.rows,
                       .alpha = 1};
    for (uint32_t i = 0; i < count; i++) {
        const nib_low_rank *change = &adapters[i]->changes[matrix->index];
        nib_plan_segment(step, &change->a, input,
                         (nib_product){.output = NIB_Y_ADAPTED,
                                       .y.span = low_rank_of(step, i, input.rows).span,
                                       .y_stride = change->a.rows,
                                       .rows = change->a.rows,
                                       .tokens = input.rows,
                                       .alpha = change->gain,
                                       .adapter = adapters[i]->number,
                                       .step_rows = step->rows.table,
                                       .concurrent = i > 0});
    }
    size_t first = step->plan->count;
    plan_segments(step, matrix, input, sum);
    nib_plan_overlap(step->plan, first);
    sum.output = NIB_Y_ADD;
    sum.rows = product.rows = matrix->rows;
    sum.is_thin = product.is_thin = true;
    product.bias = sum.y.span;
    product.bias_stride = sum.y_stride;
    for (uint32_t i = 0; i < count; i++)
        nib_plan_segment(step, &adapters[i]->changes[matrix->index].b, low_rank_of(step, i, input.rows),
                         i + 1 < count ? sum : product);
}

nib_activations nib_multiply(nib_step *step, const nib_matrix *matrix, nib_activations input, nib_product product,
                             nib_reader next) {
    nib_activations emitted = {0};
    input = nib_rescaled(step, input, matrix);
    product.tokens = input.rows;
    product.alpha = product.alpha != 0 ? product.alpha : 1;
    const nib_step_adapter *adapters[NIB_MAX_STEP_ADAPTERS];
    uint32_t adapter_count = find_adapters(step, matrix, adapters);
    // An adapter's product takes no matrices, and of the others only a mat-vec emits.
    bool can_emit = next.matrix && (!adapter_count || nib_is_matvec(step->plan, input.rows));
    if (can_emit && nib_takes_pending_norm(step, next, input.rows))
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
    if (adapter_count)
        plan_adapted(step, matrix, adapters, adapter_count, input, product);
    else
        plan_segments(step, matrix, input, product);
    return product.emit ? emitted : nib_convert_rows(step, product.y.span, input.rows, next);
}

nib_span nib_op_linear(nib_step *step, const nib_matrix *matrix, nib_activations input) {
    uint32_t stride = nib_result_stride(matrix);
    nib_product product = {.output = NIB_Y_F32, .y.span = nib_step_take_rows(step, stride), .y_stride = stride};
    nib_multiply(step, matrix, input, product, (nib_reader){0});
    return product.y.span;
}

static uint32_t count_parts(const nib_step *step, const nib_matrix *matrix, nib_activations input, nib_reader next) {
    const nib_step_adapter *adapters[NIB_MAX_STEP_ADAPTERS];
    if (!step->plan->gpu->knows_fragments || !nib_is_f16(input.format) || step->plan->is_batch_invariant ||
        matrix->segment_count > 1 || matrix->bias.size || find_adapters(step, matrix, adapters))
        return 1;
    bool emits = nib_takes_pending_norm(step, next, input.rows);
    nib_product product = {.format = &matrix->segments[0].format,
                           .rows = matrix->rows,
                           .tokens = input.rows,
                           .emit = emits ? nib_format_to_emit(step, next, input.rows) : NIB_ACT_NONE};
    return nib_count_parts(step->plan->gpu, &product, next.matrix && !product.emit);
}

static nib_activations add_product(nib_step *step, const nib_matrix *matrix, nib_activations input, nib_product product,
                                   nib_addition addition, nib_reader next) {
    const nib_gpu *gpu = step->plan->gpu;
    if (!nib_may_know_fragments(gpu))
        return nib_multiply(step, matrix, input, product, next);
    // Every step takes the room, since scratch is sized by the largest.
    nib_span room = nib_step_take(step, nib_room_for_parts(gpu, (uint64_t)input.rows * matrix->rows));
    uint32_t parts = count_parts(step, matrix, input, next);
    if (parts == 1)
        return nib_multiply(step, matrix, input, product, next);
    product = (nib_product){.output = NIB_Y_PART, .y.span = room, .y_stride = matrix->rows, .parts = parts};
    nib_multiply(step, matrix, input, product, (nib_reader){0});
    return nib_add_rows(step, room, parts, matrix->rows, addition, next);
}

nib_activations nib_op_add_linear(nib_step *step, const nib_matrix *matrix, nib_activations input,
                                  nib_addition addition, nib_reader next) {
    if (addition.norm.size)
        return nib_add_rows(step, nib_op_linear(step, matrix, input), 0, matrix->rows, addition, next);
    nib_product product = {
        .output = NIB_Y_ADD, .y.span = step->rows.residual, .y_stride = matrix->rows, .alpha = addition.gain};
    if (!addition.layer_norm.size)
        return add_product(step, matrix, input, product, addition, next);
    nib_multiply(step, matrix, input, product, (nib_reader){0});
    nib_op_norm(step, matrix->rows, &(nib_norm){.weights = addition.layer_norm, .centers = true});
    return nib_convert_rows(step, step->rows.residual, input.rows, next);
}

nib_activations nib_op_glu(nib_step *step, const nib_dense_weights *weights, nib_activation activation,
                           nib_activations input) {
    bool is_joined = weights->up.rows == 0;
    uint32_t width = weights->down.cols;
    nib_product product = {
        .output = weights->is_ungated ? NIB_Y_ACTIVATED
                  : is_joined         ? NIB_Y_GLU
                                      : NIB_Y_GATED,
        .y.span = is_joined ? nib_step_take_rows(step, width) : nib_op_linear(step, &weights->gate, input),
        .y_stride = width,
        .activation = activation,
    };
    return nib_multiply(step, is_joined ? &weights->gate : &weights->up, input, product,
                        (nib_reader){.matrix = &weights->down});
}

void nib_op_logits(nib_step *step, const nib_matrix *output, nib_activations input, float divisor, float cap) {
    nib_product product = {.output = NIB_Y_F32,
                           .y.span = step->memory->logits,
                           .y_stride = output->rows,
                           .alpha = 1 / divisor,
                           .cap = cap};
    nib_multiply(step, output, input, product, (nib_reader){0});
}
