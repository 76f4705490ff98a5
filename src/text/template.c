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

static nib_value message_value(nib_jinja *j, const nib_message *message) {
    nib_chars content = nib_content_of(message);
    const char *marks = memset(NIB_JINJA_NEW(j, char, content.length), 1, content.length);
    nib_value dict = nib_value_container(j, NIB_VALUE_DICT, 2);
    nib_dict_set(j, &dict, nib_value_string(nib_trusted("role")), nib_value_string(nib_trusted(message->role)));
    nib_dict_set(j, &dict, nib_value_string(nib_trusted("content")),
                 nib_value_string((nib_marked_text){content, marks}));
    return dict;
}

static void set_globals(nib_jinja *j, const nib_template_input *input, nib_scope *globals) {
    for (nib_named_token token = 0; token < NIB_NAMED_TOKEN_COUNT; token++)
        if (input->named_tokens[token].length)
            nib_scope_set(j, globals, nib_chars_of(nib_name_of_token(token)),
                          nib_value_trusted(input->named_tokens[token]));
    nib_scope_set(j, globals, nib_chars_of("tools"), nib_value_none());
    nib_scope_set(j, globals, nib_chars_of("documents"), nib_value_none());
    nib_scope_set(j, globals, nib_chars_of("add_generation_prompt"), nib_value_bool(input->add_generation_prompt));
    nib_value messages = nib_value_container(j, NIB_VALUE_LIST, input->message_count);
    for (; messages.count < input->message_count; messages.count++)
        messages.items[messages.count] = message_value(j, &input->messages[messages.count]);
    nib_scope_set(j, globals, nib_chars_of("messages"), messages);
}

static void render(nib_jinja *j, void *user) {
    const rendering *r = user;
    nib_node *block = nib_jinja_parse(j, r->source);
    nib_scope globals = {0};
    set_globals(j, r->input, &globals);
    nib_jinja_resolve(j, block, &globals);
    nib_marked_text result = nib_jinja_evaluate(j, block, &globals);
    bool marked = result.marks ? nib_append(r->marks, (nib_chars){result.marks, result.chars.length})
                               : nib_append_repeated(r->marks, 0, result.chars.length);
    if (!marked || !nib_append(r->text, result.chars))
        nib_jinja_leave(j, nib_out_of_memory(j->err));
}

nib_status nib_template_render(nib_chars source, const nib_template_input *input, nib_char_buffer *text,
                               nib_char_buffer *marks, nib_error *err) {
    if (source.length > LONGEST_SOURCE)
        return nib_fail(err, NIB_UNSUPPORTED, "the chat template has %zu bytes, and the limit is %d", source.length,
                        LONGEST_SOURCE);
    NIB_TRY(nib_utf8_check(source, NIB_BAD_FILE, "the chat template", err));
    uint64_t input_size = 0;
    for (size_t i = 0; i < input->message_count; i++)
        input_size += BYTES_AROUND_MESSAGE + nib_content_of(&input->messages[i]).length;
    rendering r = {.source = source, .input = input, .text = text, .marks = marks};
    return nib_jinja_guard(input_size, render, &r, err);
}
