// Choosing each row's experts. It all stays on the GPU, so a plan does not depend on the choices.
#ifndef NIB_OPS_EXPERTS_ROUTING_H
#define NIB_OPS_EXPERTS_ROUTING_H

#include "formats/settings.h"
#include "ops/linear.h"

typedef struct nib_router {
    nib_matrix matrix;            // a row for each expert, and then one for the dense block if that has a gate
    nib_span norm;                // if it has one of its own
    nib_span choice_bias, scales; // f32 [experts], or empty
} nib_router;

// Returns the choices of routes.glsl. `logits` is the result of the router's matrix.
nib_span nib_op_route(nib_step *step, const nib_experts_settings *settings, const nib_router *router, nib_span logits);

// The table for products whose input has this format: the choices themselves for few rows, or else a list of tiles.
nib_routes nib_op_group(nib_step *step, const nib_experts_settings *settings, nib_span choices,
                        nib_activation_format input);

#endif
