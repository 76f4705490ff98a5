// Looking up the rows' tokens.
#ifndef NIB_OPS_EMBED_H
#define NIB_OPS_EMBED_H

#include "ops/activations.h"

// result = gain * embedding[token], as f32 [rows][cols]. It also enters the rows in the history and the page tables.
void nib_op_embed(nib_step *step, const nib_matrix *embedding, float gain, nib_span result);

#endif
