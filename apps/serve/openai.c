// OpenAI's chat completions and completions.
#include "serve/fields.h"
#include "serve/writing.h"

static bool read_chat(const served_model *model, json_object *body, request *r, refusal *why) {
    r->is_chat = true;
    return request_read(model, body, r, why);
}

static json_object *describe_usage(const answer *a) {
    return JSON_OBJECT(
        {"prompt_tokens", json_integer(a->prompt_tokens)}, {"completion_tokens", json_integer(a->tokens)},
        {"total_tokens", json_integer(a->prompt_tokens + a->tokens)},
        {"prompt_tokens_details", JSON_OBJECT({"cached_tokens", json_integer(a->cached_tokens)})},
        {"completion_tokens_details", JSON_OBJECT({"accepted_prediction_tokens", json_integer(a->drafts.accepted)},
                                                  {"rejected_prediction_tokens", json_integer(a->drafts.rejected)})});
}

// Writes the whole answer, or one chunk of a stream. Takes over `choices`.
static bool write_object(answer *a, json_object *choices, bool has_usage) {
    const request *r = a->asked;
    const char *kind = !r->is_chat ? "text_completion" : r->streams ? "chat.completion.chunk" : "chat.completion";
    json_object *object = JSON_OBJECT({"id", answer_id(a, r->is_chat ? "chatcmpl-" : "cmpl-")},
                                      {"object", json_text(kind)}, {"created", json_integer((uint64_t)a->created)},
                                      {"model", json_text(a->model->name)}, {"choices", choices});
    // In a stream that ends with the usage, every other chunk has the member too, as a null.
    bool is_whole =
        !(has_usage || r->streams_usage) || JSON_ADD(object, {"usage", has_usage ? describe_usage(a) : json_null()});
    return (r->streams ? write_data : write_body)(a, object) && is_whole;
}

// Takes over `said`.
static bool write_choice(answer *a, choice *c, json_object *said, bool is_opening) {
    static const char *const reasons[] = {[ENDED_ITSELF] = "stop",
                                          [ENDED_WITH_CALLS] = "tool_calls",
                                          [ENDED_AT_STRING] = "stop",
                                          [ENDED_AT_LIMIT] = "length"};
    const request *r = a->asked;
    logprob_lists none = {.is_chat = true};
    json_object *object =
        JSON_OBJECT({"index", json_integer(c->index)},
                    {!r->is_chat  ? "text"
                     : r->streams ? "delta"
                                  : "message",
                     said},
                    {"logprobs", r->params.logprobs ? logprobs_take(is_opening ? &none : &c->logprobs) : json_null()},
                    {"finish_reason", json_text(is_opening ? NULL : reasons[c->ending])});
    if (r->streams)
        return write_object(a, json_array_of(object), false);
    if (object && json_object_array_put_idx(a->parts, c->index, object) == 0)
        return true;
    json_object_put(object);
    return false;
}

static bool add_piece(const answer *a, choice *c, const nib_piece *piece, json_object *message) {
    if (!piece->call)
        return JSON_ADD(message, {piece->kind == NIB_PIECE_TEXT ? "content" : "reasoning_content", piece_text(piece)});
    json_object *call = JSON_OBJECT(
        {"id", json_text(piece->call->id)}, {"type", json_text("function")},
        {"function", JSON_OBJECT({"name", json_text(piece->call->name)}, {"arguments", piece_text(piece)})});
    bool is_whole = !a->asked->streams || JSON_ADD(call, {"index", json_integer(c->calls_written++)});
    return append_to_field(message, "tool_calls", call) && is_whole;
}

static bool write_chat(answer *a, choice *c) {
    bool streams = a->asked->streams;
    if (streams && !c->has_written &&
        !write_choice(a, c, JSON_OBJECT({"role", json_text("assistant")}, {"content", json_text("")}), true))
        return false;
    const nib_piece *piece = streams || c->ending ? reply_text_take(&c->text) : NULL;
    if (!piece && !c->ending)
        return true;
    json_object *message = streams ? json_object_new_object() : JSON_OBJECT({"role", json_text("assistant")});
    bool is_whole = true;
    for (; piece; piece = reply_text_take(&c->text))
        is_whole = is_whole && add_piece(a, c, piece, message);
    bool has_only_calls = json_get(message, "tool_calls") != NULL;
    if (!json_get(message, "content") && (!streams || c->ending))
        is_whole = is_whole && JSON_ADD(message, {"content", json_text(has_only_calls ? NULL : "")});
    return write_choice(a, c, message, false) && is_whole;
}

static bool write_completion(answer *a, choice *c) {
    const nib_piece *piece = a->asked->streams || c->ending ? reply_text_take(&c->text) : NULL;
    return (!piece && !c->ending) || write_choice(a, c, piece ? piece_text(piece) : json_text(""), false);
}

static bool write_end(answer *a) {
    if (!a->asked->streams)
        return write_object(a, json_object_get(a->parts), true);
    return (!a->asked->streams_usage || write_object(a, json_object_new_array(), true)) &&
           text_add(&a->out, "data: [DONE]\n\n");
}

const protocol openai_chat = {
    .read = read_chat, .write_progress = write_chat, .write_end = write_end, .write_error = write_openai_error};
const protocol openai_completions = {.read = request_read,
                                     .write_progress = write_completion,
                                     .write_end = write_end,
                                     .write_error = write_openai_error};
