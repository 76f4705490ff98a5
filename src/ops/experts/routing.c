#include "ops/experts/routing.h"

#include <math.h>

#include "base/arith.h"
#include "kernels/product/matrices.h"
#include "ops/experts/shaders.h"

nib_span nib_op_route(nib_step *step, const nib_experts_settings *settings, const nib_router *router, nib_span logits) {
    nib_route_args args = {
        .constants = {.experts = settings->count,
                      .used = settings->used,
                      .is_sigmoid = settings->routing == NIB_ROUTING_SIGMOID,
                      .normalizes = settings->normalizes,
                      .has_choice_bias = router->choice_bias.size != 0,
                      .has_scales = router->scales.size != 0},
        .params = {.logit_stride = nib_result_stride(&router->matrix),
                   .logit_gain = settings->has_own_norms ? 1 / sqrtf((float)router->matrix.cols) : 1,
                   .weight_gain = (float)settings->gain},
        .bindings = {.logits = logits,
                     .choice_bias = router->choice_bias,
                     .scales = router->scales,
                     .choices = nib_step_take_rows(step, (uint64_t)settings->used * NIB_CHOICE_WORDS)},
    };
    uint32_t threads = NIB_MIN(nib_pow2_ceil(settings->count), step->plan->gpu->tuning.max_threads);
    nib_plan_call(step->plan,
                  &(nib_call){NIB_SHADER(route, &args),
                              .threads = nib_plan_threads(step->plan, NIB_MAX(threads, NIB_MAX_USED_EXPERTS)),
                              .groups = step->shape.rows,
                              .operations = (double)step->shape.rows * settings->count * settings->count});
    return args.bindings.choices;
}

// Each expert that has any slot may leave its last tile part empty.
static uint32_t most_tiles(uint32_t slots, uint32_t experts, uint32_t tile) {
    return slots / tile + NIB_MIN(experts, slots);
}

nib_routes nib_op_group(nib_step *step, const nib_experts_settings *settings, nib_span choices,
                        nib_activation_format input) {
    uint32_t slots = step->shape.rows * settings->used;
    uint64_t most_words = (uint64_t)NIB_TILE_WORDS * most_tiles(slots, settings->count, NIB_FRAGMENT_SIDE) + slots;
    nib_span list = nib_step_take(step, most_words * sizeof(uint32_t));
    nib_routes routes = {.table = choices, .all_experts = settings->count};
    if (nib_is_matvec(step->plan, step->shape.rows))
        return routes;
    routes.table = list;
    routes.tile = nib_routed_tile(step->plan->gpu, input, slots, settings->count);
    routes.tiles = most_tiles(slots, settings->count, routes.tile);
    nib_group_args args = {
        .constants.experts = settings->count,
        .params = {.slots = slots, .tile = routes.tile, .tiles = routes.tiles},
        .bindings = {.choices = choices, .list = list},
    };
    nib_plan_call(step->plan,
                  &(nib_call){NIB_SHADER(group, &args),
                              .threads = nib_plan_threads(step->plan, step->plan->gpu->tuning.max_threads), .groups = 1,
                              .bytes = (double)slots * sizeof(uint32_t) * (NIB_CHOICE_WORDS + 1)});
    return routes;
}
