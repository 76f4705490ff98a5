// Reading the tools that a chat offers.
#ifndef NIB_CHAT_TOOLS_H
#define NIB_CHAT_TOOLS_H

#include "chat/json_text.h"
#include "chat/prompt.h"

// From the prompt's options. It leaves prompt->parsed_tools NULL if the model is told of none, and makes the choice
// NIB_TOOLS_REQUIRED where a tool is named.
nib_status nib_read_tools(nib_prompt *prompt, nib_json_budget *budget, nib_error *err);

#endif
