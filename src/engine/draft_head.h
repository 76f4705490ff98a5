// Drafts from a head that reads the model's own hidden states: Qwen's MTP layer, or Gemma 4's assistant.
//
// One step makes all the drafts of all the sequences, and leaves them in the GPU's history. The step that checks them
// follows at once and reads them there, so the GPU does not wait for the host in between. A head draws with the
// sequence's own seed, as a draft model does.
#ifndef NIB_ENGINE_DRAFT_HEAD_H
#define NIB_ENGINE_DRAFT_HEAD_H

#include "engine/context.h"

// Fills a slot that is empty with such a step, if any sequence is ready for one.
bool nib_fill_head_step(nib_context *context, nib_slot *slot);

// Whether the sequence's next step has to wait until the host has seen the head's drafts.
bool nib_awaits_head(const nib_sequence *sequence);

// Writes the drafts after each sequence's known tokens.
void nib_deliver_head_step(const nib_slot *slot);

#endif
