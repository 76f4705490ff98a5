// Rendering a conversation with the model's template, and encoding it.
#include "chat/prompt.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "chat/messages.h"
#include "chat/reply_grammar.h"
#include "chat/tools.h"
#include "text/stops.h"
#include "tokenizer/tokenizer.h"

// What making a prompt needs, and the prompt does not keep.
typedef struct making {
    nib_arena arena;
    nib_json_budget budget;
    nib_json *variables, **arguments;
    size_t argument_count, argument_capacity;
    nib_template_input input;
    bool has_tools; // or calls, or results
    nib_char_buffer source, text, marks;
} making;

static nib_status read_options(nib_prompt *prompt, const nib_chat_options *theirs, nib_error *err) {
    nib_chat_options *o = &prompt->options;
    if (theirs)
        NIB_TRY(NIB_READ_STRUCT(nib_chat_options, o, theirs, err));
    if ((unsigned)o->tool_choice > NIB_TOOLS_REQUIRED || (unsigned)o->thinking > NIB_THINKING_OFF)
        return nib_fail(err, NIB_UNSUPPORTED, "nibble %s does not know that tool_choice or thinking", nib_version());
    prompt->stops = nib_arena_alloc(&prompt->arena, (uint64_t)o->stop_count * sizeof *prompt->stops, UINT64_MAX);
    for (uint32_t i = 0; prompt->stops && i < o->stop_count; i++) {
        nib_chars stop = nib_chars_of("");
        if (o->stops && o->stops[i])
            stop = o->stop_lengths ? (nib_chars){o->stops[i], o->stop_lengths[i]} : nib_chars_of(o->stops[i]);
        NIB_TRY(nib_stop_check(stop, i, err));
        char *copy = nib_arena_alloc(&prompt->arena, stop.length, UINT64_MAX);
        if (!copy)
            return nib_out_of_memory(err);
        prompt->stops[i] = (nib_chars){memcpy(copy, stop.bytes, stop.length), stop.length};
    }
    return prompt->stops ? NIB_OK : nib_out_of_memory(err);
}

// Arguments that are no JSON object go to the template as the text that they are.
static nib_status parse_arguments(making *m, const nib_tool_call *call, nib_error *err) {
    if (!nib_reserve((void *)&m->arguments, &m->argument_capacity, m->argument_count + 1, sizeof(nib_json *)))
        return nib_out_of_memory(err);
    const nib_json *value;
    nib_chars text = nib_chars_of(call->arguments && *call->arguments ? call->arguments : "{}");
    nib_status status =
        nib_json_text_parse(&m->budget, text, "a call's arguments", &m->arguments[m->argument_count++], &value, err);
    return status == NIB_BAD_ARGUMENT ? NIB_OK : status;
}

static nib_status gather_input(nib_prompt *prompt, const nib_message *theirs, size_t count, making *m, nib_error *err) {
    const nib_chat_options *o = &prompt->options;
    nib_message *messages;
    NIB_TRY(nib_messages_read(theirs, count, &messages, &m->arena, err));
    if (o->continues && (strcmp(messages[count - 1].role, "assistant") != 0 || messages[count - 1].call_count))
        return nib_fail(err, NIB_BAD_ARGUMENT,
                        "only a last message that is the assistant's, with no calls, can be continued");
    NIB_TRY(nib_read_tools(prompt, &m->budget, err));
    m->input = (nib_template_input){.messages = messages,
                                    .message_count = count,
                                    .add_generation_prompt = !o->no_reply && !o->continues,
                                    .continues = o->continues,
                                    .tools = prompt->parsed_tools,
                                    .sets_thinking = o->thinking != NIB_THINKING_USUAL,
                                    .enable_thinking = o->thinking == NIB_THINKING_ON};
    if (o->variables)
        NIB_TRY(nib_json_text_parse(&m->budget, nib_chars_of(o->variables), "the template's variables", &m->variables,
                                    &m->input.variables, err));
    if (o->variables && nib_json_kind_of(m->input.variables) != NIB_JSON_OBJECT)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the template's variables need to be a JSON object");
    for (const nib_message *message = messages; message < messages + count; message++)
        for (size_t i = 0; i < message->call_count; i++)
            NIB_TRY(parse_arguments(m, &message->calls[i], err));
    m->input.arguments = (const nib_json *const *)m->arguments;
    m->input.json_bytes = m->budget.used.bytes;
    for (size_t i = 0; i < NIB_NAMED_TOKEN_COUNT; i++)
        m->input.named_tokens[i] = nib_spelling_of(&prompt->tokenizer->encoder.vocabulary, prompt->tokenizer->named[i]);
    return NIB_OK;
}

static nib_status choose_template(nib_prompt *prompt, making *m, nib_error *err) {
    const nib_tokenizer *tokenizer = prompt->tokenizer;
    m->has_tools = m->input.tools || m->argument_count;
    for (size_t i = 0; i < m->input.message_count; i++)
        m->has_tools |= strcmp(m->input.messages[i].role, "tool") == 0;
    nib_chars template = nib_contents(m->input.tools && tokenizer->tool_template.length ? &tokenizer->tool_template
                                                                                        : &tokenizer->chat_template);
    if (template.length == 0)
        return nib_fail(err, NIB_UNSUPPORTED, "the model has no chat template");
    bool adapts = m->has_tools && !nib_template_takes_tools(template);
    prompt->calls = nib_call_format_of(adapts ? nib_chars_of(nib_tool_adapter) : template);
    prompt->reasoning = nib_reasoning_format_of(template);
    bool is_copied =
        nib_append(&m->source, nib_chars_of(adapts ? nib_tool_adapter : "")) && nib_append(&m->source, template);
    return is_copied ? NIB_OK : nib_out_of_memory(err);
}

// Takes `end`, and any white space after it, off the text.
static bool take_end(nib_chars *text, const char *end) {
    while (text->length && (uint8_t)text->bytes[text->length - 1] <= ' ')
        text->length--;
    bool is_there = text->length >= strlen(end) && nib_chars_at(*text, text->length - strlen(end), nib_chars_of(end));
    text->length -= is_there ? strlen(end) : 0;
    return is_there;
}

// Many templates open the reasoning themselves, and some close it too.
static nib_reasoning_start find_reasoning_start(const nib_reasoning_format *format, const making *m) {
    if (m->input.continues) {
        nib_chars said = nib_content_of(&m->input.messages[m->input.message_count - 1]);
        bool is_open = nib_chars_find(said, 0, nib_chars_of(format->open)) != SIZE_MAX &&
                       nib_chars_find(said, 0, nib_chars_of(format->close)) == SIZE_MAX;
        return is_open ? NIB_IS_REASONING : NIB_HAS_REASONED;
    }
    nib_chars text = nib_contents(&m->text);
    bool is_closed = take_end(&text, format->close);
    if (!take_end(&text, format->open) || m->marks.bytes[text.length])
        return NIB_MAY_REASON;
    return is_closed ? NIB_HAS_REASONED : NIB_IS_REASONING;
}

static nib_status settle_reasoning(nib_prompt *prompt, making *m, nib_error *err) {
    prompt->reasoning_start = find_reasoning_start(prompt->reasoning, m);
    bool is_off = prompt->options.thinking == NIB_THINKING_OFF;
    if (prompt->reasoning_start == NIB_MAY_REASON && is_off && prompt->options.constraint)
        prompt->reasoning_start = NIB_HAS_REASONED; // whatever comes is the answer
    if (prompt->reasoning_start != NIB_IS_REASONING || !is_off || m->input.continues)
        return NIB_OK;
    prompt->reasoning_start = NIB_HAS_REASONED; // its template has no switch
    bool is_closed = nib_append(&m->text, nib_chars_of(prompt->reasoning->close)) &&
                     nib_append(&m->text, nib_chars_of("\n\n")) &&
                     nib_append_repeated(&m->marks, 0, m->text.length - m->marks.length);
    return is_closed ? NIB_OK : nib_out_of_memory(err);
}

static nib_status ensure_beginning(const nib_tokenizer *tokenizer, nib_token_list *list, nib_error *err) {
    if (!tokenizer->chat_needs_prefix || (list->count > 0 && list->ids[0] == tokenizer->named[NIB_BOS]))
        return NIB_RESERVE(list->ids, list->capacity, 1) ? NIB_OK : nib_out_of_memory(err);
    NIB_TRY(nib_token_list_add(list, 0, err));
    memmove(list->ids + 1, list->ids, (list->count - 1) * sizeof *list->ids);
    list->ids[0] = tokenizer->named[NIB_BOS];
    return NIB_OK;
}

// Clients may leave out a tool's description and parameters. Some templates fail then, and the others show what is
// there.
static nib_status render(making *m, nib_error *err) {
    nib_status status = nib_template_render(nib_contents(&m->source), &m->input, &m->text, &m->marks, err);
    if (status == NIB_OK || status == NIB_NO_MEMORY || !m->input.tools)
        return status;
    m->input.completes_tools = true;
    return nib_template_render(nib_contents(&m->source), &m->input, &m->text, &m->marks, err);
}

static nib_status make(nib_prompt *prompt, const nib_message *messages, size_t count, making *m, nib_error *err) {
    NIB_TRY(gather_input(prompt, messages, count, m, err));
    NIB_TRY(choose_template(prompt, m, err));
    NIB_TRY(render(m, err));
    if (prompt->reasoning)
        NIB_TRY(settle_reasoning(prompt, m, err));
    prompt->tokens.limit = prompt->options.most_tokens;
    NIB_TRY(nib_encoder_run(&prompt->tokenizer->encoder, (nib_marked_text){nib_contents(&m->text), m->marks.bytes},
                            NIB_TOKEN_CONTROL | NIB_TOKEN_MARKER | (m->has_tools ? NIB_TOKEN_TOOL_TAG : 0),
                            &prompt->tokens, err));
    NIB_TRY(ensure_beginning(prompt->tokenizer, &prompt->tokens, err));
    return prompt->options.only_encodes ? NIB_OK : nib_constrain_reply(prompt, err);
}

static void free_making(making *m) {
    for (size_t i = 0; i < m->argument_count; i++)
        nib_json_free(m->arguments[i]);
    free((void *)m->arguments);
    nib_json_free(m->variables);
    nib_arena_free(&m->arena);
    free(m->source.bytes);
    free(m->text.bytes);
    free(m->marks.bytes);
}

nib_status nib_prompt_create(const nib_tokenizer *tokenizer, const nib_message *messages, size_t message_count,
                             const nib_chat_options *options, nib_prompt **prompt, nib_error *err) {
    if (prompt)
        *prompt = NULL;
    if (!tokenizer || !prompt)
        return nib_fail(err, NIB_BAD_ARGUMENT,
                        tokenizer ? "there is no place for the prompt" : "the tokenizer is NULL");
    nib_prompt *made = NIB_NEW(nib_prompt, 1);
    if (!made)
        return nib_out_of_memory(err);
    made->tokenizer = tokenizer;
    making m = {.budget = nib_request_budget()};
    nib_status status = read_options(made, options, err);
    if (status == NIB_OK)
        status = make(made, messages, message_count, &m, err);
    free_making(&m);
    if (status == NIB_OK)
        *prompt = made;
    else
        nib_prompt_destroy(made);
    return status;
}

void nib_prompt_destroy(nib_prompt *prompt) {
    if (!prompt)
        return;
    nib_constraint_destroy(prompt->constraint);
    nib_json_free(prompt->parsed_tools);
    nib_arena_free(&prompt->arena);
    free(prompt->tokens.ids);
    free(prompt);
}

const nib_token *nib_prompt_tokens(const nib_prompt *prompt, size_t *count) {
    *count = prompt->tokens.count;
    return prompt->tokens.ids;
}

const nib_constraint *nib_prompt_constraint(const nib_prompt *prompt) {
    return prompt->constraint;
}

nib_status nib_encode_chat(const nib_tokenizer *tokenizer, const nib_message *messages, size_t message_count,
                           uint32_t flags, nib_token **tokens, size_t *count, nib_error *err) {
    return nib_encode_chat_at_most(tokenizer, messages, message_count, flags, 0, tokens, count, err);
}

nib_status nib_encode_chat_at_most(const nib_tokenizer *tokenizer, const nib_message *messages, size_t message_count,
                                   uint32_t flags, size_t most_tokens, nib_token **tokens, size_t *count,
                                   nib_error *err) {
    NIB_TRY(nib_check_encoding(tokenizer, flags & ~(uint32_t)NIB_CHAT_NO_REPLY, tokens, count, err));
    nib_chat_options options = {
        .struct_size = sizeof options, .most_tokens = most_tokens, .no_reply = flags & NIB_CHAT_NO_REPLY};
    nib_prompt *prompt;
    NIB_TRY(nib_prompt_create(tokenizer, messages, message_count, &options, &prompt, err));
    *tokens = prompt->tokens.ids;
    *count = prompt->tokens.count;
    prompt->tokens.ids = NULL;
    nib_prompt_destroy(prompt);
    return NIB_OK;
}
