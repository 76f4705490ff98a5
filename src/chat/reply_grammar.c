#include "chat/reply_grammar.h"

#include <stdio.h>

#include "chat/constraint.h"
#include "text/schema/keywords.h"
#include "text/schema/objects.h"
#include "text/schema/values.h"
#include "tokenizer/tokenizer.h"

enum { MOST_FREED_TOOLS = 16 }; // each costs another try

typedef struct building {
    nib_prompt *prompt;
    nib_constraint_source answer;
    nib_tool *tool; // whose schema is being read
    char subject[160];
} building;

static void *keep(nib_compiler *c, nib_prompt *prompt, size_t size) {
    void *memory = nib_arena_alloc(&prompt->arena, size, UINT64_MAX);
    if (!memory)
        nib_compiler_lacks_memory(c);
    return memory;
}

static void note_parameters(nib_compiler *c, nib_prompt *prompt, nib_tool *tool, nib_term *arguments) {
    nib_cases cases = nib_cases_of(c, arguments);
    for (const nib_case *one = cases.items; one < cases.items + cases.count; one++) {
        for (size_t i = 0; i < one->fact_count; i++) {
            nib_term_kind kind = nib_kind_of_term(one->facts[i]);
            nib_interned *name =
                kind == NIB_TERM_PROPERTY || kind == NIB_TERM_REQUIRED ? nib_term_part(one->facts[i], 0) : NULL;
            if (!name || (*nib_memo(c, NIB_INTERN(c, NIB_TAG_MEMBER, nib_word_of(tool), nib_word_of(name))))++)
                continue;
            nib_chars text = nib_interned_text(name);
            text.bytes = memcpy(keep(c, prompt, text.length), text.bytes, text.length);
            nib_parameter *parameter = keep(c, prompt, sizeof *parameter);
            *parameter = (nib_parameter){text, nib_types_of_member(c, arguments, name), tool->parameters};
            tool->parameters = parameter;
        }
    }
}

static nib_place arguments_rule(nib_compiler *c, building *b, nib_tool *tool) {
    const nib_notation *notation = b->prompt->calls->notation;
    b->tool = tool;
    snprintf(b->subject, sizeof b->subject, "the schema of the tool %.*s", NIB_QUOTED(tool->name));
    c->subject = b->subject;
    nib_term *term = !tool->schema   ? NIB_INTERN(c, NIB_TERM_MOST, NIB_IS_OBJECT, 0)
                     : tool->is_free ? nib_term_true(c)
                                     : nib_term_of_schema(c, tool->schema);
    term = nib_term_and(c, nib_term_types(c, NIB_IS_OBJECT), term);
    if (nib_term_is_impossible(c, term))
        nib_compiler_fail(c, NIB_BAD_ARGUMENT, "allows no object");
    tool->parameters = NULL;
    if (notation->bare_string_end)
        note_parameters(c, b->prompt, tool, term);
    nib_place rule = nib_value_rule(c, notation, term);
    b->tool = NULL;
    c->subject = "the list of tools";
    return rule;
}

static nib_place then_optional(nib_compiler *c, const char *markup, nib_place next) {
    return markup ? nib_then_markup(c, markup, next) : next;
}

static nib_place then_spelling(nib_compiler *c, const char *spelling, const nib_tool *tool, nib_place arguments,
                               nib_place next) {
    const char *field = strchr(spelling, '%');
    if (!field)
        return nib_then_markup(c, spelling, next);
    next = then_spelling(c, field + 2, tool, arguments, next);
    if (field[1] == 'n')
        next = nib_then_text(c, tool->name, next);
    else if (field[1] == 'a')
        next = nib_then_call(c, arguments, next);
    else
        next = nib_then_language(c, nib_pattern_whole(c, nib_chars_of("[a-zA-Z0-9]{9}")), NIB_LAST_CHARACTER, next);
    size_t length = (size_t)(field - spelling);
    return nib_then_markup(c, memcpy(NIB_MAKE(c, char, length + 1), spelling, length), next);
}

// What follows a trigger.
static nib_place calls(nib_compiler *c, building *b) {
    const nib_prompt *prompt = b->prompt;
    const nib_call_format *format = prompt->calls;
    nib_place call = nib_new_place(c), after = nib_new_place(c);
    for (nib_tool *tool = prompt->tools; tool < prompt->tools + prompt->tool_count; tool++) {
        nib_place arguments = arguments_rule(c, b, tool);
        for (const char *const *spelling = format->calls; *spelling; spelling++)
            nib_connect(c, call, then_spelling(c, *spelling, tool, arguments, after));
    }
    nib_connect(c, after, then_optional(c, format->closing, NIB_RETURN));
    if (format->separator && !prompt->options.one_call)
        nib_connect(c, after, nib_then_markup(c, format->separator, call));
    if (!format->opening)
        return call;
    nib_place opening = nib_then_markup(c, format->opening, call);
    return nib_either(c, opening, nib_then_markup(c, " ", opening)); // as SentencePiece has it after a control token
}

static nib_language *any_marker(nib_compiler *c, const char *const *markers, nib_language *next) {
    nib_words each = {0};
    for (; *markers; markers++)
        nib_words_add(c, &each, nib_word_of(nib_language_markup(c, nib_chars_of(*markers), next)));
    return nib_language_any_of(c, &each);
}

// Any text that ends where the first of the markers does.
static nib_language *up_to(nib_compiler *c, const char *const *markers) {
    nib_language *more = nib_language_range(c, 0, NIB_LAST_SYMBOL, nib_language_anything(c));
    return nib_language_and(c, nib_language_search(c, any_marker(c, markers, nib_language_end(c))),
                            nib_language_not(c, nib_language_search(c, any_marker(c, markers, more))));
}

// The texts in which no call begins.
static nib_language *free_text(nib_compiler *c, const nib_prompt *prompt) {
    nib_language *anything = nib_language_anything(c);
    if (!prompt->calls->is_bare)
        return nib_language_not(c, nib_language_search(c, any_marker(c, prompt->calls->triggers, anything)));
    nib_words names = {0};
    for (size_t i = 0; i < prompt->tool_count; i++)
        nib_words_add(
            c, &names,
            nib_word_of(nib_language_text(c, prompt->tools[i].name, nib_language_range(c, '"', '"', anything))));
    nib_language *spaced = nib_language_loop(c),
                 *call = any_marker(c, prompt->calls->triggers, nib_language_any_of(c, &names));
    return nib_language_not(
        c, nib_language_define(spaced, nib_language_or(c, call, nib_language_range(c, 0, ' ', spaced))));
}

static nib_place after_reasoning(nib_compiler *c, building *b) {
    const nib_prompt *prompt = b->prompt;
    bool must_call = prompt->options.tool_choice == NIB_TOOLS_REQUIRED;
    nib_place start = nib_new_place(c);
    if (b->answer.kind && !must_call) {
        const char *heading = prompt->reasoning && !prompt->options.continues ? prompt->reasoning->headings[0] : NULL;
        nib_connect(c, start, then_optional(c, heading, nib_constraint_rule(c, &b->answer)));
    }
    if (prompt->tool_count == 0)
        return start;
    bool is_free = !b->answer.kind && !must_call;
    const char *const *triggers = prompt->calls->triggers;
    nib_language *lead =
        is_free && !prompt->calls->is_bare ? up_to(c, triggers) : any_marker(c, triggers, nib_language_end(c));
    nib_connect(c, start, nib_then_language(c, lead, NIB_LAST_SYMBOL, calls(c, b)));
    if (is_free)
        nib_connect(c, start, nib_then_language(c, free_text(c, prompt), NIB_LAST_SYMBOL, NIB_RETURN));
    return start;
}

static nib_place build_reply(nib_compiler *c, void *user) {
    building *b = user;
    const nib_prompt *prompt = b->prompt;
    nib_place rest = after_reasoning(c, b), start = rest;
    if (prompt->reasoning && prompt->reasoning_start != NIB_HAS_REASONED) {
        nib_language *thought = up_to(c, (const char *[]){prompt->reasoning->close, NULL});
        nib_place after = prompt->reasoning->headings[0] || nib_answer_is_exact(prompt)
                              ? then_optional(c, prompt->reasoning->gap, rest)
                              : nib_then_space(c, rest);
        start = nib_then_language(c, thought, NIB_LAST_SYMBOL, after);
        if (prompt->reasoning_start == NIB_MAY_REASON)
            start = prompt->options.thinking == NIB_THINKING_OFF
                        ? rest
                        : nib_either(c, rest, nib_then_markup(c, prompt->reasoning->open, start));
    }
    // The model starts a text with a space, which decoding drops.
    bool drops_space = prompt->tokenizer->decoding.strip_space && !prompt->options.continues;
    return drops_space ? nib_either(c, start, nib_then_markup(c, " ", start)) : start;
}

static nib_status build(building *b, nib_error *err) {
    for (size_t freed = 0;; freed++) {
        nib_status status = nib_constraint_build(b->prompt->tokenizer, build_reply, b, &b->prompt->constraint, err);
        if (!status || status == NIB_NO_MEMORY || !b->tool || !b->tool->may_be_free || freed == MOST_FREED_TOOLS)
            return status;
        b->tool->is_free = true;
    }
}

nib_status nib_constrain_reply(nib_prompt *prompt, nib_error *err) {
    building b = {.prompt = prompt};
    const nib_chat_options *options = &prompt->options;
    nib_status status = options->constraint
                            ? nib_constraint_read(options->constraint, options->constraint_source, &b.answer, err)
                            : NIB_OK;
    if (prompt->reasoning && prompt->reasoning_start == NIB_MAY_REASON)
        b.answer.barred_start = prompt->reasoning->open;
    if (status == NIB_OK && (options->constraint || prompt->tool_count))
        status = build(&b, err);
    nib_json_free(b.answer.parsed);
    return status;
}
