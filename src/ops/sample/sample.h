// Sampling on the GPU, so that the next step need not wait for the host.
#ifndef NIB_OPS_SAMPLE_SAMPLE_H
#define NIB_OPS_SAMPLE_SAMPLE_H

#include "base/arith.h"
#include "nibble/nibble.h"
#include "ops/step.h"

// A row of restrictions is a bit for each token that may be drawn, and then room for its nib_logit_bias entries.
static inline uint32_t nib_mask_words(uint32_t vocabulary) {
    return NIB_DIV_UP(vocabulary, 32);
}

static inline uint64_t nib_restriction_bytes(uint32_t vocabulary) {
    return NIB_ROUND_UP(nib_mask_words(vocabulary) * sizeof(uint32_t) + NIB_MAX_BIASES * sizeof(nib_logit_bias), 16);
}

// Draws a token from each output's logits, and writes it to the results and to the history after its row. Its first
// dispatch reads the restrictions, and no other does.
void nib_op_sample(nib_step *step, uint32_t vocabulary);
nib_span *nib_sampler_restrictions(nib_dispatch *dispatch); // NULL for another shader's

void nib_op_logprobs(nib_step *step, uint32_t vocabulary);

#endif
