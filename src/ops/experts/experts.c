#include "ops/experts/experts.h"

#include "base/arith.h"
#include "ops/experts/shaders.h"

// A product for each slot, with its own expert's matrix. `product` has the routes and says what becomes of the sums.
static void multiply_slots(nib_step *step, const nib_matrix *matrix, nib_activations input, nib_product product) {
    product.rows = matrix->rows / matrix->experts;
    product.alpha = 1;
    product.bias = matrix->bias;
    product.routes.slots_per_input = product.tokens / input.rows;
    for (const nib_segment *s = matrix->segments; s < matrix->segments + matrix->segment_count; s++) {
        product.routes.first_expert = s->first_row / product.rows;
        product.routes.experts = s->rows / product.rows;
        nib_plan_segment(step, s, input, product);
        product.concurrent = product.output != NIB_Y_GATED; // as in nib_multiply
    }
}

// As nib_op_glu, with a row of the result for each slot. Those are in the format that suits the step's own rows.
static nib_activations run_gates(nib_step *step, const nib_dense_weights *weights, nib_activations input,
                                 nib_product product) {
    nib_reader down = {.matrix = &weights->down};
    bool is_joined = weights->up.rows == 0;
    product.y_stride = weights->down.cols;
    product.y.span = nib_step_take(step, (uint64_t)product.tokens * product.y_stride * sizeof(float));
    product.output = NIB_Y_F32;
    if (!is_joined)
        multiply_slots(step, &weights->gate, input, product);
    nib_activations hidden = {0};
    product.output = is_joined ? NIB_Y_GLU : NIB_Y_GATED;
    uint32_t rows = product.routes.tile ? input.rows : 1; // untiled, each slot is a product with one token
    if (nib_takes_pending_norm(step, down, rows)) {
        hidden = nib_new_activations(step, down, nib_format_to_emit(step, down, rows), product.tokens);
        product.emit = hidden.format;
        product.emitted = hidden.span;
    }
    multiply_slots(step, is_joined ? &weights->gate : &weights->up, input, product);
    return product.emit ? hidden : nib_convert_rows(step, product.y.span, product.tokens, down);
}

// Returns f32 [slot][width].
static nib_span run_experts(nib_step *step, const nib_feed_forward_settings *settings, const nib_dense_weights *weights,
                            nib_activations input, nib_span choices) {
    nib_product product = {
        .tokens = step->shape.rows * settings->experts.used,
        .activation = settings->activation,
        .routes = nib_op_group(step, &settings->experts, choices, input.format),
    };
    step->plan->stage = "experts' gate and up";
    nib_activations hidden = run_gates(step, weights, input, product);
    product.output = NIB_Y_F32;
    product.y_stride = weights->gate.cols;
    product.y.span = nib_step_take(step, (uint64_t)product.tokens * product.y_stride * sizeof(float));
    step->plan->stage = "experts' down";
    multiply_slots(step, &weights->down, hidden, product);
    return product.y.span;
}

static void plan_combine(nib_step *step, const nib_combine_args *args) {
    enum { USUAL_THREADS = 128 };
    uint32_t quads = NIB_ROUND_UP(args->constants.width, NIB_BLOCK_VALUES) / 4, rows = step->shape.rows;
    uint32_t whole_row = NIB_MIN(nib_pow2_ceil(quads), step->plan->gpu->tuning.max_threads);
    uint32_t threads = nib_plan_threads(step->plan, args->constants.has_own_norms ? whole_row : USUAL_THREADS);
    nib_plan_call(
        step->plan,
        &(nib_call){NIB_SHADER(combine, args), .threads = threads,
                    .groups = (uint64_t)rows * (args->constants.has_own_norms ? 1 : NIB_DIV_UP(quads, threads)),
                    .bytes = (args->constants.used + 2.0) * rows * args->constants.width * sizeof(float)});
}

// `args` has its sources.
static nib_activations combine(nib_step *step, nib_combine_args args, nib_addition addition, nib_reader next) {
    uint32_t rows = step->shape.rows;
    args.constants.adds = addition.norm.size == 0;
    args.params.gain = addition.gain;
    // A binding that the shader could write needs a span, even if these constants leave it alone.
    args.bindings.emitted = args.bindings.total =
        args.constants.adds ? step->rows.residual : nib_step_take_rows(step, args.constants.width);
    if (args.constants.adds && nib_takes_pending_norm(step, next, rows))
        args.constants.emit = nib_format_to_emit(step, next, rows);
    if (!args.constants.emit) {
        plan_combine(step, &args);
        return args.constants.adds ? nib_convert_rows(step, step->rows.residual, rows, next)
                                   : nib_add_rows(step, args.bindings.total, 0, args.constants.width, addition, next);
    }
    nib_activations emitted = nib_new_activations(step, next, args.constants.emit, rows);
    args.constants.emits_norm = next.norm.size != 0;
    emitted.is_norm_pending = next.norm.size != 0;
    emitted.source = step->rows.residual;
    args.bindings.norm_weights = next.norm;
    args.bindings.emitted = emitted.span;
    args.bindings.places = next.matrix->segments[0].order.places;
    args.constants.scatters = args.bindings.places.size != 0;
    plan_combine(step, &args);
    return emitted;
}

// The input for a matrix that may have a norm of its own. It needs no barrier after the dense block's dispatches.
static nib_activations input_for(nib_step *step, const nib_matrix *matrix, nib_span norm, nib_activations input,
                                 bool overlaps) {
    size_t first = step->plan->count;
    input = norm.size ? nib_convert_rows(step, step->rows.residual, input.rows,
                                         (nib_reader){.matrix = matrix, .norm = norm, .is_routed = true})
                      : nib_in_order_for(step, input, matrix->segments[0]);
    if (overlaps)
        nib_plan_overlap(step->plan, first);
    return input;
}

// The dense block and the routing are independent, so each of their steps runs beside one of the other's.
nib_activations nib_op_mixture(nib_step *step, const nib_feed_forward_settings *settings, const nib_mixture *mixture,
                               const nib_dense_weights *dense, nib_activations input, nib_addition addition,
                               nib_reader next) {
    const nib_experts_settings *experts = &settings->experts;
    const nib_router *router = &mixture->router;
    nib_plan *plan = step->plan;
    bool has_dense = dense->down.rows != 0;
    nib_combine_args args = {
        .constants = {.width = router->matrix.cols,
                      .used = experts->used,
                      .has_dense = has_dense,
                      .gates_dense = experts->gates_dense,
                      .has_own_norms = experts->has_own_norms},
        .params = {.logit_stride = nib_result_stride(&router->matrix),
                   .dense_logit = experts->count,
                   .epsilon = step->norm_epsilon},
        .bindings.norm_weights = mixture->post_norms,
    };
    nib_activations hidden = has_dense ? nib_op_glu(step, dense, settings->activation, input) : input;
    size_t after_dense = plan->count;
    plan->stage = "routing";
    nib_activations for_experts = input_for(step, &mixture->experts.gate, mixture->norm, input, has_dense);
    nib_activations for_router = input_for(step, &router->matrix, router->norm, input, has_dense);
    bool is_router_ready = plan->count == after_dense;
    args.bindings.logits = nib_op_linear(step, &router->matrix, for_router);
    if (has_dense && is_router_ready)
        nib_plan_overlap(plan, after_dense);
    args.bindings.choices = nib_op_route(step, experts, router, args.bindings.logits);
    if (has_dense) {
        size_t first = plan->count;
        plan->stage = "down";
        args.bindings.dense = nib_op_linear(step, &dense->down, hidden);
        nib_plan_overlap(plan, first);
        plan->stage = "routing";
    }
    args.bindings.results = run_experts(step, settings, &mixture->experts, for_experts, args.bindings.choices);
    plan->stage = "experts' sum";
    return combine(step, args, addition, next);
}
