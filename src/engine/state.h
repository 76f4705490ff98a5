// Saving and restoring a sequence, for a conversation, which has its messages to add.
#ifndef NIB_ENGINE_STATE_H
#define NIB_ENGINE_STATE_H

#include "engine/context.h"

nib_status nib_save_with_messages(nib_sequence *sequence, const void *messages, size_t size, nib_error *err);

// `state` has been read whole.
nib_status nib_restore_from(nib_sequence *sequence, const nib_state *state, bool *has_cache, nib_error *err);

#endif
