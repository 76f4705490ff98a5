// Reading a call's arguments, in any notation, as JSON.
#ifndef NIB_CHAT_ARGUMENTS_H
#define NIB_CHAT_ARGUMENTS_H

#include "chat/prompt.h"
#include "chat/transcript.h"

// A text that grows, and remembers running out of memory. Starts from zeros; free `text.bytes`.
typedef struct nib_json_writer {
    nib_char_buffer text;
    bool lacks_memory;
} nib_json_writer;

// Takes an object and appends it, or returns false with the reader anywhere.
bool nib_take_arguments(nib_transcript_reader *r, const nib_notation *notation, const nib_tool *tool,
                        nib_json_writer *out);

#endif
