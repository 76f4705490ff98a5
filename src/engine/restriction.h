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

// A row of restrictions while it is made.
typedef struct nib_restriction_row {
    const nib_token *drafts; // that stand between the reply so far and the token that the row is for
    uint32_t draft_count, vocabulary;
    uint32_t *mask;  // room to work in, since the next is slow to read
    void *bytes;     // as the sampler reads them: see nib_step_memory
    bool allows_any; // a result
} nib_restriction_row;

nib_status nib_restriction_write(nib_restriction *restriction, const nib_generate_params *params,
                                 nib_restriction_row *row, nib_error *err);

#endif
