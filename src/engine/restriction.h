// What a generation may sample: its constraint, how far the reply has got through it, and its biases.
#ifndef NIB_ENGINE_RESTRICTION_H
#define NIB_ENGINE_RESTRICTION_H

#include "chat/constraint.h"
#include "nibble/nibble.h"

// Starts from zeros, which restricts nothing.
typedef struct nib_restriction {
    nib_constraint *constraint;
    nib_token_matcher *matcher;
    nib_logit_bias *biases; // one for each token that has any; the finite ones first
    uint32_t bias_count, finite_count;
} nib_restriction;

// `resumed` are the tokens of the reply so far. Free it after a failure too.
nib_status nib_restriction_create(nib_restriction *restriction, const nib_generate_params *params, uint32_t vocabulary,
                                  const nib_token *resumed, size_t resumed_count, nib_error *err);
void nib_restriction_free(nib_restriction *restriction);

static inline bool nib_restricts(const nib_restriction *restriction) {
    return restriction->matcher || restriction->bias_count;
}

// Whether the constraint is met, and allows nothing more.
static inline bool nib_restriction_is_complete(const nib_restriction *restriction) {
    return restriction->matcher && !nib_token_matcher_goes_on(restriction->matcher);
}

// Writes a row as the sampler reads it: see nib_step_memory. `mask` is room to work in, since `row` is slow to read.
nib_status nib_restriction_write(nib_restriction *restriction, const nib_generate_params *params, uint32_t vocabulary,
                                 uint32_t *mask, void *row, nib_error *err);

#endif
