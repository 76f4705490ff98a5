// Dropping the rows of a step that nothing more depends on.
#ifndef NIB_OPS_NARROW_H
#define NIB_OPS_NARROW_H

#include "ops/step.h"

// From here on, the step's rows are its outputs. A row has `width` values of the residual, and `per_layer_width` for
// each of `layers` layers.
void nib_op_narrow(nib_step *step, uint32_t width, uint32_t layers, uint32_t per_layer_width);

#endif
