#include "serve/prompt.h"

#include <stdlib.h>
#include <string.h>

// A client that trims its prompt wants to know by how much, so tokens are counted up to this many times the context.
// There tokenizing stops, which bounds its time and memory.
enum { COUNTED_CONTEXTS = 2 };

size_t prompt_most_counted(const served_model *model) {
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

bool prompt_check_length(const served_model *model, const token_list *prompt, const char *param, refusal *why) {
    if (prompt->count == 0)
        return refuse(why, BAD_REQUEST, param, "the prompt is empty, and has no token to begin with");
    return prompt->count < model->context || refuse_length(model, "", prompt->count, param, why);
}

bool prompt_refuse(const served_model *model, const nib_error *err, const char *param, refusal *why) {
    if (err->status == NIB_CONTEXT_FULL)
        return refuse_length(model, "more than ", prompt_most_counted(model), param, why);
    return refuse(why, err->status == NIB_NO_MEMORY ? SERVER_ERROR : BAD_REQUEST, param, "%s", err->message);
}

// Moves tokens that the library allocated into the list.
static bool take_encoded(token_list *list, nib_token *ids, size_t count, refusal *why) {
    bool is_taken = token_list_append(list, ids, count, why);
    nib_free(ids);
    return is_taken;
}

// A model that has no beginning token saw each document after the token that ended the one before. In a chat model
// that is <|endoftext|>, where the first end token only ends a turn.
static bool start_document(const served_model *model, token_list *prompt, refusal *why) {
    static const char separator[] = "<|endoftext|>";
    nib_token *ids;
    size_t count;
    nib_error err;
    if (nib_encode(model->tokenizer, separator, strlen(separator), NIB_ENCODE_PARSE_SPECIAL, &ids, &count, &err))
        return prompt_refuse(model, &err, "prompt", why);
    if (count == 1)
        return take_encoded(prompt, ids, count, why);
    nib_free(ids);
    const nib_token *ends = nib_tokenizer_end_tokens(model->tokenizer, &count);
    return count == 0 || token_list_append(prompt, ends, 1, why);
}

bool prompt_encode(const served_model *model, json_object *text, bool adds_special, token_list *prompt, refusal *why) {
    if (text && !json_get_text(text))
        return refuse(why, BAD_REQUEST, "prompt", "'prompt' needs to be a string or a list of token ids");
    if (!model->tokenizer)
        return refuse(why, BAD_REQUEST, "prompt", "the model has no tokenizer: 'prompt' needs to be token ids");
    nib_token *ids;
    size_t count;
    nib_error err;
    if (nib_encode_at_most(model->tokenizer, json_get_text(text), json_get_length(text),
                           (adds_special ? NIB_ENCODE_ADD_SPECIAL : 0) |
                               (model->parses_special ? NIB_ENCODE_PARSE_SPECIAL : 0),
                           prompt_most_counted(model), &ids, &count, &err))
        return prompt_refuse(model, &err, "prompt", why);
    return take_encoded(prompt, ids, count, why);
}

bool prompt_from_value(const served_model *model, json_object *value, bool adds_special, token_list *prompt,
                       refusal *why) {
    bool is_read = json_object_is_type(value, json_type_array)
                       ? token_list_read(model, value, "prompt", prompt, why)
                       : prompt_encode(model, value, adds_special, prompt, why) &&
                             (prompt->count || start_document(model, prompt, why));
    return is_read && prompt_check_length(model, prompt, "prompt", why);
}
