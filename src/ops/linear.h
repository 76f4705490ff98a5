// The ops that multiply activations by a matrix.
#ifndef NIB_OPS_LINEAR_H
#define NIB_OPS_LINEAR_H

#include "formats/settings.h"
#include "kernels/product/product.h"
#include "ops/activations.h"

// Completes a product with one segment and its input, and plans it.
void nib_plan_segment(nib_step *step, const nib_segment *segment, nib_activations input, nib_product product);

// matrix * input + bias, finished as `product` says, in which the caller has set `output`, `y`, and what goes with
// those. An `alpha` of 0 means 1. Returns y as activations for `next`.
nib_activations nib_multiply(nib_step *step, const nib_matrix *matrix, nib_activations input, nib_product product,
                             nib_reader next);

// Returns matrix * input + bias as f32 [rows][nib_result_stride], in scratch.
nib_span nib_op_linear(nib_step *step, const nib_matrix *matrix, nib_activations input);

// Adds matrix * input to the residual, and returns that.
nib_activations nib_op_add_linear(nib_step *step, const nib_matrix *matrix, nib_activations input,
                                  nib_addition addition, nib_reader next);

// A dense block's matrices, or those of all a layer's experts.
typedef struct nib_dense_weights {
    nib_matrix gate, up; // if `up` has no rows, gate's and up's alternate in `gate`, in runs of 4
    nib_matrix down;
    bool is_ungated; // `gate` is the only one before `down`
} nib_dense_weights;

// activation(gate * input) * (up * input), for `down` to read.
nib_activations nib_op_glu(nib_step *step, const nib_dense_weights *weights, nib_activation activation,
                           nib_activations input);

// logits = output * input / divisor, with a soft cap unless that is 0.
void nib_op_logits(nib_step *step, const nib_matrix *output, nib_activations input, float divisor, float cap);

#endif
