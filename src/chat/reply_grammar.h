// The grammar of a whole reply: its reasoning, and then its text, its calls or its constrained answer.
#ifndef NIB_CHAT_REPLY_GRAMMAR_H
#define NIB_CHAT_REPLY_GRAMMAR_H

#include "chat/prompt.h"

// Sets prompt->constraint, unless the reply is free, and each tool's parameters.
nib_status nib_constrain_reply(nib_prompt *prompt, nib_error *err);

#endif
