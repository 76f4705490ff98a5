#include "serve/request.h"

#include <stdlib.h>

#include "serve/body.h"
#include "serve/members.h"

enum {
    COMPLETION_TOKENS = 16,    // OpenAI's default for max_tokens, where the request is no chat
    SPARE_JSON_VALUES = 16384, // for what a body has beside its prompt, such as tools' schemas
    WHOLE_CONTEXT = -1,        // llama.cpp's word for no limit, in a count of tokens
};

// NULL for a null too.
static json_object *get(json_object *object, const char *key) {
    return json_object_object_get(object, key);
}

// These three leave *target alone if the key is absent.
static bool read_flag(json_object *object, const char *key, bool *target, refusal *why) {
    json_object *value = get(object, key);
    if (!value)
        return true;
    if (!json_object_is_type(value, json_type_boolean))
        return refuse(why, BAD_REQUEST, key, "'%s' needs to be true or false", key);
    *target = json_object_get_boolean(value);
    return true;
}

static bool read_float(json_object *object, const char *key, double least, double most, float *target, refusal *why) {
    json_object *value = get(object, key);
    if (!value)
        return true;
    bool is_number = json_object_is_type(value, json_type_double) || json_object_is_type(value, json_type_int);
    double number = json_object_get_double(value);
    if (!(is_number && number >= least && number <= most)) // which a NaN fails too
        return refuse(why, BAD_REQUEST, key, "'%s' needs to be a number from %g to %g", key, least, most);
    *target = (float)number;
    return true;
}

static bool read_integer(json_object *object, const char *key, int least, int most, int *target, refusal *why) {
    json_object *value = get(object, key);
    if (!value)
        return true;
    int64_t number = json_object_get_int64(value);
    if (!json_object_is_type(value, json_type_int) || number < least || number > most)
        return refuse(why, BAD_REQUEST, key, "'%s' needs to be a whole number from %d to %d", key, least, most);
    *target = (int)number;
    return true;
}

// A negative seed wraps around, so -1 and 2^64 - 1 are the same one.
static bool read_seed(json_object *body, nib_generate_params *p, refusal *why) {
    json_object *seed = get(body, "seed");
    if (!seed)
        return true;
    if (!json_object_is_type(seed, json_type_int))
        return refuse(why, BAD_REQUEST, "seed", "'seed' needs to be a whole number");
    int64_t as_signed = json_object_get_int64(seed);
    p->seed = as_signed < 0 ? (uint64_t)as_signed : json_object_get_uint64(seed);
    return true;
}

static bool read_sampling(json_object *body, nib_generate_params *p, refusal *why) {
    int top_k = 0;
    p->temperature = p->top_p = 1;
    bool is_read = read_seed(body, p, why) && read_float(body, "temperature", 0, 2, &p->temperature, why) &&
                   read_float(body, "top_p", 0, 1, &p->top_p, why) && read_float(body, "min_p", 0, 1, &p->min_p, why) &&
                   read_integer(body, "top_k", -1, INT32_MAX, &top_k, why);
    p->top_k = top_k < 0 ? 0 : (uint32_t)top_k;
    if (p->top_p == 0) // keeps only the best token, where the library's 0 would keep all
        p->temperature = 0;
    return is_read;
}

// The penalty for repeats has two names. llama.cpp's repeat_penalty covers the library's default of recent tokens, and
// the repetition_penalty of transformers and vLLM covers them all.
static bool read_penalties(const served_model *model, json_object *body, nib_generate_params *p, refusal *why) {
    int window = get(body, "repetition_penalty") && !get(body, "repeat_penalty") ? WHOLE_CONTEXT : 0;
    bool is_read = read_float(body, "presence_penalty", -2, 2, &p->presence_penalty, why) &&
                   read_float(body, "frequency_penalty", -2, 2, &p->frequency_penalty, why) &&
                   read_float(body, "repetition_penalty", 0.01, 100, &p->repeat_penalty, why) &&
                   read_float(body, "repeat_penalty", 0.01, 100, &p->repeat_penalty, why) &&
                   read_integer(body, "repeat_last_n", WHOLE_CONTEXT, INT32_MAX, &window, why);
    p->repeat_window = window == WHOLE_CONTEXT ? model->context : (uint32_t)window;
    if (get(body, "repeat_last_n") && window == 0)
        p->repeat_penalty = 1;
    return is_read;
}

static bool read_max_tokens(json_object *body, request *r, refusal *why) {
    static const char *const names[] = {"n_predict", "max_tokens", "max_completion_tokens"}; // the last one wins
    int most = r->is_chat ? WHOLE_CONTEXT : COMPLETION_TOKENS;
    for (size_t i = 0; i < COUNT(names); i++)
        if (!read_integer(body, names[i], WHOLE_CONTEXT, INT32_MAX, &most, why) || most == 0)
            return refuse(why, BAD_REQUEST, names[i],
                          "'%s' needs to be a whole number from 1 to %d, or -1 for no limit", names[i], INT32_MAX);
    r->params.max_tokens = most == WHOLE_CONTEXT ? UINT32_MAX : (uint32_t)most;
    return true;
}

// A chat has a flag and a count. A completion has only the count, under the flag's name.
static bool read_logprobs(json_object *body, request *r, refusal *why) {
    nib_generate_params *p = &r->params;
    int alternatives = 0;
    bool is_read;
    if (r->is_chat) {
        is_read = read_flag(body, "logprobs", &p->logprobs, why) &&
                  read_integer(body, "top_logprobs", 0, NIB_MAX_ALTERNATIVES, &alternatives, why) &&
                  (p->logprobs || !alternatives ||
                   refuse(why, BAD_REQUEST, "top_logprobs", "'top_logprobs' needs 'logprobs' to be true"));
    } else {
        json_object *count = get(body, "logprobs");
        bool is_false = json_object_is_type(count, json_type_boolean) && !json_object_get_boolean(count);
        p->logprobs = count && !is_false;
        is_read = !p->logprobs || read_integer(body, "logprobs", 0, NIB_MAX_ALTERNATIVES, &alternatives, why);
    }
    p->alternatives = (uint32_t)alternatives;
    return is_read;
}

static bool read_stop_strings(json_object *body, request *r, refusal *why) {
    json_object *stop = get(body, "stop");
    bool is_list = json_object_is_type(stop, json_type_array);
    size_t count = is_list ? json_count_items(stop) : stop != NULL;
    for (size_t i = 0; i < count; i++) {
        json_object *item = is_list ? json_get_item(stop, i) : stop;
        size_t length = json_get_length(item);
        if (count > MAX_STOPS || !json_get_text(item) || length > MAX_STOP_BYTES)
            return refuse(why, BAD_REQUEST, "stop",
                          "'stop' needs to be a string or a list of up to %d, each of up to %d bytes", MAX_STOPS,
                          MAX_STOP_BYTES);
        if (length && !text_append(&r->stops[r->stop_count++], json_get_text(item), length))
            return refuse_for_memory(why);
    }
    return true;
}

static bool read_stop_tokens(const served_model *model, json_object *body, request *r, refusal *why) {
    json_object *ids = get(body, "stop_token_ids");
    if (ids && (!json_object_is_type(ids, json_type_array) || json_count_items(ids) > MAX_STOP_TOKENS))
        return refuse(why, BAD_REQUEST, "stop_token_ids", "'stop_token_ids' needs to be a list of up to %d token ids",
                      MAX_STOP_TOKENS);
    size_t end_count;
    const nib_token *ends = nib_tokenizer_end_tokens(model->tokenizer, &end_count);
    bool ignores_ends = false;
    bool is_read = read_flag(body, "ignore_eos", &ignores_ends, why) &&
                   token_list_read(model, ids, "stop_token_ids", &r->stop_tokens, why) &&
                   (ignores_ends || token_list_append(&r->stop_tokens, ends, end_count, why));
    r->params.stop_tokens = r->stop_tokens.ids;
    r->params.stop_count = (uint32_t)r->stop_tokens.count;
    return is_read;
}

static bool read_prompt(const served_model *model, json_object *body, request *r, refusal *why) {
    bool opens_reply = true, adds_special = true;
    if (r->is_chat)
        return read_flag(body, "add_generation_prompt", &opens_reply, why) &&
               prompt_from_messages(model, get(body, "messages"), opens_reply, &r->prompt, why);
    return read_flag(body, "add_special_tokens", &adds_special, why) &&
           prompt_from_value(model, get(body, "prompt"), adds_special, &r->prompt, why);
}

// The prompt comes last, since it costs the most to read.
static bool read_members(const served_model *model, json_object *body, request *r, refusal *why) {
    return members_check(body, r->is_chat ? IN_CHAT : IN_COMPLETION, why) &&
           read_flag(body, "stream", &r->streams, why) &&
           read_flag(get(body, "stream_options"), "include_usage", &r->streams_usage, why) &&
           read_sampling(body, &r->params, why) && read_penalties(model, body, &r->params, why) &&
           read_max_tokens(body, r, why) && read_logprobs(body, r, why) && read_stop_strings(body, r, why) &&
           read_stop_tokens(model, body, r, why) && read_prompt(model, body, r, why);
}

bool request_read(const served_model *model, bool is_chat, text_buffer *body, uint64_t seed, request *r, refusal *why) {
    *r = (request){.is_chat = is_chat, .params = {.struct_size = sizeof r->params, .seed = seed}};
    // Twice the context, so that a list of ids that is somewhat too long is told its length.
    size_t most_values = 2 * (size_t)model->context + SPARE_JSON_VALUES;
    json_object *parsed;
    if (!text_add(body, ""))
        return refuse_for_memory(why);
    if (!body_parse(body->bytes, body->length, most_values, &parsed, why))
        return false;
    bool is_read = read_members(model, parsed, r, why);
    json_object_put(parsed);
    return is_read;
}

void request_free(request *r) {
    free(r->prompt.ids);
    free(r->stop_tokens.ids);
    for (size_t i = 0; i < r->stop_count; i++)
        text_free(&r->stops[i]);
}
