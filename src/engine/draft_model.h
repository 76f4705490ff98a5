// Drafts from a smaller model. It has a context of its own, in which each sequence has a mirror with the same tokens.
// The mirror draws with the same seed, so the two models share their noise, and agree nearly as often as any two
// samplers could.
#ifndef NIB_ENGINE_DRAFT_MODEL_H
#define NIB_ENGINE_DRAFT_MODEL_H

#include "engine/context.h"

// Brings the mirrors up to date, and starts those whose sequences wait for drafts. The caller then runs their context.
void nib_ask_draft_model(nib_context *context);

// Whether the sequence has been asked for drafts, and they have all come.
bool nib_has_model_drafts(const nib_sequence *sequence);

// Writes those, and returns how many there are. There may be fewer than were asked for.
uint32_t nib_take_model_drafts(nib_sequence *sequence, nib_token tokens[NIB_MAX_DRAFTS]);

#endif
