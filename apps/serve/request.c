#include "serve/request.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BAD_REQUEST = 400, SERVER_ERROR = 500, COMPLETION_TOKENS = 16 };

bool refuse(refusal *why, unsigned status, const char *param, const char *format, ...) {
    va_list args;
    va_start(args, format);
    *why = (refusal){status};
    snprintf(why->param, sizeof why->param, "%s", param ? param : "");
    vsnprintf(why->message, sizeof why->message, format, args);
    va_end(args);
    return false;
}

// NULL for a null too.
static json_t *get(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static bool is_text(const json_t *value, const char *text) {
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

static bool is_among(const char *word, const char *words) {
    size_t length = strlen(word);
    for (const char *at = words; length && (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || !at[length]) && !strchr(word, ' '))
            return true;
    return false;
}

// Whether a setting that nibble lacks has a value that asks for nothing.
static bool is_neutral(const char *key, const json_t *value) {
    if (is_among(key, "n best_of"))
        return json_number_value(value) == 1;
    if (is_among(key, "tool_choice function_call"))
        return is_text(value, "none") || is_text(value, "auto");
    if (strcmp(key, "response_format") == 0)
        return is_text(get(value, "type"), "text");
    if (strcmp(key, "modalities") == 0)
        return json_array_size(value) == 1 && is_text(json_array_get(value, 0), "text");
    bool is_empty = json_is_false(value) || is_text(value, "") || (json_is_array(value) && !json_array_size(value)) ||
                    (json_is_object(value) && !json_object_size(value));
    return is_empty && is_among(key, "tools functions logit_bias echo suffix tool_calls");
}

static bool check_keys(json_t *object, const char *known, const char *more, refusal *why) {
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        const json_t *value = json_object_iter_value(at);
        if (!json_is_null(value) && !is_among(key, known) && !is_among(key, more) && !is_neutral(key, value)) {
            refuse(why, BAD_REQUEST, key, "nibble does not support '%.60s', or not with that value", key);
            why->code = "unsupported_parameter";
            return false;
        }
    }
    return true;
}

// These three leave *target alone if the key is absent.
static bool read_flag(const json_t *object, const char *key, bool *target, refusal *why) {
    const json_t *value = get(object, key);
    *target = value ? json_is_true(value) : *target;
    return !value || json_is_boolean(value) || refuse(why, BAD_REQUEST, key, "'%s' needs to be true or false", key);
}

static bool read_float(const json_t *object, const char *key, double least, double most, float *target, refusal *why) {
    const json_t *value = get(object, key);
    double number = json_number_value(value);
    if (value && (!json_is_number(value) || number < least || number > most))
        return refuse(why, BAD_REQUEST, key, "'%s' needs to be a number from %g to %g", key, least, most);
    *target = value ? (float)number : *target;
    return true;
}

static bool read_count(const json_t *object, const char *key, int least, int most, uint32_t *target, refusal *why) {
    const json_t *value = get(object, key);
    json_int_t number = json_integer_value(value);
    if (value && (!json_is_integer(value) || number < least || number > most))
        return refuse(why, BAD_REQUEST, key, "'%s' needs to be a whole number from %d to %d", key, least, most);
    *target = !value ? *target : number < 0 ? 0 : (uint32_t)number;
    return true;
}

static bool read_sampling(const json_t *body, nib_generate_params *p, refusal *why) {
    const json_t *seed = get(body, "seed");
    if (seed && !json_is_integer(seed))
        return refuse(why, BAD_REQUEST, "seed", "'seed' needs to be a whole number");
    p->seed = seed ? (uint64_t)json_integer_value(seed) : p->seed;
    p->temperature = p->top_p = 1;
    bool is_read = read_float(body, "temperature", 0, 2, &p->temperature, why) &&
                   read_float(body, "top_p", 0, 1, &p->top_p, why) && read_float(body, "min_p", 0, 1, &p->min_p, why) &&
                   read_count(body, "top_k", -1, INT32_MAX, &p->top_k, why) &&
                   read_float(body, "presence_penalty", -2, 2, &p->presence_penalty, why) &&
                   read_float(body, "frequency_penalty", -2, 2, &p->frequency_penalty, why) &&
                   read_float(body, "repeat_penalty", 0.01, 100, &p->repeat_penalty, why) &&
                   read_count(body, "max_tokens", 1, INT32_MAX, &p->max_tokens, why) &&
                   read_count(body, "max_completion_tokens", 1, INT32_MAX, &p->max_tokens, why);
    if (p->top_p == 0) // keeps only the best token, where the library's 0 would keep all
        p->temperature = 0;
    return is_read;
}

static bool read_logprobs(request *r, refusal *why) {
    nib_generate_params *p = &r->params;
    if (!r->is_chat) {
        p->logprobs = get(r->body, "logprobs") && !json_is_false(get(r->body, "logprobs"));
        return !p->logprobs || read_count(r->body, "logprobs", 0, NIB_MAX_ALTERNATIVES, &p->alternatives, why);
    }
    return read_flag(r->body, "logprobs", &p->logprobs, why) &&
           read_count(r->body, "top_logprobs", 0, NIB_MAX_ALTERNATIVES, &p->alternatives, why) &&
           (p->logprobs || !p->alternatives ||
            refuse(why, BAD_REQUEST, "top_logprobs", "'top_logprobs' needs 'logprobs' to be true"));
}

static bool read_stops(const served_model *model, request *r, refusal *why) {
    const json_t *stop = get(r->body, "stop");
    size_t count = json_is_array(stop) ? json_array_size(stop) : stop != NULL;
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_is_array(stop) ? json_array_get(stop, i) : stop;
        if (count > MAX_STOPS || !json_is_string(item) || json_string_length(item) > MAX_STOP_BYTES)
            return refuse(why, BAD_REQUEST, "stop",
                          "'stop' needs to be a string or a list of up to %d, each of up to %d bytes", MAX_STOPS,
                          MAX_STOP_BYTES);
        if (json_string_length(item))
            r->stops[r->stop_count++] = json_string_value(item);
    }
    bool goes_on = false;
    if (!read_flag(r->body, "ignore_eos", &goes_on, why))
        return false;
    if (model->tokenizer && !goes_on) {
        r->params.stop_tokens = nib_tokenizer_end_tokens(model->tokenizer, &count);
        r->params.stop_count = (uint32_t)count;
    }
    return true;
}

static bool refuse_text(const nib_error *err, const char *param, refusal *why) {
    return refuse(why, err->status == NIB_NO_MEMORY ? SERVER_ERROR : BAD_REQUEST, param, "%s", err->message);
}

// Makes the message's content one string, with a line end between its parts.
static bool join_parts(json_t *message, refusal *why) {
    const json_t *parts = get(message, "content");
    size_t size = 1, length = 0;
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i), *type = get(part, "type");
        if (!is_text(type, "text") || !json_is_string(get(part, "text")))
            return refuse(why, BAD_REQUEST, "messages",
                          "a message has a part of type '%.60s'; nibble takes only parts of type 'text', with a 'text'",
                          json_is_string(type) ? json_string_value(type) : "?");
        size += json_string_length(get(part, "text")) + 1;
    }
    char *text = calloc(size, 1);
    for (size_t i = 0; text && i < json_array_size(parts); i++)
        length += (size_t)snprintf(text + length, size - length, "%s%s", i ? "\n" : "",
                                   json_string_value(get(json_array_get(parts, i), "text")));
    bool is_set = text && json_object_set_new(message, "content", json_string(text)) == 0;
    free(text);
    return is_set || refuse(why, SERVER_ERROR, NULL, "out of host memory");
}

static bool read_message(json_t *given, size_t index, nib_message *message, refusal *why) {
    if (!check_keys(given, "role content", "name refusal annotations", why) ||
        (json_is_array(get(given, "content")) && !join_parts(given, why)))
        return false;
    const json_t *role = get(given, "role");
    *message = (nib_message){sizeof *message, is_text(role, "developer") ? "system" : json_string_value(role),
                             json_string_value(get(given, "content"))};
    return (message->role && message->content) ||
           refuse(why, BAD_REQUEST, "messages",
                  "message %zu needs a 'role', and a 'content' that is a string or a list of text parts", index);
}

static bool read_messages(const served_model *model, request *r, refusal *why) {
    const json_t *list = get(r->body, "messages");
    size_t count = json_array_size(list);
    if (count == 0)
        return refuse(why, BAD_REQUEST, "messages", "'messages' needs to be a list of one or more");
    if (!model->tokenizer)
        return refuse(why, BAD_REQUEST, "messages", "the model has no tokenizer: send token ids to /v1/completions");
    nib_message *messages = calloc(count, sizeof *messages);
    nib_error err;
    bool is_read = messages || refuse(why, SERVER_ERROR, NULL, "out of host memory");
    for (size_t i = 0; messages && i < count && is_read; i++)
        is_read = read_message(json_array_get(list, i), i, &messages[i], why);
    if (is_read && nib_encode_chat(model->tokenizer, messages, count, 0, &r->prompt, &r->prompt_count, &err))
        is_read = refuse_text(&err, "messages", why);
    free(messages);
    return is_read;
}

static bool read_ids(const served_model *model, const json_t *list, request *r, refusal *why) {
    r->prompt = calloc(json_array_size(list) + 1, sizeof *r->prompt);
    r->has_own_prompt = true;
    if (!r->prompt)
        return refuse(why, SERVER_ERROR, NULL, "out of host memory");
    for (; r->prompt_count < json_array_size(list); r->prompt_count++) {
        const json_t *id = json_array_get(list, r->prompt_count);
        if (!json_is_integer(id) || json_integer_value(id) < 0 || json_integer_value(id) >= model->vocabulary)
            return refuse(why, BAD_REQUEST, "prompt",
                          "item %zu of 'prompt' is no token id from 0 to %u; nibble takes one prompt a request",
                          r->prompt_count, model->vocabulary - 1);
        r->prompt[r->prompt_count] = (nib_token)json_integer_value(id);
    }
    return true;
}

static bool read_prompt(const served_model *model, request *r, refusal *why) {
    const json_t *prompt = get(r->body, "prompt");
    nib_error err;
    if (json_array_size(prompt) == 1 && !json_is_integer(json_array_get(prompt, 0)))
        prompt = json_array_get(prompt, 0);
    if (json_is_array(prompt))
        return read_ids(model, prompt, r, why);
    if (!json_is_string(prompt))
        return refuse(why, BAD_REQUEST, "prompt", "'prompt' needs to be a string or a list of token ids");
    if (!model->tokenizer)
        return refuse(why, BAD_REQUEST, "prompt", "the model has no tokenizer: 'prompt' needs to be token ids");
    nib_token *tokens;
    if (nib_encode(model->tokenizer, json_string_value(prompt), json_string_length(prompt), NIB_ENCODE_ADD_SPECIAL,
                   &tokens, &r->prompt_count, &err))
        return refuse_text(&err, "prompt", why);
    r->prompt = tokens;
    return true;
}

static bool check_prompt(const served_model *model, const request *r, refusal *why) {
    const char *param = r->is_chat ? "messages" : "prompt";
    if (r->prompt_count == 0)
        return refuse(why, BAD_REQUEST, param, "the prompt is empty, and this model has no token to begin with");
    if (r->prompt_count < model->context)
        return true;
    refuse(why, BAD_REQUEST, param, "the prompt's %zu tokens leave no room for a reply in a context of %u",
           r->prompt_count, model->context);
    why->code = "context_length_exceeded";
    return false;
}

// Before the parser, which recurses, and takes up to a hundred times a value's text to hold it.
static bool check_extent(const char *text, size_t length, size_t most_values, refusal *why) {
    bool in_string = false;
    for (size_t i = 0, depth = 0, values = 0; i < length; i++) {
        if (in_string && text[i] == '\\')
            i++;
        else if (text[i] == '"')
            in_string = !in_string;
        else if (in_string)
            continue;
        else if ((text[i] == '[' || text[i] == '{') && ++depth > MAX_JSON_DEPTH)
            return refuse(why, BAD_REQUEST, NULL, "the body is nested more than %d deep", MAX_JSON_DEPTH);
        else if ((text[i] == ']' || text[i] == '}') && depth)
            depth--;
        else if ((text[i] == '[' || text[i] == '{' || text[i] == ',') && ++values > most_values)
            return refuse(why, BAD_REQUEST, NULL, "the body has more than %zu values", most_values);
    }
    return true;
}

static bool parse(const served_model *model, const char *text, size_t length, json_t **body, refusal *why) {
    json_error_t error;
    size_t mark = length >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    if (!check_extent(text, length, 2 * (size_t)model->context + SPARE_JSON_VALUES, why))
        return false;
    *body = json_loadb(text + mark, length - mark, 0, &error);
    if (!*body && json_error_code(&error) == json_error_null_character)
        return refuse(why, BAD_REQUEST, NULL, "the body holds a NUL character, before byte %d", error.position);
    if (!*body)
        return refuse(why, BAD_REQUEST, NULL, "the body is not JSON: %s, at byte %d", error.text, error.position);
    return json_is_object(*body) || refuse(why, BAD_REQUEST, NULL, "the body needs to be a JSON object");
}

bool request_read(const served_model *model, bool is_chat, const char *text, size_t length, uint64_t seed, request *r,
                  refusal *why) {
    // From `model` on, these change no answer.
    static const char common[] = "temperature top_p top_k min_p presence_penalty frequency_penalty repeat_penalty seed "
                                 "max_tokens max_completion_tokens stop ignore_eos logprobs stream stream_options "
                                 "model user metadata store service_tier safety_identifier prompt_cache_key "
                                 "prompt_cache_retention parallel_tool_calls prediction";
    *r = (request){.is_chat = is_chat,
                   .params = {sizeof r->params, .seed = seed, .max_tokens = is_chat ? UINT32_MAX : COMPLETION_TOKENS}};
    return parse(model, text, length, &r->body, why) &&
           check_keys(r->body, common, is_chat ? "messages top_logprobs" : "prompt", why) &&
           read_flag(r->body, "stream", &r->streams, why) &&
           read_flag(get(r->body, "stream_options"), "include_usage", &r->streams_usage, why) &&
           read_sampling(r->body, &r->params, why) && read_logprobs(r, why) && read_stops(model, r, why) &&
           (is_chat ? read_messages : read_prompt)(model, r, why) && check_prompt(model, r, why);
}

void request_free(request *r) {
    json_decref(r->body);
    (r->has_own_prompt ? free : nib_free)(r->prompt);
}
