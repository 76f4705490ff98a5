// Choosing each step's rows, and handing its results to the sequences.
#ifndef NIB_ENGINE_SCHEDULE_H
#define NIB_ENGINE_SCHEDULE_H

#include "engine/context.h"

// Fills the next step's slot with what the sequences have waiting. NULL if there is no work, or no free slot.
//
// A constrained sequence needs each token before the next is sampled. With `may_hold` it joins the next step all the
// same, whose sampling is then held back, and no later step can start. Otherwise it sits out until its token has come.
// One that drafts needs all its tokens. With `may_hold` the others wait for it, so that they stay in one batch.
nib_slot *nib_fill_step(nib_context *context, bool may_hold);

// Fills the next step's slot, which has to be free, with up to `count` rows of one sequence and no outputs.
nib_slot *nib_fill_step_from(nib_sequence *sequence, uint32_t count);

// Hands a finished step's results to those that still want them.
void nib_deliver_step(nib_context *context, const nib_slot *slot);

#endif
