// The first op of a step.
#ifndef NIB_OPS_EMBED_H
#define NIB_OPS_EMBED_H

#include "ops/activations.h"

// residual = embedding[token] * gain. Also enters the rows in the history and the page tables.
nib_activations nib_op_embed(nib_step *step, const nib_matrix *embedding, float gain, nib_reader next);

#endif
