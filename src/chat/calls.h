// Reading one call of a reply.
#ifndef NIB_CHAT_CALLS_H
#define NIB_CHAT_CALLS_H

#include "chat/arguments.h"

typedef struct nib_parsed_call {
    const nib_tool *tool;
    nib_chars id; // empty unless the model wrote one
    nib_json_writer arguments;
} nib_parsed_call;

// Takes a call of one of the prompt's tools, in any of its format's spellings, or takes nothing.
bool nib_take_call(nib_transcript_reader *r, const nib_prompt *prompt, nib_parsed_call *call);

#endif
