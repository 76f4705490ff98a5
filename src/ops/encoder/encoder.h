// What models that embed texts add to the ops of those that generate.
#ifndef NIB_OPS_ENCODER_ENCODER_H
#define NIB_OPS_ENCODER_ENCODER_H

#include "ops/step.h"

typedef struct nib_norm {
    nib_span weights; // f32 [width]; if it centers, a bias follows
    bool centers;     // it is a LayerNorm, and not an RMS norm
    // f32 [][width], or empty. Each row first gains its position's row of the one, and its segment's of the other.
    nib_span positions, segments;
    uint32_t first_position;
} nib_norm;

// Norms the residual in place.
void nib_op_norm(nib_step *step, uint32_t width, const nib_norm *norm);

// Writes f32 [outputs][width]: the mean or the maximum of the residual's rows up to each output's own. Its `position`
// says how many come before that.
void nib_op_pool(nib_step *step, uint32_t width, bool takes_maximum, nib_span result);

#endif
