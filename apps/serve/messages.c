#include "serve/messages.h"

#include <stdlib.h>

#include "serve/members.h"

static bool append_part(json_object *part, bool is_first, text_buffer *content, refusal *why) {
    json_object *type = json_get(part, "type");
    bool is_text = json_is_text(type, "text") || json_is_text(type, "input_text") || json_is_text(type, "output_text");
    json_object *text = is_text                         ? json_get(part, "text")
                        : json_is_text(type, "refusal") ? json_get(part, "refusal")
                                                        : NULL;
    if (!json_get_text(text))
        return refuse(why, BAD_REQUEST, "messages",
                      "a message has a part of type '%.60s'; nibble takes only parts of type 'text', with a 'text'",
                      json_get_text(type) ? json_get_text(type) : "?");
    return (text_add(content, is_first ? "" : "\n") &&
            text_append(content, json_get_text(text), json_get_length(text))) ||
           refuse_for_memory(why);
}

static bool read_calls(json_object *given, size_t index, nib_message *message, refusal *why) {
    size_t count = json_count_items(given);
    nib_tool_call *calls = count ? calloc(count, sizeof *calls) : NULL;
    message->calls = calls;
    if (count && !calls)
        return refuse_for_memory(why);
    for (; message->call_count < count; message->call_count++) {
        json_object *call = json_get_item(given, message->call_count), *function = json_get(call, "function");
        json_object *arguments = json_get(function, "arguments");
        calls[message->call_count] = (nib_tool_call){
            .struct_size = sizeof *calls,
            .id = json_get_text(json_get(call, "id")),
            .name = json_get_text(json_get(function, "name")),
            .arguments = json_get_text(arguments) ? json_get_text(arguments) : json_print(arguments, false)};
        if (!calls[message->call_count].name)
            break;
    }
    return (message->call_count == count && (!given || json_object_is_type(given, json_type_array))) ||
           refuse(why, BAD_REQUEST, "tool_calls",
                  "the 'tool_calls' of message %zu need to be a list of functions with names", index);
}

// The message borrows its texts from `given`, or from `joined` if its content comes in parts.
static bool read_message(json_object *given, size_t index, nib_message *message, text_buffer *joined, refusal *why) {
    if (!members_check(given, IN_MESSAGE, why))
        return false;
    json_object *role = json_get(given, "role"), *content = json_get(given, "content");
    bool may_be_silent = !content && (json_is_text(role, "assistant") || json_is_text(role, "tool"));
    if (may_be_silent) // what it said, if anything, was a refusal
        content = json_get(given, "refusal");
    const char *reasoning =
        json_get_text(json_get(given, json_get(given, "reasoning_content") ? "reasoning_content" : "reasoning"));
    *message = (nib_message){.struct_size = sizeof *message,
                             .role = json_is_text(role, "developer") ? "system" : json_get_text(role),
                             .content = may_be_silent && !content ? "" : json_get_text(content),
                             .content_length = json_get_length(content),
                             .reasoning = reasoning,
                             .call_id = json_get_text(json_get(given, "tool_call_id")),
                             .name = json_is_text(role, "tool") ? json_get_text(json_get(given, "name")) : NULL};
    if (json_object_is_type(content, json_type_array)) {
        for (size_t i = 0; i < json_count_items(content); i++)
            if (!append_part(json_get_item(content, i), i == 0, joined, why))
                return false;
        message->content = joined->length ? joined->bytes : "";
        message->content_length = joined->length;
    }
    if (!json_get_text(role) || !json_is_text(role, json_get_text(role)) || !message->content)
        return refuse(why, BAD_REQUEST, "messages",
                      "message %zu needs a 'role', and a 'content' that is a string or a list of text parts", index);
    return read_calls(json_get(given, "tool_calls"), index, message, why);
}

bool messages_read(json_object *given, message_list *list, refusal *why) {
    size_t count = json_count_items(given);
    if (count == 0)
        return refuse(why, BAD_REQUEST, "messages", "'messages' needs to be a list of one or more");
    list->items = calloc(count, sizeof *list->items);
    list->joined = calloc(count, sizeof *list->joined);
    if (!list->items || !list->joined)
        return refuse_for_memory(why);
    list->count = count;
    for (size_t i = 0; i < count; i++)
        if (!read_message(json_get_item(given, i), i, &list->items[i], &list->joined[i], why))
            return false;
    return true;
}

void messages_free(message_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        free((void *)list->items[i].calls);
        text_free(&list->joined[i]);
    }
    free(list->items);
    free(list->joined);
}
