// A conversation's messages as a saved state holds them. docs/state.md specifies the bytes.
#ifndef NIB_CHAT_SAVED_MESSAGES_H
#define NIB_CHAT_SAVED_MESSAGES_H

#include "base/arena.h"
#include "nibble/text.h"
#include "text/chars.h"

// False if out of memory.
bool nib_messages_save(const nib_message *messages, size_t count, nib_char_buffer *out);

// The messages have been checked. They lie in the arena, and their texts in `saved`.
nib_status nib_messages_restore(nib_chars saved, nib_arena *arena, nib_message **messages, size_t *count,
                                nib_error *err);

#endif
