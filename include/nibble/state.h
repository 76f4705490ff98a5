// Saved state: a sequence's tokens, caches and recurrent state as bytes, which go on in another process, on another GPU
// or back end, and in any later release.
//
// Saving and restoring are transfers. They take steps of their own as the context runs, by polling or in slices,
// between those of the other sequences. Both end the sequence's generation. Any call that changes the sequence abandons
// its transfer: nothing is then saved, and restored tokens are run again.
#ifndef NIBBLE_STATE_H
#define NIBBLE_STATE_H

#include "conversation.h"

// Starts saving the tokens that were appended or taken.
NIB_API nib_status nib_sequence_save(nib_sequence *sequence, nib_error *err);

// Checks all the bytes, replaces the sequence's tokens with theirs, and starts restoring the cache. The bytes have to
// last until the transfer ends. After a failure the sequence is as it was: NIB_BAD_FILE for bytes that are cut or
// damaged, NIB_BAD_ARGUMENT for another model's, NIB_CONTEXT_FULL for too many tokens.
//
// If the cache is of no use here, as with another adapter or nib_quant, the GPU's log gets the cause and the tokens are
// run again. *has_cache, which may be NULL, is then false.
NIB_API nib_status nib_sequence_restore(nib_sequence *sequence, const void *bytes, size_t size, bool *has_cache,
                                        nib_error *err);

// The same two for a conversation's messages and its sequence, whose transfer it then is. Both drop any reply.
// Saving first cuts from the sequence any tokens that are not of these messages.
NIB_API nib_status nib_conversation_save(nib_conversation *conversation, nib_error *err);
NIB_API nib_status nib_conversation_restore(nib_conversation *conversation, const void *bytes, size_t size,
                                            bool *has_cache, nib_error *err);

NIB_API bool nib_sequence_is_transferring(const nib_sequence *sequence);

// Runs the context, and blocks until the transfer has ended.
NIB_API nib_status nib_sequence_finish_transfer(nib_sequence *sequence, nib_error *err);

// Hands over what was saved, to be freed with nib_free. *bytes is NULL while the transfer goes on.
NIB_API nib_status nib_sequence_take_state(nib_sequence *sequence, void **bytes, size_t *size, nib_error *err);

// A state's tokens, whatever its model, and even if its cache is cut or damaged. Needs no GPU. Free *tokens with
// nib_free.
NIB_API nib_status nib_state_tokens(const void *bytes, size_t size, nib_token **tokens, size_t *count, nib_error *err);

#endif
