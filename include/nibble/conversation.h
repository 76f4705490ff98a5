// A conversation: its messages, and a sequence that is kept in step with them, so that a turn runs only what is new.
// It belongs to the thread that has the sequence's context.
#ifndef NIBBLE_CONVERSATION_H
#define NIBBLE_CONVERSATION_H

#include "chat.h"
#include "nibble.h"

typedef struct nib_conversation nib_conversation;

// It borrows both. The sequence's tokens may be anything, and are replaced as far as they differ from a prompt's.
NIB_API nib_status nib_conversation_create(nib_sequence *sequence, const nib_tokenizer *tokenizer,
                                           nib_conversation **conversation, nib_error *err);
NIB_API void nib_conversation_destroy(nib_conversation *conversation);

// The first adds a copy of a message, and the second keeps only the first `count`. Both stop any reply.
NIB_API nib_status nib_conversation_add(nib_conversation *conversation, const nib_message *message, nib_error *err);
NIB_API void nib_conversation_truncate(nib_conversation *conversation, size_t count);

// The pointer is NULL past the last message, and lasts until the conversation changes. Its texts last while it is kept.
NIB_API size_t nib_conversation_length(const nib_conversation *conversation);
NIB_API const nib_message *nib_conversation_message(const nib_conversation *conversation, size_t index);

// Starts a reply. Either struct may be NULL. The model's end tokens are added to the stop tokens, and the constraint is
// the one that the options make. NIB_CONTEXT_FULL if the prompt leaves no room for a reply.
NIB_API nib_status nib_conversation_reply(nib_conversation *conversation, const nib_chat_options *options,
                                          const nib_generate_params *params, nib_error *err);

// As nib_sequence_take and nib_sequence_next. TOKEN comes with a piece, which lasts until the next call. The reply ends
// with STOP, LIMIT or FULL, which come with none, and is then the conversation's last message, if it has a token.
NIB_API nib_status nib_conversation_take(nib_conversation *conversation, nib_outcome *outcome, const nib_piece **piece,
                                         nib_error *err);
NIB_API nib_status nib_conversation_next(nib_conversation *conversation, nib_outcome *outcome, const nib_piece **piece,
                                         nib_error *err);

// Generates no more. Taking then gives what was held back, and ends with IDLE.
NIB_API void nib_conversation_stop(nib_conversation *conversation);

// Counts of tokens, for the reply that was started last. Later releases may add members at the end.
typedef struct nib_turn {
    size_t prompt_tokens, kept_tokens; // the second were in the sequence already
    size_t reply_tokens;
} nib_turn;

NIB_API const nib_turn *nib_conversation_turn(const nib_conversation *conversation);

#endif
