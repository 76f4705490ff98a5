// The ops that multiply activations by a matrix.
#ifndef NIB_OPS_LINEAR_H
#define NIB_OPS_LINEAR_H

#include "formats/settings.h"
#include "kernels/product/product.h"
#include "ops/activations.h"

// matrix * input + bias, finished as `product` says, in which the caller has set `output`, `y`, and what goes with
// those. Returns y as activations for `next`.
nib_activations nib_multiply(nib_step *step, const nib_matrix *matrix, nib_activations input, nib_product product,
                             nib_reader next);

// Returns matrix * input + bias as f32 [rows][matrix->rows], in scratch.
nib_span nib_op_linear(nib_step *step, const nib_matrix *matrix, nib_activations input);

// residual += matrix * input, through `post_norm` unless that is empty. Returns the residual.
nib_activations nib_op_add_linear(nib_step *step, const nib_matrix *matrix, nib_activations input, nib_span post_norm,
                                  nib_reader next);

// activation(gate * input) * (up * input). If `up` has no rows, gate's and up's alternate in `gate`, in runs of 4.
nib_activations nib_op_glu(nib_step *step, const nib_matrix *gate, const nib_matrix *up, nib_activation activation,
                           nib_activations input, nib_reader next);

// logits = output * input
void nib_op_logits(nib_step *step, const nib_matrix *output, nib_activations input);

#endif
