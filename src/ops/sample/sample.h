// Sampling on the GPU, so that the next step need not wait for the host.
#ifndef NIB_OPS_SAMPLE_SAMPLE_H
#define NIB_OPS_SAMPLE_SAMPLE_H

#include "ops/step.h"

// Draws a token from each output's logits. Writes it to the results and to the history after its row, and writes any
// logprobs.
void nib_op_sample(nib_step *step, uint32_t vocabulary);

#endif
