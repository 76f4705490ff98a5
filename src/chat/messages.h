// Reading a caller's messages.
#ifndef NIB_CHAT_MESSAGES_H
#define NIB_CHAT_MESSAGES_H

#include "base/arena.h"
#include "nibble/text.h"

enum { NIB_MOST_MESSAGES = 1 << 20 };

// Checks a message, and gives it this release's struct. Its calls go into the arena, and its texts stay borrowed.
// *total_length grows by their bytes.
nib_status nib_message_read(const nib_message *theirs, nib_message *ours, nib_arena *arena, size_t *total_length,
                            nib_error *err);

// The same for an array, whose stride is the first one's struct_size.
nib_status nib_messages_read(const nib_message *theirs, size_t count, nib_message **ours, nib_arena *arena,
                             nib_error *err);

// Gives a message that has been read its own texts and calls, in one allocation, which is returned. NULL if out of
// memory.
void *nib_message_keep(nib_message *message);

#endif
