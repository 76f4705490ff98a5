// Reading what a chat's prompt is made of: its messages, its tools, its template's variables and its constraint.
#ifndef NIB_APPS_SERVE_CHAT_H
#define NIB_APPS_SERVE_CHAT_H

#include "nibble/chat.h"
#include "serve/prompt.h"

// It borrows from the body.
typedef struct asked_constraint {
    nib_constraint_kind kind;
    const char *source, *param;
} asked_constraint;

bool constraint_read(json_object *body, asked_constraint *asked, refusal *why);

// `options` has those that the body does not set.
bool chat_read(const served_model *model, json_object *body, nib_chat_options options, nib_prompt **prompt,
               refusal *why);

#endif
