// A mixture of experts. A step reads only the experts that its rows choose.
#ifndef NIB_OPS_EXPERTS_EXPERTS_H
#define NIB_OPS_EXPERTS_EXPERTS_H

#include "ops/experts/routing.h"

typedef struct nib_mixture {
    nib_router router;
    nib_dense_weights experts;
    nib_span norm,
        post_norms; // if the experts have norms of their own: before them, and f32 [dense block, experts][width]
} nib_mixture;

// Adds the experts' weighted sum to the residual, with that of `dense` unless it has no rows. Returns the residual.
nib_activations nib_op_mixture(nib_step *step, const nib_feed_forward_settings *settings, const nib_mixture *mixture,
                               const nib_dense_weights *dense, nib_activations input, nib_addition addition,
                               nib_reader next);

#endif
