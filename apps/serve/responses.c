// OpenAI's Responses, with nothing stored: a request carries its whole conversation.
#include "serve/fields.h"
#include "serve/members.h"
#include "serve/writing.h"

// The assistant's reasoning, text and calls are items in a row, and make one message.
static json_object *assistant_message(json_object *messages, const char *free_key) {
    json_object *last = json_get_item(messages, json_count_items(messages) - 1);
    if (json_is_text(json_get(last, "role"), "assistant") && !(free_key && json_get(last, free_key)))
        return last;
    last = JSON_OBJECT({"role", json_text("assistant")});
    return json_append(messages, last) ? last : NULL;
}

static bool translate_item(json_object *item, json_object *messages, refusal *why) {
    json_object *type = json_get(item, "type"), *made;
    if (json_is_text(type, "reasoning")) {
        json_object *part =
            json_get_item(json_get(item, json_count_items(json_get(item, "content")) ? "content" : "summary"), 0);
        return !part || copy_field(part, "text", assistant_message(messages, "reasoning_content"), "reasoning_content");
    }
    if (json_is_text(type, "function_call")) {
        made = JSON_OBJECT({"function", json_object_new_object()});
        return append_to_field(assistant_message(messages, NULL), "tool_calls", made) &&
               copy_field(item, "call_id", made, "id") &&
               copy_fields(item, (const char *[]){"name", "arguments", NULL}, json_get(made, "function"));
    }
    if (json_is_text(type, "function_call_output")) {
        made = JSON_OBJECT({"role", json_text("tool")});
        return json_append(messages, made) && copy_field(item, "call_id", made, "tool_call_id") &&
               copy_field(item, "output", made, "content");
    }
    if (type && !json_is_text(type, "message"))
        return refuse(why, BAD_REQUEST, "input",
                      "'input' has an item of type '%.60s'; nibble takes messages, reasoning, "
                      "function calls and their outputs",
                      json_get_text(type) ? json_get_text(type) : "?");
    if (json_is_text(json_get(item, "role"), "assistant"))
        return copy_field(item, "content", assistant_message(messages, "content"), "content");
    made = json_object_new_object();
    bool is_copied = copy_fields(item, (const char *[]){"role", "content", NULL}, made);
    return append_message(messages, made) && is_copied;
}

static bool add_text_message(json_object *messages, const char *role, json_object *text) {
    return json_append(messages, JSON_OBJECT({"role", json_text(role)}, {"content", json_object_get(text)}));
}

static bool translate_input(json_object *body, json_object *messages, refusal *why) {
    json_object *input = json_get(body, "input"), *instructions = json_get(body, "instructions");
    if (!json_get_text(input) && !json_count_items(input))
        return refuse(why, BAD_REQUEST, "input", "'input' needs to be a string, or a list of one or more items");
    bool is_whole = !instructions || add_text_message(messages, "system", instructions);
    for (size_t i = 0; is_whole && i < json_count_items(input); i++)
        is_whole = translate_item(json_get_item(input, i), messages, why);
    return is_whole && (!json_get_text(input) || add_text_message(messages, "user", input));
}

static bool translate_tools(json_object *body, json_object *chat) {
    json_object *tools = json_get(body, "tools"), *wanted = json_get(body, "tool_choice");
    bool is_whole = json_object_is_type(tools, json_type_array) || copy_field(body, "tools", chat, "tools");
    for (size_t i = 0; is_whole && i < json_count_items(tools); i++) {
        json_object *given = json_get_item(tools, i), *made = json_object_new_object();
        is_whole = append_to_field(chat, "tools", made) && copy_field(given, "type", made, "type") &&
                   JSON_ADD(made, {"function", json_object_new_object()}) &&
                   copy_fields(given, (const char *[]){"name", "description", "parameters", "strict", NULL},
                               json_get(made, "function"));
    }
    if (json_is_text(json_get(wanted, "type"), "function"))
        return is_whole && JSON_ADD(chat, {"tool_choice", JSON_OBJECT({"function", json_object_get(wanted)})});
    return is_whole && copy_field(body, "tool_choice", chat, "tool_choice");
}

static bool read_request(const served_model *model, json_object *body, request *r, refusal *why) {
    static const char *const same[] = {"temperature", "top_p", "stream", "parallel_tool_calls", NULL};
    static const char *const repeated[] = {
        "instructions", "max_output_tokens", "temperature", "top_p", "tools", "tool_choice", "parallel_tool_calls",
        "text",         "reasoning",         "metadata",    NULL};
    json_object *chat = JSON_OBJECT({"messages", json_object_new_array()});
    json_object *kept =
        JSON_OBJECT({"tools", json_object_new_array()}, {"tool_choice", json_text("auto")},
                    {"parallel_tool_calls", json_object_new_boolean(true)}, {"store", json_object_new_boolean(false)});
    bool is_whole = members_check(body, IN_RESPONSES, why) && chat && kept && copy_fields(body, same, chat) &&
                    copy_fields(body, repeated, kept) && text_add(&r->repeated, json_print(kept, false)) &&
                    copy_field(body, "max_output_tokens", chat, "max_tokens") &&
                    copy_field(json_get(body, "text"), "format", chat, "response_format") &&
                    copy_field(json_get(body, "text"), "verbosity", chat, "verbosity") &&
                    copy_field(json_get(body, "reasoning"), "effort", chat, "reasoning_effort") &&
                    translate_tools(body, chat) && translate_input(body, json_get(chat, "messages"), why);
    json_object_put(kept);
    return request_read_translated(model, chat, is_whole, r, why);
}

static bool send(answer *a, const char *type, json_object *members) {
    bool is_numbered = JSON_ADD(members, {"sequence_number", json_integer(a->events)});
    return write_event(a, type, members) && is_numbered;
}

static const struct {
    const char *prefix, *item, *part, *delta, *done;
} kinds[] = {
    [NIB_PIECE_TEXT] = {.prefix = "msg_",
                        .item = "message",
                        .part = "output_text",
                        .delta = "response.output_text.delta",
                        .done = "response.output_text.done"},
    [NIB_PIECE_REASONING] = {.prefix = "rs_",
                             .item = "reasoning",
                             .part = "reasoning_text",
                             .delta = "response.reasoning_text.delta",
                             .done = "response.reasoning_text.done"},
    [NIB_PIECE_CALL] = {.prefix = "fc_",
                        .item = "function_call",
                        .delta = "response.function_call_arguments.delta",
                        .done = "response.function_call_arguments.done"},
};

// Takes over `object`, and gives NULL unless it is whole.
static json_object *if_whole(json_object *object, bool is_whole) {
    if (!is_whole)
        json_object_put(object);
    return is_whole ? object : NULL;
}

static json_object *describe_part(const nib_piece *piece, bool is_done) {
    json_object *part = JSON_OBJECT({"type", json_text(kinds[piece->kind].part)},
                                    {"text", is_done ? piece_text(piece) : json_text("")});
    return if_whole(part, piece->kind != NIB_PIECE_TEXT || JSON_ADD(part, {"annotations", json_object_new_array()}));
}

static json_object *describe_item(const answer *a, const nib_piece *piece, bool is_done) {
    json_object *item =
        JSON_OBJECT({"id", part_id(a, kinds[piece->kind].prefix)}, {"type", json_text(kinds[piece->kind].item)},
                    {"status", json_text(is_done ? "completed" : "in_progress")});
    if (piece->call)
        return if_whole(item,
                        JSON_ADD(item, {"call_id", json_text(piece->call->id)}, {"name", json_text(piece->call->name)},
                                 {"arguments", is_done ? piece_text(piece) : json_text("")}));
    bool is_text = piece->kind == NIB_PIECE_TEXT;
    return if_whole(
        item, JSON_ADD(item, {is_text ? "role" : "summary", is_text ? json_text("assistant") : json_object_new_array()},
                       {"content", is_done ? json_array_of(describe_part(piece, true)) : json_object_new_array()}));
}

// An event about the item that is being written, with one member more.
static bool send_about(answer *a, const char *type, const nib_piece *piece, const char *key, json_object *value) {
    json_object *event = JSON_OBJECT({"item_id", part_id(a, kinds[piece->kind].prefix)},
                                     {"output_index", json_integer(json_count_items(a->parts))}, {key, value});
    bool is_whole = piece->call
                        ? JSON_ADD(event, {"name", json_text(piece->call->name)})
                        : JSON_ADD(event, {"content_index", json_integer(0)}, {"logprobs", json_object_new_array()});
    return send(a, type, event) && is_whole;
}

static bool send_item(answer *a, const char *type, json_object *item) {
    return send(a, type, JSON_OBJECT({"output_index", json_integer(json_count_items(a->parts))}, {"item", item}));
}

static bool open_item(answer *a, const nib_piece *first) {
    return send_item(a, "response.output_item.added", describe_item(a, first, false)) &&
           (first->call || send_about(a, "response.content_part.added", first, "part", describe_part(first, false)));
}

static bool add_to_item(answer *a, const nib_piece *piece) {
    return send_about(a, kinds[piece->kind].delta, piece, "delta", piece_text(piece));
}

static bool close_item(answer *a, const nib_piece *whole) {
    return send_about(a, kinds[whole->kind].done, whole, whole->call ? "arguments" : "text", piece_text(whole)) &&
           (whole->call || send_about(a, "response.content_part.done", whole, "part", describe_part(whole, true))) &&
           send_item(a, "response.output_item.done", describe_item(a, whole, true)) &&
           json_append(a->parts, describe_item(a, whole, true));
}

static json_object *describe_usage(const answer *a) {
    return JSON_OBJECT({"input_tokens", json_integer(a->prompt_tokens)}, {"output_tokens", json_integer(a->tokens)},
                       {"total_tokens", json_integer(a->prompt_tokens + a->tokens)},
                       {"input_tokens_details", JSON_OBJECT({"cached_tokens", json_integer(a->cached_tokens)})},
                       {"output_tokens_details", JSON_OBJECT({"reasoning_tokens", json_integer(a->reasoning_tokens)})});
}

static json_object *describe_response(const answer *a, choice_ending ending) {
    json_object *response = json_parse(a->asked->repeated.bytes, a->asked->repeated.length);
    bool is_cut = ending == ENDED_AT_LIMIT;
    return if_whole(
        response,
        JSON_ADD(response, {"id", answer_id(a, "resp_")}, {"object", json_text("response")},
                 {"created_at", json_integer((uint64_t)a->created)}, {"model", json_text(a->model->name)},
                 {"status", json_text(!ending  ? "in_progress"
                                      : is_cut ? "incomplete"
                                               : "completed")},
                 {"error", json_null()},
                 {"incomplete_details", is_cut ? JSON_OBJECT({"reason", json_text("max_output_tokens")}) : json_null()},
                 {"output", json_object_get(a->parts)}, {"usage", ending ? describe_usage(a) : json_null()}));
}

static bool send_response(answer *a, const char *type, choice_ending ending) {
    return !a->asked->streams || send(a, type, JSON_OBJECT({"response", describe_response(a, ending)}));
}

static bool write_progress(answer *a, choice *c) {
    static const block_writers items = {.open = open_item, .add = add_to_item, .close = close_item};
    if (!c->has_written &&
        (!send_response(a, "response.created", NOT_ENDED) || !send_response(a, "response.in_progress", NOT_ENDED)))
        return false;
    if (!write_blocks(a, c, &items))
        return false;
    if (a->is_in_block && a->block_kind == NIB_PIECE_REASONING)
        a->reasoning_tokens = c->tokens;
    if (!c->ending)
        return true;
    return a->asked->streams
               ? send_response(a, c->ending == ENDED_AT_LIMIT ? "response.incomplete" : "response.completed", c->ending)
               : write_body(a, describe_response(a, c->ending));
}

static bool write_error(answer *a, const refusal *why, bool as_event) {
    return as_event ? send(a, "error", describe_error(why)) : write_openai_error(a, why, false);
}

const protocol openai_responses = {.read = read_request, .write_progress = write_progress, .write_error = write_error};
