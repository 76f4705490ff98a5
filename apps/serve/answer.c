#include "serve/answer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

bool text_append(text_buffer *text, const char *bytes, size_t length) {
    if (length >= text->capacity - text->length) {
        size_t capacity = text->length + length + text->length / 2 + 64;
        char *grown = realloc(text->bytes, capacity);
        if (!grown)
            return false;
        text->bytes = grown;
        text->capacity = capacity;
    }
    memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
    text->bytes[text->length] = '\0';
    return true;
}

static int append_json(const char *bytes, size_t length, void *out) {
    return text_append(out, bytes, length) ? 0 : -1;
}

// Takes over `value`, which may be NULL.
static bool write_json(text_buffer *out, json_t *value, bool as_event) {
    bool is_written = value && (!as_event || text_append(out, "data: ", 6)) &&
                      json_dump_callback(value, append_json, out, JSON_COMPACT | JSON_REAL_PRECISION(8)) == 0 &&
                      text_append(out, "\n\n", as_event ? 2 : 1);
    json_decref(value);
    return is_written;
}

// Bytes that are not UTF-8 are all written as escapes, after `prefix`.
static json_t *any_text(const char *bytes, size_t length, const char *prefix) {
    json_t *text = json_stringn(bytes, length);
    text_buffer escaped = {0};
    bool is_whole = !text && text_append(&escaped, prefix, strlen(prefix));
    for (size_t i = 0; is_whole && i < length; i++) {
        char piece[5];
        int size = snprintf(piece, sizeof piece, bytes[i] & 0x80 ? "\\x%02x" : "%c", (unsigned char)bytes[i]);
        is_whole = text_append(&escaped, piece, (size_t)size);
    }
    if (is_whole)
        text = json_stringn(escaped.bytes, escaped.length);
    free(escaped.bytes);
    return text;
}

bool answer_error(text_buffer *out, const refusal *why, bool as_event) {
    const char *type = why->status >= 500   ? "server_error"
                       : why->status == 429 ? "rate_limit_error"
                                            : "invalid_request_error";
    json_t *param = *why->param ? any_text(why->param, strlen(why->param), "") : json_null();
    return write_json(out,
                      json_pack("{s{so ss so ss?}}", "error", "message",
                                any_text(why->message, strlen(why->message), ""), "type", type, "param", param, "code",
                                why->code),
                      as_event);
}

static size_t count_characters(const char *bytes, size_t length) {
    size_t count = 0;
    for (size_t i = 0; i < length; i++)
        count += (bytes[i] & 0xC0) != 0x80;
    return count;
}

static json_t *empty_logprobs(const request *asked) {
    if (!asked->params.logprobs)
        return json_null();
    if (asked->is_chat)
        return json_pack("{s[] sn}", "content", "refusal");
    return json_pack("{s[] s[] s[] s[]}", "tokens", "token_logprobs", "top_logprobs", "text_offset");
}

// Takes over `choices`.
static json_t *envelope(const answer *a, json_t *choices) {
    const request *r = a->asked;
    const char *kind = !r->is_chat ? "text_completion" : r->streams ? "chat.completion.chunk" : "chat.completion";
    return json_pack("{ss ss sI ss so}", "id", a->id, "object", kind, "created", (json_int_t)a->created, "model",
                     a->model->name, "choices", choices);
}

static bool write_with_usage(answer *a, json_t *object) {
    json_int_t prompt = (json_int_t)a->asked->prompt_count, tokens = a->tokens;
    json_t *usage = json_pack("{sI sI sI s{sI}}", "prompt_tokens", prompt, "completion_tokens", tokens, "total_tokens",
                              prompt + tokens, "prompt_tokens_details", "cached_tokens", (json_int_t)a->reused);
    bool is_set = json_object_set_new(object, "usage", usage) == 0;
    return write_json(&a->out, object, a->asked->streams) && is_set;
}

// Sends the text up to `end`, and the logprobs so far.
static bool write_choice(answer *a, size_t end, bool is_first) {
    const request *r = a->asked;
    json_t *text = json_stringn(a->text.bytes + a->sent, end - a->sent);
    if (r->is_chat)
        text = json_pack("{ss* so}", "role", is_first || !r->streams ? "assistant" : NULL, "content", text);
    json_t *choices = json_pack("[{si so so ss?}]", "index", 0,
                                !r->is_chat  ? "text"
                                : r->streams ? "delta"
                                             : "message",
                                text, "logprobs", a->logprobs, "finish_reason", a->finish_reason);
    a->sent = end;
    a->logprobs = empty_logprobs(r);
    return r->streams ? write_json(&a->out, envelope(a, choices), true) : write_with_usage(a, envelope(a, choices));
}

bool answer_open(answer *a, const served_model *model, const request *asked, uint64_t id) {
    *a = (answer){model, asked, .created = (int64_t)time(NULL), .logprobs = empty_logprobs(asked)};
    snprintf(a->id, sizeof a->id, "%s-%016" PRIx64, asked->is_chat ? "chatcmpl" : "cmpl", id);
    if (!text_append(&a->text, "", 0) || (model->tokenizer && nib_decoder_create(model->tokenizer, &a->decoder, NULL)))
        return false;
    for (size_t i = 0, length; a->decoder && !asked->is_chat && i < asked->prompt_count; i++) {
        const char *piece = nib_decoder_push(a->decoder, asked->prompt[i], &length);
        a->characters += count_characters(piece, length);
    }
    return !(asked->is_chat && asked->streams) || write_choice(a, 0, true);
}

void answer_close(answer *a) {
    nib_decoder_destroy(a->decoder);
    json_decref(a->logprobs);
    free(a->text.bytes);
    free(a->out.bytes);
}

typedef struct piece {
    const char *bytes;
    size_t length;
    char id[12];
} piece;

static void spell(answer *a, nib_token token, const char *(*decode)(nib_decoder *, nib_token, size_t *), piece *p) {
    p->length = (size_t)snprintf(p->id, sizeof p->id, " %" PRIu32, token);
    p->bytes = a->decoder ? decode(a->decoder, token, &p->length) : p->id;
}

static json_t *describe_token(answer *a, nib_logprob entry) {
    piece p;
    spell(a, entry.token, nib_decoder_bytes, &p);
    json_t *bytes = json_array();
    for (size_t i = 0; i < p.length; i++)
        json_array_append_new(bytes, json_integer((unsigned char)p.bytes[i]));
    // JSON has no infinity, and this is OpenAI's stand-in.
    return json_pack("{so sf so}", "token", any_text(p.bytes, p.length, "bytes:"), "logprob", fmax(entry.value, -9999),
                     "bytes", bytes);
}

static bool append_to(const json_t *object, const char *key, json_t *value) {
    return json_array_append_new(json_object_get(object, key), value) == 0;
}

static bool add_chat_logprobs(answer *a, const job_event *event) {
    json_t *own = describe_token(a, event->logprobs[0]);
    bool is_whole = json_object_set_new(own, "top_logprobs", json_array()) == 0;
    for (size_t i = 1; i < event->logprob_count; i++)
        is_whole &= append_to(own, "top_logprobs", describe_token(a, event->logprobs[i]));
    return append_to(a->logprobs, "content", own) && is_whole;
}

// The alternatives are a map, which also has the token itself.
static bool add_completion_logprobs(answer *a, const job_event *event) {
    json_t *map = json_object();
    bool is_whole = append_to(a->logprobs, "text_offset", json_integer((json_int_t)a->characters));
    for (size_t i = 0; i < event->logprob_count; i++) {
        json_t *entry = describe_token(a, event->logprobs[i]);
        json_t *token = json_object_get(entry, "token"), *value = json_object_get(entry, "logprob");
        if (i == 0)
            is_whole &= append_to(a->logprobs, "tokens", json_incref(token)) &&
                        append_to(a->logprobs, "token_logprobs", json_incref(value));
        if (!json_object_getn(map, json_string_value(token), json_string_length(token)))
            is_whole &= json_object_setn(map, json_string_value(token), json_string_length(token), value) == 0;
        json_decref(entry);
    }
    return append_to(a->logprobs, "top_logprobs", map) && is_whole;
}

// Cuts the text at the first stop that it has, looking only at those that end after `old_length`. Returns how much of
// it cannot be part of one.
static size_t find_stops(answer *a, size_t old_length) {
    size_t length = a->text.length, safe = length;
    for (size_t at = old_length > MAX_STOP_BYTES ? old_length - MAX_STOP_BYTES : 0; at < length; at++) {
        for (size_t i = 0; i < a->asked->stop_count; i++) {
            size_t size = strlen(a->asked->stops[i]);
            if (memcmp(a->text.bytes + at, a->asked->stops[i], size < length - at ? size : length - at) != 0)
                continue;
            if (size <= length - at) {
                a->finish_reason = "stop";
                return a->text.length = at;
            }
            safe = at < safe ? at : safe;
        }
    }
    return safe;
}

static bool finish(answer *a) {
    if (!write_choice(a, a->text.length, false))
        return false;
    if (!a->asked->streams)
        return true;
    return (!a->asked->streams_usage || write_with_usage(a, envelope(a, json_array()))) &&
           text_append(&a->out, "data: [DONE]\n\n", 14);
}

bool answer_add(answer *a, const job_event *event) {
    size_t old_length = a->text.length;
    piece p = {""};
    a->reused = event->reused;
    a->tokens += event->outcome != NIB_OUTCOME_LIMIT;
    if (event->outcome == NIB_OUTCOME_TOKEN) {
        if (event->logprob_count && !(a->asked->is_chat ? add_chat_logprobs : add_completion_logprobs)(a, event))
            return false;
        spell(a, event->token, nib_decoder_push, &p);
    } else {
        a->finish_reason = event->outcome == NIB_OUTCOME_STOP ? "stop" : "length";
        p.bytes = a->decoder ? nib_decoder_flush(a->decoder, &p.length) : "";
    }
    if (!text_append(&a->text, p.bytes, p.length))
        return false;
    a->characters += count_characters(p.bytes, p.length);
    size_t safe = find_stops(a, old_length);
    if (a->finish_reason)
        return finish(a);
    return !a->asked->streams || safe == a->sent || write_choice(a, safe, false);
}
