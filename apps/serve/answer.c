#include "serve/answer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "serve/body.h"

// Takes over `value`, which may be NULL.
static bool write_json(text_buffer *out, json_object *value, bool as_event) {
    bool is_written = text_add(out, as_event ? "data: " : "") && text_add(out, json_print(value, false)) &&
                      text_add(out, as_event ? "\n\n" : "\n");
    json_object_put(value);
    return is_written;
}

bool answer_error(text_buffer *out, const refusal *why, bool as_event) {
    const char *type = why->status >= SERVER_ERROR        ? "server_error"
                       : why->status == TOO_MANY_REQUESTS ? "rate_limit_error"
                                                          : "invalid_request_error";
    // Both texts quote the request, and may have been cut inside a character.
    json_object *error =
        JSON_OBJECT({"message", body_string(why->message, strlen(why->message), "")}, {"type", json_text(type)},
                    {"param", *why->param ? body_string(why->param, strlen(why->param), "") : json_null()},
                    {"code", json_text(why->code)});
    return write_json(out, JSON_OBJECT({"error", error}), as_event);
}

static json_object *describe_usage(const answer *a) {
    size_t prompt_tokens = a->asked->prompt.count;
    return JSON_OBJECT({"prompt_tokens", json_integer(prompt_tokens)}, {"completion_tokens", json_integer(a->tokens)},
                       {"total_tokens", json_integer(prompt_tokens + a->tokens)},
                       {"prompt_tokens_details", JSON_OBJECT({"cached_tokens", json_integer(a->cached_tokens)})});
}

// Writes the whole answer, or one chunk of a stream. Takes over `choices`.
static bool write_object(answer *a, json_object *choices, bool has_usage) {
    const request *r = a->asked;
    const char *kind = !r->is_chat ? "text_completion" : r->streams ? "chat.completion.chunk" : "chat.completion";
    json_object *object = JSON_OBJECT({"id", json_text(a->id)}, {"object", json_text(kind)},
                                      {"created", json_integer((uint64_t)a->created)},
                                      {"model", json_text(a->model->name)}, {"choices", choices});
    // In a stream that ends with the usage, every other chunk has the member too, as a null.
    bool is_whole =
        !(has_usage || r->streams_usage) || JSON_ADD(object, {"usage", has_usage ? describe_usage(a) : json_null()});
    return write_json(&a->out, object, r->streams) && is_whole;
}

// Writes the text and the logprobs that are ready.
static bool write_choice(answer *a, bool is_first) {
    const request *r = a->asked;
    json_object *text = json_bytes(a->text.ready.bytes, a->text.ready.length);
    a->text.ready.length = 0;
    if (r->is_chat)
        text = is_first || !r->streams ? JSON_OBJECT({"role", json_text("assistant")}, {"content", text})
                                       : JSON_OBJECT({"content", text});
    const char *text_key = !r->is_chat ? "text" : r->streams ? "delta" : "message";
    json_object *choice = JSON_OBJECT({"index", json_integer(0)}, {text_key, text},
                                      {"logprobs", r->params.logprobs ? logprobs_take(&a->logprobs) : json_null()},
                                      {"finish_reason", json_text(a->finish_reason)});
    return write_object(a, json_array_of(choice), !r->streams);
}

bool answer_open(answer *a, const served_model *model, const request *asked, uint64_t id) {
    *a = (answer){.model = model, .asked = asked, .created = (int64_t)time(NULL), .logprobs.is_chat = asked->is_chat};
    snprintf(a->id, sizeof a->id, "%s-%016" PRIx64, asked->is_chat ? "chatcmpl" : "cmpl", id);
    return reply_text_open(&a->text, model->tokenizer, asked) &&
           (!(asked->is_chat && asked->streams) || write_choice(a, true));
}

void answer_close(answer *a) {
    reply_text_close(&a->text);
    logprobs_free(&a->logprobs);
    text_free(&a->out);
}

static bool finish(answer *a, const char *reason) {
    a->finish_reason = reason;
    if (!reply_text_flush(&a->text) || !write_choice(a, false))
        return false;
    if (!a->asked->streams)
        return true;
    return (!a->asked->streams_usage || write_object(a, json_object_new_array(), true)) &&
           text_add(&a->out, "data: [DONE]\n\n");
}

bool answer_add(answer *a, const job_event *event) {
    a->cached_tokens = event->reused;
    if (event->outcome == NIB_OUTCOME_LIMIT)
        return finish(a, "length");
    a->tokens++;
    if (event->outcome == NIB_OUTCOME_STOP)
        return finish(a, "stop");
    if ((event->logprob_count && !logprobs_add(&a->logprobs, &a->text, event)) ||
        !reply_text_push(&a->text, event->token))
        return false;
    if (a->text.has_stopped)
        return finish(a, "stop");
    return !a->asked->streams || a->text.ready.length == 0 || write_choice(a, false);
}
