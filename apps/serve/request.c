#include "serve/request.h"

#include <stdlib.h>
#include <string.h>

#include "common/sampling.h"
#include "serve/chat.h"
#include "serve/fields.h"
#include "serve/members.h"

enum {
    COMPLETION_TOKENS = 16, // OpenAI's default for max_tokens, where the request is no chat
    WHOLE_CONTEXT = -1,     // llama.cpp's word for no limit, in a count of tokens
    LOGPROB_CONTEXTS = 16,  // an answer has at most the logprobs of so many whole contexts, with every alternative
};

// A negative seed wraps around, so -1 and 2^64 - 1 are the same one.
static bool read_seed(json_object *body, nib_generate_params *p, refusal *why) {
    json_object *seed = json_get(body, "seed");
    if (!seed)
        return true;
    if (!json_object_is_type(seed, json_type_int))
        return refuse(why, BAD_REQUEST, "seed", "'seed' needs to be a whole number");
    int64_t as_signed = json_object_get_int64(seed);
    p->seed = as_signed < 0 ? (uint64_t)as_signed : json_object_get_uint64(seed);
    return true;
}

static bool read_sampling(json_object *body, nib_generate_params *p, refusal *why) {
    int top_k = (int)p->top_k;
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
    int window = json_get(body, "repetition_penalty") && !json_get(body, "repeat_penalty") ? WHOLE_CONTEXT : 0;
    bool is_read = read_float(body, "presence_penalty", -2, 2, &p->presence_penalty, why) &&
                   read_float(body, "frequency_penalty", -2, 2, &p->frequency_penalty, why) &&
                   read_float(body, "repetition_penalty", 0.01, 100, &p->repeat_penalty, why) &&
                   read_float(body, "repeat_penalty", 0.01, 100, &p->repeat_penalty, why) &&
                   read_integer(body, "repeat_last_n", WHOLE_CONTEXT, INT32_MAX, &window, why);
    p->repeat_window = window == WHOLE_CONTEXT ? model->context : (uint32_t)window;
    if (json_get(body, "repeat_last_n") && window == 0)
        p->repeat_penalty = 1;
    return is_read;
}

static bool read_max_tokens(json_object *body, request *r, refusal *why) {
    static const char *const names[] = {"n_predict", "max_tokens", "max_completion_tokens"}; // the last one wins
    int most = r->is_chat ? WHOLE_CONTEXT : COMPLETION_TOKENS;
    for (size_t i = 0; i < COUNT(names); i++)
        if (!read_integer(body, names[i], WHOLE_CONTEXT, INT32_MAX, &most, why) || (most == 0 && !r->echoes))
            return refuse(why, BAD_REQUEST, names[i],
                          "'%s' needs to be a whole number from 1 to %d, or -1 for no limit", names[i], INT32_MAX);
    r->only_echoes = most == 0;
    r->params.max_tokens = most == WHOLE_CONTEXT ? UINT32_MAX : most ? (uint32_t)most : 1;
    return true;
}

// A chat has a flag and a count. A completion has only the count, under the flag's name.
static bool read_logprobs(const served_model *model, json_object *body, request *r, refusal *why) {
    nib_generate_params *p = &r->params;
    int alternatives = 0;
    bool is_read;
    if (r->is_chat) {
        is_read = read_flag(body, "logprobs", &p->logprobs, why) &&
                  read_integer(body, "top_logprobs", 0, NIB_MAX_ALTERNATIVES, &alternatives, why) &&
                  (p->logprobs || !alternatives ||
                   refuse(why, BAD_REQUEST, "top_logprobs", "'top_logprobs' needs 'logprobs' to be true"));
    } else {
        json_object *count = json_get(body, "logprobs");
        bool is_false = json_object_is_type(count, json_type_boolean) && !json_object_get_boolean(count);
        p->logprobs = count && !is_false;
        is_read = !p->logprobs || read_integer(body, "logprobs", 0, NIB_MAX_ALTERNATIVES, &alternatives, why);
    }
    p->alternatives = (uint32_t)alternatives < model->vocabulary ? (uint32_t)alternatives : model->vocabulary;
    p->prompt_logprobs = r->echoes && p->logprobs;
    return is_read;
}

static bool read_stop_strings(json_object *body, request *r, refusal *why) {
    json_object *stop = json_get(body, "stop");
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
    json_object *ids = json_get(body, "stop_token_ids");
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

static bool read_biases(const served_model *model, json_object *body, request *r, refusal *why) {
    json_object *biases = json_get(body, "logit_bias");
    bool is_object = json_object_is_type(biases, json_type_object);
    if (biases && !(is_object ? json_object_object_length(biases) <= MAX_BIASES
                              : json_object_is_type(biases, json_type_array) && !json_count_items(biases)))
        return refuse(why, BAD_REQUEST, "logit_bias", "'logit_bias' needs to be an object of up to %d token ids",
                      MAX_BIASES);
    for (struct lh_entry *e = is_object ? lh_table_head(json_object_get_object(biases)) : NULL; e;
         e = lh_entry_next(e)) {
        const char *key = lh_entry_k(e);
        nib_logit_bias *bias = &r->biases[r->params.bias_count++];
        unsigned long long id = strtoull(key, NULL, 10);
        *bias = (nib_logit_bias){.token = (nib_token)id};
        if (!*key || key[strspn(key, "0123456789")] || id >= model->vocabulary ||
            !read_float(biases, key, -100, 100, &bias->value, why))
            return refuse(why, BAD_REQUEST, "logit_bias",
                          "'logit_bias' needs token ids from 0 to %u, each with a number from -100 to 100",
                          model->vocabulary - 1);
    }
    return true;
}

// It changes no answer, so one that is not text, or far longer than the context, is passed over and not refused.
static bool read_prediction(const served_model *model, json_object *body, request *r, refusal *why) {
    json_object *content = json_get(json_get(body, "prediction"), "content");
    if (!content || !model->drafts || !model->tokenizer)
        return true;
    text_buffer text = {0};
    bool is_whole = true, has_parts = json_object_is_type(content, json_type_array);
    for (size_t i = 0; is_whole && i < (has_parts ? json_count_items(content) : 1); i++) {
        json_object *part = has_parts ? json_get(json_get_item(content, i), "text") : content;
        is_whole = !json_get_text(part) || text_append(&text, json_get_text(part), json_get_length(part));
    }
    size_t count;
    if (is_whole && !nib_encode_at_most(model->tokenizer, text.bytes, text.length, 0, prompt_most_counted(model),
                                        &r->prediction, &count, NULL)) {
        r->params.prediction = r->prediction;
        r->params.prediction_count = (uint32_t)count;
    }
    text_free(&text);
    return is_whole || refuse_for_memory(why);
}

static bool read_prompts(const served_model *model, json_object *body, request *r, refusal *why) {
    // A list of strings, or of lists, is a batch of prompts.
    json_object *given = json_get(body, "prompt"), *first = json_get_item(given, 0);
    bool is_batch = json_get_text(first) || json_object_is_type(first, json_type_array), adds_special = true;
    size_t count = is_batch ? json_count_items(given) : 1;
    if (count * r->n > MAX_CHOICES)
        return refuse(why, BAD_REQUEST, "prompt", "%zu prompts and an 'n' of %u make more than %d choices", count, r->n,
                      MAX_CHOICES);
    bool is_read = read_flag(body, "add_special_tokens", &adds_special, why);
    for (size_t i = 0; is_read && i < count; i++)
        is_read = prompt_from_value(model, is_batch ? json_get_item(given, i) : given, adds_special,
                                    &r->prompts[r->prompt_count++], why);
    return is_read;
}

static bool read_completion(const served_model *model, json_object *body, request *r, refusal *why) {
    asked_constraint asked;
    nib_error err;
    if (!constraint_read(body, &asked, why) || !read_prompts(model, body, r, why))
        return false;
    if (asked.kind && !model->tokenizer)
        return refuse(why, BAD_REQUEST, asked.param, "the model has no tokenizer, so it cannot keep to '%s'",
                      asked.param);
    if (asked.kind && nib_constraint_create(model->tokenizer, asked.kind, asked.source, &r->constraint, &err))
        return prompt_refuse(model, &err, asked.param, why);
    r->params.constraint = r->constraint;
    return true;
}

static bool read_chat(const served_model *model, json_object *body, request *r, refusal *why) {
    const char *stops[MAX_STOPS];
    size_t lengths[MAX_STOPS];
    for (size_t i = 0; i < r->stop_count; i++) {
        stops[i] = r->stops[i].bytes;
        lengths[i] = r->stops[i].length;
    }
    nib_chat_options options = {
        .stops = stops, .stop_lengths = lengths, .stop_count = (uint32_t)r->stop_count, .only_encodes = r->only_counts};
    if (!chat_read(model, body, options, &r->chat, why))
        return false;
    size_t count;
    const nib_token *tokens = nib_prompt_tokens(r->chat, &count);
    r->params.constraint = nib_prompt_constraint(r->chat);
    return token_list_append(&r->prompts[r->prompt_count++], tokens, count, why) &&
           (r->only_counts || prompt_check_length(model, r->prompts, "messages", why));
}

static bool check_logprob_count(const served_model *model, const request *r, refusal *why) {
    uint64_t tokens = 0, most = (uint64_t)LOGPROB_CONTEXTS * model->context * (1 + NIB_MAX_ALTERNATIVES);
    for (size_t i = 0; r->params.logprobs && i < r->prompt_count; i++) {
        uint64_t room = model->context - r->prompts[i].count;
        tokens += r->n *
                  ((r->echoes ? r->prompts[i].count : 0) + (r->params.max_tokens < room ? r->params.max_tokens : room));
    }
    return tokens * (1 + r->params.alternatives) <= most ||
           refuse(why, BAD_REQUEST, "logprobs", "the choices could have more than %llu logprobs: ask for fewer tokens",
                  (unsigned long long)most);
}

// The prompt comes last, since it costs the most to read.
bool request_read(const served_model *model, json_object *body, request *r, refusal *why) {
    int n = 1;
    r->params.temperature = r->params.top_p = 1;
    cli_recommend(model->tokenizer, &r->params, r->biases);
    bool is_read =
        members_check(body, r->is_chat ? IN_CHAT : IN_COMPLETION, why) && read_flag(body, "stream", &r->streams, why) &&
        read_flag(json_get(body, "stream_options"), "include_usage", &r->streams_usage, why) &&
        read_flag(body, "echo", &r->echoes, why) && read_integer(body, "n", 1, MAX_CHOICES, &n, why) &&
        read_sampling(body, &r->params, why) && read_penalties(model, body, &r->params, why) &&
        read_max_tokens(body, r, why) && read_logprobs(model, body, r, why) && read_stop_strings(body, r, why) &&
        read_stop_tokens(model, body, r, why) && read_biases(model, body, r, why);
    r->n = (uint32_t)n;
    r->has_seed = json_get(body, "seed") != NULL;
    return is_read && (r->is_chat ? read_chat : read_completion)(model, body, r, why) &&
           check_logprob_count(model, r, why) && read_prediction(model, body, r, why);
}

bool request_read_translated(const served_model *model, json_object *chat, bool is_whole, request *r, refusal *why) {
    r->is_chat = true;
    bool is_read = is_whole ? request_read(model, chat, r, why) : !why->status && refuse_for_memory(why);
    json_object_put(chat);
    return is_read;
}

void request_free(request *r) {
    for (size_t i = 0; i < r->prompt_count; i++)
        free(r->prompts[i].ids);
    free(r->stop_tokens.ids);
    nib_free(r->prediction);
    for (size_t i = 0; i < r->stop_count; i++)
        text_free(&r->stops[i]);
    nib_prompt_destroy(r->chat);
    nib_constraint_destroy(r->constraint);
    text_free(&r->repeated);
}
