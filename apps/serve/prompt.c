#include "serve/prompt.h"

#include <stdlib.h>
#include <string.h>

#include "serve/members.h"
#include "serve/text_buffer.h"

// A client that trims its prompt wants to know by how much, so tokens are counted up to this many times the context.
// There tokenizing stops, which bounds its time and memory.
enum { COUNTED_CONTEXTS = 2 };

static size_t most_counted(const served_model *model) {
    return COUNTED_CONTEXTS * (size_t)model->context;
}

bool token_list_append(token_list *list, const nib_token *ids, size_t count, refusal *why) {
    if (count == 0)
        return true;
    nib_token *grown = realloc(list->ids, (list->count + count) * sizeof *grown);
    if (!grown)
        return refuse_for_memory(why);
    memcpy(grown + list->count, ids, count * sizeof *ids);
    *list = (token_list){.ids = grown, .count = list->count + count};
    return true;
}

bool token_list_read(const served_model *model, json_object *array, const char *param, token_list *list, refusal *why) {
    size_t count = json_count_items(array);
    nib_token *grown = realloc(list->ids, (list->count + count + 1) * sizeof *grown);
    if (!grown)
        return refuse_for_memory(why);
    list->ids = grown;
    for (size_t i = 0; i < count; i++) {
        json_object *item = json_get_item(array, i);
        int64_t id = json_object_is_type(item, json_type_int) ? json_object_get_int64(item) : -1;
        if (id < 0 || id >= model->vocabulary)
            return refuse(why, BAD_REQUEST, param, "item %zu of '%s' is no token id from 0 to %u", i, param,
                          model->vocabulary - 1);
        list->ids[list->count++] = (nib_token)id;
    }
    return true;
}

static bool refuse_length(const served_model *model, const char *about, size_t count, const char *param, refusal *why) {
    refuse(why, BAD_REQUEST, param, "the prompt's %s%zu tokens leave no room for a reply in a context of %u", about,
           count, model->context);
    why->code = "context_length_exceeded";
    return false;
}

static bool check_length(const served_model *model, const token_list *prompt, const char *param, refusal *why) {
    if (prompt->count == 0)
        return refuse(why, BAD_REQUEST, param, "the prompt is empty, and has no token to begin with");
    return prompt->count < model->context || refuse_length(model, "", prompt->count, param, why);
}

static bool refuse_encoding(const served_model *model, const nib_error *err, const char *param, refusal *why) {
    if (err->status == NIB_CONTEXT_FULL)
        return refuse_length(model, "more than ", most_counted(model), param, why);
    return refuse(why, err->status == NIB_NO_MEMORY ? SERVER_ERROR : BAD_REQUEST, param, "%s", err->message);
}

// Moves tokens that the library allocated into the list.
static bool take_encoded(token_list *list, nib_token *ids, size_t count, refusal *why) {
    bool is_taken = token_list_append(list, ids, count, why);
    nib_free(ids);
    return is_taken;
}

// A part keeps its text under the name of its type.
static bool append_part(json_object *part, bool is_first, text_buffer *content, refusal *why) {
    json_object *type = json_object_object_get(part, "type");
    bool is_known = json_is_text(type, "text") || json_is_text(type, "refusal");
    json_object *text = is_known ? json_object_object_get(part, json_get_text(type)) : NULL;
    if (!json_get_text(text))
        return refuse(why, BAD_REQUEST, "messages",
                      "a message has a part of type '%.60s'; nibble takes only parts of type 'text', with a 'text'",
                      json_get_text(type) ? json_get_text(type) : "?");
    return (text_add(content, is_first ? "" : "\n") &&
            text_append(content, json_get_text(text), json_get_length(text))) ||
           refuse_for_memory(why);
}

// The message borrows its texts from `given`, or from `joined` if its content comes in parts.
static bool read_message(json_object *given, size_t index, nib_message *message, text_buffer *joined, refusal *why) {
    if (!members_check(given, IN_MESSAGE, why))
        return false;
    json_object *role = json_object_object_get(given, "role"), *content = json_object_object_get(given, "content");
    bool may_be_silent = !content && json_is_text(role, "assistant");
    if (may_be_silent) // what it said, if anything, was a refusal
        content = json_object_object_get(given, "refusal");
    *message = (nib_message){.struct_size = sizeof *message,
                             .role = json_is_text(role, "developer") ? "system" : json_get_text(role),
                             .content = may_be_silent && !content ? "" : json_get_text(content),
                             .content_length = json_get_length(content)};
    if (json_object_is_type(content, json_type_array)) {
        for (size_t i = 0; i < json_count_items(content); i++)
            if (!append_part(json_get_item(content, i), i == 0, joined, why))
                return false;
        message->content = joined->length ? joined->bytes : "";
        message->content_length = joined->length;
    }
    return (json_get_text(role) && json_is_text(role, json_get_text(role)) && message->content) ||
           refuse(why, BAD_REQUEST, "messages",
                  "message %zu needs a 'role', and a 'content' that is a string or a list of text parts", index);
}

static bool encode_chat(const served_model *model, const nib_message *messages, size_t message_count, bool opens_reply,
                        token_list *prompt, refusal *why) {
    nib_token *ids;
    size_t count;
    nib_error err;
    if (nib_encode_chat_at_most(model->tokenizer, messages, message_count, opens_reply ? 0 : NIB_CHAT_NO_REPLY,
                                most_counted(model), &ids, &count, &err))
        return refuse_encoding(model, &err, "messages", why);
    return take_encoded(prompt, ids, count, why) && check_length(model, prompt, "messages", why);
}

bool prompt_from_messages(const served_model *model, json_object *messages, bool opens_reply, token_list *prompt,
                          refusal *why) {
    size_t count = json_count_items(messages);
    if (count == 0)
        return refuse(why, BAD_REQUEST, "messages", "'messages' needs to be a list of one or more");
    if (!model->tokenizer)
        return refuse(why, BAD_REQUEST, "messages", "the model has no tokenizer: send token ids to /v1/completions");
    nib_message *read = calloc(count, sizeof *read);
    text_buffer *joined = calloc(count, sizeof *joined);
    bool is_read = read && joined;
    if (!is_read)
        refuse_for_memory(why);
    for (size_t i = 0; is_read && i < count; i++)
        is_read = read_message(json_get_item(messages, i), i, &read[i], &joined[i], why);
    is_read = is_read && encode_chat(model, read, count, opens_reply, prompt, why);
    for (size_t i = 0; joined && i < count; i++)
        text_free(&joined[i]);
    free(joined);
    free(read);
    return is_read;
}

// A model that has no beginning token saw each document after the token that ended the one before. In a chat model
// that is <|endoftext|>, where the first end token only ends a turn.
static bool start_document(const served_model *model, token_list *prompt, refusal *why) {
    static const char separator[] = "<|endoftext|>";
    nib_token *ids;
    size_t count;
    nib_error err;
    if (nib_encode(model->tokenizer, separator, strlen(separator), NIB_ENCODE_PARSE_SPECIAL, &ids, &count, &err))
        return refuse_encoding(model, &err, "prompt", why);
    if (count == 1)
        return take_encoded(prompt, ids, count, why);
    nib_free(ids);
    const nib_token *ends = nib_tokenizer_end_tokens(model->tokenizer, &count);
    return count == 0 || token_list_append(prompt, ends, 1, why);
}

static bool encode_text(const served_model *model, json_object *text, bool adds_special, token_list *prompt,
                        refusal *why) {
    if (text && !json_get_text(text))
        return refuse(why, BAD_REQUEST, "prompt", "'prompt' needs to be a string or a list of token ids");
    if (!model->tokenizer)
        return refuse(why, BAD_REQUEST, "prompt", "the model has no tokenizer: 'prompt' needs to be token ids");
    nib_token *ids;
    size_t count;
    nib_error err;
    if (nib_encode_at_most(model->tokenizer, json_get_text(text), json_get_length(text),
                           adds_special ? NIB_ENCODE_ADD_SPECIAL : 0, most_counted(model), &ids, &count, &err))
        return refuse_encoding(model, &err, "prompt", why);
    return take_encoded(prompt, ids, count, why) && (count > 0 || start_document(model, prompt, why));
}

bool prompt_from_value(const served_model *model, json_object *value, bool adds_special, token_list *prompt,
                       refusal *why) {
    // A list of strings, or of lists, is a batch of prompts.
    json_object *first = json_get_item(value, 0);
    if (json_get_text(first) || json_object_is_type(first, json_type_array)) {
        if (json_count_items(value) > 1)
            return refuse(why, BAD_REQUEST, "prompt", "'prompt' lists %zu prompts; nibble takes one prompt a request",
                          json_count_items(value));
        value = first;
    }
    bool is_read = json_object_is_type(value, json_type_array) ? token_list_read(model, value, "prompt", prompt, why)
                                                               : encode_text(model, value, adds_special, prompt, why);
    return is_read && check_length(model, prompt, "prompt", why);
}
