// Anthropic's Messages, and their count of tokens.
#include <string.h>

#include "serve/body.h"
#include "serve/fields.h"
#include "serve/members.h"
#include "serve/writing.h"

// A result is a message of its own, ahead of the one that its block is in.
static bool translate_block(json_object *block, json_object *message, json_object *messages) {
    json_object *type = json_get(block, "type"), *made;
    if (json_is_text(type, "tool_result")) {
        made = JSON_OBJECT({"role", json_text("tool")});
        return json_append(messages, made) && copy_field(block, "tool_use_id", made, "tool_call_id") &&
               copy_field(block, "content", made, "content");
    }
    if (json_is_text(type, "tool_use")) {
        made = JSON_OBJECT({"function", json_object_new_object()});
        return append_to_field(message, "tool_calls", made) && copy_field(block, "id", made, "id") &&
               copy_field(block, "name", json_get(made, "function"), "name") &&
               copy_field(block, "input", json_get(made, "function"), "arguments");
    }
    if (json_is_text(type, "thinking"))
        return copy_field(block, "thinking", message, "reasoning_content");
    return json_is_text(type, "redacted_thinking") ||
           append_to_field(message, "content", block ? json_object_get(block) : json_null());
}

static bool translate_message(json_object *given, json_object *messages) {
    json_object *blocks = json_get(given, "content"), *message = json_object_new_object();
    size_t before = json_count_items(messages);
    bool is_whole = message && copy_field(given, "role", message, "role") &&
                    (json_count_items(blocks) || copy_field(given, "content", message, "content"));
    for (size_t i = 0; is_whole && i < json_count_items(blocks); i++)
        is_whole = translate_block(json_get_item(blocks, i), message, messages);
    if (is_whole && (json_count_items(messages) == before || json_get(message, "content")))
        return append_message(messages, message);
    json_object_put(message);
    return is_whole;
}

static bool translate_messages(json_object *body, json_object *chat) {
    json_object *given = json_get(body, "messages"), *system = json_get(body, "system"),
                *messages = json_get(chat, "messages");
    bool is_whole =
        !system || !json_count_items(given) ||
        json_append(messages, JSON_OBJECT({"role", json_text("system")}, {"content", json_object_get(system)}));
    for (size_t i = 0; is_whole && i < json_count_items(given); i++)
        is_whole = translate_message(json_get_item(given, i), messages);
    json_object *last = json_get_item(messages, json_count_items(messages) - 1);
    bool continues = json_is_text(json_get(last, "role"), "assistant") && !json_get(last, "tool_calls");
    return is_whole && JSON_ADD(chat, {"continue_final_message", json_object_new_boolean(continues)});
}

static bool translate_choice(json_object *given, json_object *chat) {
    json_object *type = json_get(given, "type");
    json_object *made = json_is_text(type, "any")    ? json_text("required")
                        : json_is_text(type, "tool") ? JSON_OBJECT({"function", json_object_get(given)})
                                                     : json_object_get(type ? type : given);
    bool is_parallel = !json_object_get_boolean(json_get(given, "disable_parallel_tool_use"));
    return JSON_ADD(chat, {"tool_choice", made}, {"parallel_tool_calls", json_object_new_boolean(is_parallel)});
}

static bool translate_tools(json_object *body, json_object *chat) {
    json_object *tools = json_get(body, "tools");
    bool is_whole = json_object_is_type(tools, json_type_array) || copy_field(body, "tools", chat, "tools");
    for (size_t i = 0; is_whole && i < json_count_items(tools); i++) {
        json_object *given = json_get_item(tools, i), *type = json_get(given, "type");
        json_object *made =
            JSON_OBJECT({"type", !type || json_is_text(type, "custom") ? json_text("function") : json_object_get(type)},
                        {"function", json_object_new_object()});
        json_object *function = json_get(made, "function");
        is_whole = append_to_field(chat, "tools", made) &&
                   copy_fields(given, (const char *[]){"name", "description", NULL}, function) &&
                   copy_field(given, "input_schema", function, "parameters") &&
                   copy_field(given, "strict", function, "strict");
    }
    return is_whole && (!json_get(body, "tool_choice") || translate_choice(json_get(body, "tool_choice"), chat));
}

static bool translate_thinking(json_object *body, json_object *chat) {
    json_object *thinking = json_get(body, "thinking");
    if (json_is_text(json_get(thinking, "type"), "disabled"))
        return JSON_ADD(chat, {"reasoning_effort", json_text("none")});
    return copy_field(json_get(body, "output_config"), "effort", chat, "reasoning_effort") &&
           (!thinking ||
            JSON_ADD(chat, {"chat_template_kwargs", JSON_OBJECT({"enable_thinking", json_object_new_boolean(true)})}));
}

static bool read_request(const served_model *model, json_object *body, request *r, refusal *why) {
    static const char *const same[] = {"max_tokens", "temperature", "top_p", "top_k", "stream", NULL};
    json_object *chat = JSON_OBJECT({"messages", json_object_new_array()});
    bool is_whole = members_check(body, IN_ANTHROPIC, why) && chat && copy_fields(body, same, chat) &&
                    copy_field(body, "stop_sequences", chat, "stop") &&
                    copy_field(body, "output_format", chat, "response_format") &&
                    copy_field(json_get(body, "output_config"), "format", chat, "response_format") &&
                    translate_thinking(body, chat) && translate_tools(body, chat) && translate_messages(body, chat);
    return request_read_translated(model, chat, is_whole, r, why);
}

static json_object *describe_block(const nib_piece *piece, bool is_done) {
    if (piece->call)
        return JSON_OBJECT({"type", json_text("tool_use")}, {"id", json_text(piece->call->id)},
                           {"name", json_text(piece->call->name)},
                           {"input", json_verbatim(is_done ? piece->call->arguments : "{}")});
    json_object *text = is_done ? piece_text(piece) : json_text("");
    if (piece->kind == NIB_PIECE_TEXT)
        return JSON_OBJECT({"type", json_text("text")}, {"text", text});
    return JSON_OBJECT({"type", json_text("thinking")}, {"thinking", text}, {"signature", json_text("")});
}

static json_object *block_index(const answer *a) {
    return json_integer(json_count_items(a->parts));
}

static bool open_block(answer *a, const nib_piece *first) {
    return write_event(a, "content_block_start",
                       JSON_OBJECT({"index", block_index(a)}, {"content_block", describe_block(first, false)}));
}

static bool add_to_block(answer *a, const nib_piece *piece) {
    static const struct {
        const char *type, *key;
    } deltas[] = {[NIB_PIECE_TEXT] = {"text_delta", "text"},
                  [NIB_PIECE_REASONING] = {"thinking_delta", "thinking"},
                  [NIB_PIECE_CALL] = {"input_json_delta", "partial_json"}};
    json_object *delta =
        JSON_OBJECT({"type", json_text(deltas[piece->kind].type)}, {deltas[piece->kind].key, piece_text(piece)});
    return write_event(a, "content_block_delta", JSON_OBJECT({"index", block_index(a)}, {"delta", delta}));
}

static bool close_block(answer *a, const nib_piece *whole) {
    return write_event(a, "content_block_stop", JSON_OBJECT({"index", block_index(a)})) &&
           json_append(a->parts, describe_block(whole, true));
}

static json_object *describe_usage(const answer *a) {
    return JSON_OBJECT(
        {"input_tokens", json_integer(a->prompt_tokens - a->cached_tokens)}, {"output_tokens", json_integer(a->tokens)},
        {"cache_read_input_tokens", json_integer(a->cached_tokens)}, {"cache_creation_input_tokens", json_integer(0)});
}

static json_object *stop_reason(const choice *c) {
    static const char *const reasons[] = {[ENDED_ITSELF] = "end_turn",
                                          [ENDED_WITH_CALLS] = "tool_use",
                                          [ENDED_AT_STRING] = "stop_sequence",
                                          [ENDED_AT_LIMIT] = "max_tokens"};
    return json_text(c ? reasons[c->ending] : NULL);
}

static json_object *stop_sequence(const choice *c) {
    size_t which;
    if (!c || !nib_reply_stopped(c->text.reply, &which))
        return json_null();
    return json_bytes(c->text.asked->stops[which].bytes, c->text.asked->stops[which].length);
}

// `ended` is NULL at the start.
static json_object *describe_message(const answer *a, const choice *ended) {
    return JSON_OBJECT({"id", answer_id(a, "msg_")}, {"type", json_text("message")}, {"role", json_text("assistant")},
                       {"model", json_text(a->model->name)}, {"content", json_object_get(a->parts)},
                       {"stop_reason", stop_reason(ended)}, {"stop_sequence", stop_sequence(ended)},
                       {"usage", describe_usage(a)});
}

static bool write_progress(answer *a, choice *c) {
    static const block_writers blocks = {.open = open_block, .add = add_to_block, .close = close_block};
    if (!c->has_written && !write_event(a, "message_start", JSON_OBJECT({"message", describe_message(a, NULL)})))
        return false;
    bool is_written = write_blocks(a, c, &blocks);
    if (!is_written || !c->ending)
        return is_written;
    if (!a->asked->streams)
        return write_body(a, describe_message(a, c));
    json_object *delta = JSON_OBJECT({"stop_reason", stop_reason(c)}, {"stop_sequence", stop_sequence(c)});
    return write_event(a, "message_delta", JSON_OBJECT({"delta", delta}, {"usage", describe_usage(a)})) &&
           write_event(a, "message_stop", json_object_new_object());
}

static bool write_error(answer *a, const refusal *why, bool as_event) {
    static const struct {
        unsigned status;
        const char *type;
    } types[] = {{UNAUTHORIZED, "authentication_error"},
                 {FORBIDDEN, "permission_error"},
                 {CONTENT_TOO_LARGE, "request_too_large"},
                 {TOO_MANY_REQUESTS, "rate_limit_error"}};
    const char *type = why->status >= SERVER_ERROR ? "api_error" : "invalid_request_error";
    for (size_t i = 0; i < COUNT(types); i++)
        type = types[i].status == why->status ? types[i].type : type;
    json_object *error =
        JSON_OBJECT({"type", json_text(type)}, {"message", body_string(why->message, strlen(why->message), "")});
    json_object *body = JSON_OBJECT({"type", json_text("error")}, {"error", error});
    return as_event ? write_event(a, "error", body) : write_body(a, body);
}

const protocol anthropic_messages = {
    .read = read_request, .write_progress = write_progress, .write_error = write_error};

static bool read_for_count(const served_model *model, json_object *body, request *r, refusal *why) {
    r->only_counts = true;
    return read_request(model, body, r, why);
}

static bool write_count(answer *a) {
    return write_body(a, JSON_OBJECT({"input_tokens", json_integer(a->prompt_tokens)}));
}

const protocol anthropic_count = {.read = read_for_count, .write_end = write_count, .write_error = write_error};
