#include "text/template.h"

#include "text/jinja/syntax.h"

enum { LONGEST_SOURCE = 1 << 20, BYTES_AROUND_MESSAGE = 128 };

typedef struct rendering {
    nib_chars source;
    const nib_template_input *input;
    nib_char_buffer *text, *marks;
} rendering;

const char *nib_name_of_token(nib_named_token token) {
    static const char *const names[] = {
        [NIB_BOS] = "bos_token", [NIB_EOS] = "eos_token", [NIB_UNK] = "unk_token", [NIB_PAD] = "pad_token"};
    return names[token];
}

// Where a continued message ends. Its space shows whether the template trims, as transformers' does.
#define CONTINUATION "CONTINUE_FINAL_MESSAGE_TAG"

static nib_value marked_string(nib_jinja *j, nib_chars text) {
    return nib_value_string((nib_marked_text){text, memset(NIB_JINJA_NEW(j, char, text.length), 1, text.length)});
}

static nib_value json_value(nib_jinja *j, const nib_json *json) {
    nib_value value = nib_value_none();
    size_t count = nib_json_count(json);
    switch (nib_json_kind_of(json)) {
    case NIB_JSON_STRING:
        return marked_string(j, nib_json_chars(json));
    case NIB_JSON_ARRAY:
        for (value = nib_value_container(j, NIB_VALUE_LIST, count); value.count < count; value.count++)
            value.items[value.count] = json_value(j, nib_json_at(json, value.count));
        return value;
    case NIB_JSON_OBJECT:
        value = nib_value_container(j, NIB_VALUE_DICT, count);
        for (nib_json_member m = {0}; nib_json_next(json, &m); value.count++) {
            value.items[2 * value.count] = marked_string(j, (nib_chars){m.key, m.key_length});
            value.items[2 * value.count + 1] = json_value(j, m.value);
        }
        return value;
    case NIB_JSON_NUMBER:
        value.kind = nib_json_integer(json, &value.integer) ? NIB_VALUE_INTEGER : NIB_VALUE_FLOAT;
        if (value.kind == NIB_VALUE_FLOAT)
            nib_json_number(json, &value.real);
        return nib_value_marked(value, true);
    default:
        return nib_value_marked(
            nib_json_kind_of(json) == NIB_JSON_BOOL ? nib_value_bool(nib_json_is_true(json)) : value, true);
    }
}

static void set_member(nib_jinja *j, nib_value *dict, const char *key, nib_value value) {
    nib_dict_set(j, dict, nib_value_string(nib_trusted(key)), value);
}

static void set_text(nib_jinja *j, nib_value *dict, const char *key, const char *text) {
    if (text)
        set_member(j, dict, key, marked_string(j, nib_chars_of(text)));
}

static nib_value call_value(nib_jinja *j, const nib_tool_call *call, const nib_json *arguments) {
    nib_value function = nib_value_container(j, NIB_VALUE_DICT, 2), dict = nib_value_container(j, NIB_VALUE_DICT, 3);
    set_text(j, &function, "name", call->name);
    if (nib_json_kind_of(arguments) == NIB_JSON_OBJECT)
        set_member(j, &function, "arguments", json_value(j, arguments));
    else
        set_text(j, &function, "arguments", call->arguments);
    set_text(j, &dict, "id", call->id);
    set_text(j, &dict, "type", "function");
    set_member(j, &dict, "function", function);
    return dict;
}

// *call_count is of the calls so far.
static nib_value message_value(nib_jinja *j, const nib_template_input *input, size_t index, size_t *call_count) {
    enum { MOST_MEMBERS = 7 };
    const nib_message *message = &input->messages[index];
    nib_value dict = nib_value_container(j, NIB_VALUE_DICT, MOST_MEMBERS),
              content = marked_string(j, nib_content_of(message));
    if (input->continues && index + 1 == input->message_count)
        content.string = nib_text_join(j, content.string, nib_trusted(CONTINUATION " "));
    set_member(j, &dict, "role", nib_value_string(nib_trusted(message->role)));
    set_member(j, &dict, "content", content);
    set_text(j, &dict, "reasoning_content", message->reasoning);
    // Other templates' name for it. gpt-oss's refuses it beside both text and calls.
    set_text(j, &dict, "thinking", message->call_count && content.string.chars.length ? NULL : message->reasoning);
    nib_value calls = nib_value_container(j, NIB_VALUE_LIST, message->call_count);
    for (; calls.count < message->call_count; calls.count++)
        calls.items[calls.count] = call_value(j, &message->calls[calls.count], input->arguments[(*call_count)++]);
    if (calls.count)
        set_member(j, &dict, "tool_calls", calls);
    set_text(j, &dict, "tool_call_id", message->call_id);
    set_text(j, &dict, "name", message->name);
    return dict;
}

static void set_default(nib_jinja *j, nib_value *dict, const char *key, nib_value value) {
    const nib_value *given = nib_dict_find(j, *dict, nib_value_string(nib_trusted(key)));
    if (!given || given->kind == NIB_VALUE_NONE)
        set_member(j, dict, key, value);
}

static void complete_tool(nib_jinja *j, nib_value *tool) {
    nib_value *inner = nib_dict_find(j, *tool, nib_value_string(nib_trusted("function")));
    nib_value *function = inner ? inner : tool;
    nib_value whole = nib_value_container(j, NIB_VALUE_DICT, function->count + 2);
    for (; whole.count < function->count; whole.count++)
        memcpy(whole.items + 2 * whole.count, function->items + 2 * whole.count, 2 * sizeof *whole.items);
    nib_value parameters = nib_value_container(j, NIB_VALUE_DICT, 2);
    set_text(j, &parameters, "type", "object");
    set_member(j, &parameters, "properties", nib_value_container(j, NIB_VALUE_DICT, 0));
    set_default(j, &whole, "description", nib_value_string(nib_trusted("")));
    set_default(j, &whole, "parameters", parameters);
    *function = whole;
}

// The caller's variables may replace those that come before them.
static void set_globals(nib_jinja *j, const nib_template_input *input, nib_scope *globals) {
    nib_scope_set(j, globals, nib_chars_of("documents"), nib_value_none());
    if (input->sets_thinking)
        nib_scope_set(j, globals, nib_chars_of("enable_thinking"), nib_value_bool(input->enable_thinking));
    for (nib_json_member m = {0}; nib_json_next(input->variables, &m);)
        nib_scope_set(j, globals, (nib_chars){m.key, m.key_length}, json_value(j, m.value));
    for (nib_named_token token = 0; token < NIB_NAMED_TOKEN_COUNT; token++)
        if (input->named_tokens[token].length)
            nib_scope_set(j, globals, nib_chars_of(nib_name_of_token(token)),
                          nib_value_trusted(input->named_tokens[token]));
    nib_value tools = input->tools ? json_value(j, input->tools) : nib_value_none();
    for (size_t i = 0; input->completes_tools && i < tools.count; i++)
        complete_tool(j, &tools.items[i]);
    nib_scope_set(j, globals, nib_chars_of("tools"), tools);
    nib_scope_set(j, globals, nib_chars_of("add_generation_prompt"), nib_value_bool(input->add_generation_prompt));
    nib_value messages = nib_value_container(j, NIB_VALUE_LIST, input->message_count);
    for (size_t call_count = 0; messages.count < input->message_count; messages.count++)
        messages.items[messages.count] = message_value(j, input, messages.count, &call_count);
    nib_scope_set(j, globals, nib_chars_of("messages"), messages);
}

static nib_marked_text cut_at_continuation(nib_jinja *j, nib_marked_text text) {
    size_t end = nib_text_find_last(j, text.chars, nib_chars_of(CONTINUATION));
    if (end == SIZE_MAX)
        nib_jinja_leave(
            j, nib_fail(j->err, NIB_UNSUPPORTED, "the chat template leaves out the message that is to be continued"));
    nib_marked_text kept = nib_marked_cut(text, 0, end);
    return nib_chars_at(text.chars, end, nib_chars_of(CONTINUATION " "))
               ? kept
               : nib_text_strip(j, kept, NULL, NIB_SIDE_RIGHT);
}

static void render(nib_jinja *j, void *user) {
    const rendering *r = user;
    nib_node *block = nib_jinja_parse(j, r->source);
    nib_scope globals = {0};
    set_globals(j, r->input, &globals);
    nib_jinja_resolve(j, block, &globals);
    nib_marked_text result = nib_jinja_evaluate(j, block, &globals);
    if (r->input->continues)
        result = cut_at_continuation(j, result);
    bool marked = result.marks ? nib_append(r->marks, (nib_chars){result.marks, result.chars.length})
                               : nib_append_repeated(r->marks, 0, result.chars.length);
    if (!marked || !nib_append(r->text, result.chars))
        nib_jinja_leave(j, nib_out_of_memory(j->err));
}

static size_t size_of_message(const nib_message *message) {
    size_t size =
        BYTES_AROUND_MESSAGE + nib_content_of(message).length + (message->reasoning ? strlen(message->reasoning) : 0);
    for (size_t i = 0; i < message->call_count; i++)
        size += BYTES_AROUND_MESSAGE + (message->calls[i].arguments ? strlen(message->calls[i].arguments) : 0);
    return size;
}

nib_status nib_template_render(nib_chars source, const nib_template_input *input, nib_char_buffer *text,
                               nib_char_buffer *marks, nib_error *err) {
    if (source.length > LONGEST_SOURCE)
        return nib_fail(err, NIB_UNSUPPORTED, "the chat template has %zu bytes, and the limit is %d", source.length,
                        LONGEST_SOURCE);
    NIB_TRY(nib_utf8_check(source, NIB_BAD_FILE, "the chat template", err));
    uint64_t input_size = input->json_bytes;
    for (size_t i = 0; i < input->message_count; i++)
        input_size += size_of_message(&input->messages[i]);
    rendering r = {.source = source, .input = input, .text = text, .marks = marks};
    return nib_jinja_guard(input_size, render, &r, err);
}
