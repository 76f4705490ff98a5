#include "serve/logprobs.h"

#include <math.h>
#include <stdio.h>

#include "serve/body.h"

// JSON has no infinity, and this is OpenAI's stand-in.
enum { LEAST_LOGPROB = -9999 };

static json_object *list_bytes(const char *bytes, size_t length) {
    json_object *list = json_object_new_array();
    for (size_t i = 0; i < length; i++) {
        if (!json_append(list, json_integer((unsigned char)bytes[i]))) {
            json_object_put(list);
            return NULL;
        }
    }
    return list;
}

// As a chat has it.
static json_object *describe(reply_text *text, nib_logprob entry) {
    char room[ID_SPELLING_SIZE];
    size_t length;
    const char *bytes = reply_text_spell(text, entry.token, room, &length);
    return JSON_OBJECT({"token", body_string(bytes, length, "bytes:")},
                       {"logprob", json_real(fmax(entry.value, LEAST_LOGPROB))}, {"bytes", list_bytes(bytes, length)});
}

static bool add_item(text_buffer *list, const char *text) {
    return text_add(list, list->length ? "," : "[") && text_add(list, text);
}

static const char *print_member(json_object *description, const char *key) {
    return json_print(json_object_object_get(description, key), false);
}

static bool add_for_chat(logprob_lists *lists, json_object *const *descriptions, size_t count) {
    json_object *alternatives = json_object_new_array();
    bool is_whole = JSON_ADD(descriptions[0], {"top_logprobs", alternatives});
    for (size_t i = 1; is_whole && i < count; i++)
        is_whole = json_append(alternatives, json_object_get(descriptions[i]));
    return is_whole && add_item(&lists->content, json_print(descriptions[0], false));
}

static bool is_spelled_earlier(json_object *const *descriptions, size_t index) {
    for (size_t i = 0; i < index; i++)
        if (json_object_equal(json_object_object_get(descriptions[i], "token"),
                              json_object_object_get(descriptions[index], "token")))
            return true;
    return false;
}

// The alternatives are a map from spellings, which also has the token itself. It is written member by member, since a
// spelling may hold NUL and json-c's keys may not.
static bool add_for_completion(logprob_lists *lists, json_object *const *descriptions, size_t count, size_t offset) {
    char digits[sizeof "18446744073709551615"];
    snprintf(digits, sizeof digits, "%zu", offset);
    text_buffer *maps = &lists->top_logprobs;
    bool is_whole = add_item(&lists->text_offset, digits) &&
                    add_item(&lists->tokens, print_member(descriptions[0], "token")) &&
                    add_item(&lists->token_logprobs, print_member(descriptions[0], "logprob")) && add_item(maps, "{");
    for (size_t i = 0; is_whole && i < count; i++)
        is_whole = is_spelled_earlier(descriptions, i) ||
                   (text_add(maps, i ? "," : "") && text_add(maps, print_member(descriptions[i], "token")) &&
                    text_add(maps, ":") && text_add(maps, print_member(descriptions[i], "logprob")));
    return is_whole && text_add(maps, "}");
}

bool logprobs_add(logprob_lists *lists, reply_text *text, const nib_logprob *entries, size_t count) {
    json_object *descriptions[1 + NIB_MAX_ALTERNATIVES] = {0};
    bool is_whole = true;
    for (size_t i = 0; i < count; i++) {
        descriptions[i] = describe(text, entries[i]);
        is_whole = is_whole && descriptions[i];
    }
    is_whole = is_whole && (lists->is_chat ? add_for_chat(lists, descriptions, count)
                                           : add_for_completion(lists, descriptions, count, text->characters));
    for (size_t i = 0; i < count; i++)
        json_object_put(descriptions[i]);
    return is_whole;
}

bool logprobs_add_first(logprob_lists *lists, reply_text *text, nib_token token) {
    json_object *description = describe(text, (nib_logprob){.token = token});
    bool is_whole = add_item(&lists->text_offset, "0") &&
                    add_item(&lists->tokens, print_member(description, "token")) &&
                    add_item(&lists->token_logprobs, "null") && add_item(&lists->top_logprobs, "null");
    json_object_put(description);
    return is_whole;
}

static json_object *take_list(text_buffer *list) {
    json_object *array = text_add(list, list->length ? "]" : "[]") ? json_verbatim(list->bytes) : NULL;
    text_free(list);
    return array;
}

json_object *logprobs_take(logprob_lists *lists) {
    if (lists->is_chat)
        return JSON_OBJECT({"content", take_list(&lists->content)}, {"refusal", json_null()});
    return JSON_OBJECT({"tokens", take_list(&lists->tokens)}, {"token_logprobs", take_list(&lists->token_logprobs)},
                       {"top_logprobs", take_list(&lists->top_logprobs)},
                       {"text_offset", take_list(&lists->text_offset)});
}

void logprobs_free(logprob_lists *lists) {
    text_free(&lists->content);
    text_free(&lists->tokens);
    text_free(&lists->token_logprobs);
    text_free(&lists->top_logprobs);
    text_free(&lists->text_offset);
}
