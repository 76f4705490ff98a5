// Reading a chat's messages.
#ifndef NIB_APPS_SERVE_MESSAGES_H
#define NIB_APPS_SERVE_MESSAGES_H

#include "common/json.h"
#include "nibble/text.h"
#include "serve/refusal.h"
#include "serve/text_buffer.h"

// Starts from zeros. It borrows texts from the JSON.
typedef struct message_list {
    nib_message *items;
    text_buffer *joined; // for each, its content if that comes in parts
    size_t count;
} message_list;

// Free the list after a failure too.
bool messages_read(json_object *given, message_list *list, refusal *why);
void messages_free(message_list *list);

#endif
