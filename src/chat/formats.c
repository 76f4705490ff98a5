#include "chat/formats.h"

#include "base/arith.h"

#define BRACES .open = "{", .close = "}", .comma = ",", .before_key = "", .after_key = ":", .after_value = ""

static const nib_notation python_values = {BRACES, .quotes = {"\"", "'"}, .has_escapes = true, .is_spaced = true,
                                           .has_python_words = true};

// f(k='v', n=1)
static const nib_notation python_arguments = {.open = "(",
                                              .close = ")",
                                              .comma = ",",
                                              .before_key = "",
                                              .after_key = "=",
                                              .after_value = "",
                                              .quotes = {"\"", "'"},
                                              .nested = &python_values,
                                              .has_escapes = true,
                                              .has_bare_keys = true,
                                              .is_spaced = true,
                                              .has_python_words = true};

static const nib_notation tagged_arguments = {.open = "",
                                              .close = "",
                                              .comma = "",
                                              .before_key = "<parameter=",
                                              .after_key = ">\n",
                                              .after_value = "\n</parameter>\n",
                                              .quotes = {""},
                                              .bare_string_end = "</parameter>",
                                              .nested = &nib_json_notation,
                                              .has_bare_keys = true,
                                              .has_python_words = true};

// {k:<|"|>v<|"|>,n:1}
static const nib_notation gemma_values = {BRACES, .quotes = {"<|\"|>"}, .has_bare_keys = true, .has_sorted_keys = true,
                                          .has_python_words = true};

#define JSON_CALL "{\"name\": \"%n\", \"arguments\": %a"
#define MESSAGE "<|message|>%a"
#define HERMES \
    .triggers = {"<tool_call>"}, .separator = "\n<tool_call>", .calls = {"\n" JSON_CALL "}\n</tool_call>"}, \
    .notation = &nib_json_notation

// The first whose sign is there.
static const nib_call_format call_formats[] = {
    // Gemma 4
    {"<|tool_call>", .triggers = {"<|tool_call>"}, .separator = "<|tool_call>", .calls = {"call:%n%a<tool_call|>"},
     .notation = &gemma_values},
    // gpt-oss, whose recipient may stand before or after the channel
    {"<|channel|>commentary",
     .triggers = {"<|channel|>commentary to=functions.", "<|channel|>analysis to=functions.", " to=functions."},
     .calls = {"%n <|constrain|>json" MESSAGE, "%n<|constrain|>json" MESSAGE, "%n json" MESSAGE, "%n" MESSAGE,
               "%n<|channel|>commentary json" MESSAGE, "%n<|channel|>commentary <|constrain|>json" MESSAGE,
               "%n<|channel|>commentary" MESSAGE},
     .notation = &nib_json_notation},
    // Qwen3.5 and later, and Qwen3-Coder
    {"<parameter=", .triggers = {"<tool_call>"}, .separator = "\n<tool_call>",
     .calls = {"\n<function=%n>\n%a</function>\n</tool_call>"}, .notation = &tagged_arguments},
    // LFM2 and 2.5
    {"List of tools: ", .triggers = {"<|tool_call_start|>"}, .opening = "[", .separator = ", ",
     .closing = "]<|tool_call_end|>", .calls = {"%n%a"}, .notation = &python_arguments},
    // Mistral Small 3.2; Ministral 3; Mistral 7B and Nemo
    {"[CALL_ID]", .triggers = {"[TOOL_CALLS]"}, .separator = "[TOOL_CALLS]",
     .calls = {"%n[CALL_ID]%i[ARGS]%a", "%n[ARGS]%a"}, .notation = &nib_json_notation},
    {"[ARGS]", .triggers = {"[TOOL_CALLS]"}, .separator = "[TOOL_CALLS]", .calls = {"%n[ARGS]%a"},
     .notation = &nib_json_notation},
    {"[TOOL_CALLS]", .triggers = {"[TOOL_CALLS]"}, .opening = "[", .separator = ", ", .closing = "]",
     .calls = {JSON_CALL "}", JSON_CALL ", \"id\": \"%i\"}"}, .notation = &nib_json_notation},
    // Granite 3
    {"<|tool_call|>", .triggers = {"<|tool_call|>"}, .opening = "[", .separator = ", ", .closing = "]",
     .calls = {JSON_CALL "}"}, .notation = &nib_json_notation},
    // Qwen2.5 and 3, Granite 4, SmolLM3 and Hermes
    {"<tool_call>", HERMES},
    // Llama 3
    {"ipython",
     .triggers = {"{\"name\": \"", "<|python_tag|>{\"name\": \"", "{\"type\": \"function\", \"name\": \"",
                  "<|python_tag|>{\"type\": \"function\", \"name\": \""},
     .calls = {"%n\", \"parameters\": %a}"}, .notation = &nib_json_notation, .is_bare = true},
    {"", HERMES},
};

static const nib_reasoning_format reasoning_formats[] = {
    {"<|channel>", .open = "<|channel>thought", .close = "<channel|>"},
    {"<|channel|>analysis", .open = "<|channel|>analysis<|message|>", .close = "<|end|><|start|>assistant",
     .headings = {"<|channel|>final<|message|>", "<|channel|>final <|constrain|>json<|message|>",
                  "<|channel|>final <|constrain|>JSON<|message|>", "<|channel|>commentary<|message|>",
                  "<|end|><|start|>assistant"}},
    {"[THINK]", .open = "[THINK]", .close = "[/THINK]"},
    {"think>", .open = "<think>", .close = "</think>", .gap = "\n\n"},
};

static bool shows(nib_chars template, const char *sign) {
    return nib_chars_find(template, 0, nib_chars_of(sign)) != SIZE_MAX;
}

const nib_call_format *nib_call_format_of(nib_chars template) {
    const nib_call_format *format = call_formats;
    while (!shows(template, format->sign))
        format++;
    return format;
}

const nib_reasoning_format *nib_reasoning_format_of(nib_chars template) {
    for (size_t i = 0; i < NIB_COUNT(reasoning_formats); i++)
        if (shows(template, reasoning_formats[i].sign))
            return &reasoning_formats[i];
    return NULL;
}

bool nib_template_takes_tools(nib_chars template) {
    for (size_t at = 0; (at = nib_chars_find(template, at + 1, nib_chars_of("tools"))) != SIZE_MAX;)
        if (template.bytes[at - 1] == ' ' || template.bytes[at - 1] == '(')
            return true;
    return false;
}

// It has no line feed, so that the template's own lines keep their numbers. Some templates take no system message, and
// need the user and the assistant to take turns.
const char nib_tool_adapter[] =
    "{% set adapted = namespace(messages=[], text='') %}"
    "{% for message in messages %}"
    "{% if loop.first and tools %}"
    "{% set adapted.text = 'You can call these functions:\\n' ~ tools | map('tojson') | join('\\n') ~ "
    "'\\n\\nTo call one, write:\\n<tool_call>\\n{\"name\": \"its name\", \"arguments\": {...}}\\n</tool_call>\\n"
    "Its result comes back between <tool_response> and </tool_response>.\\n\\n' %}"
    "{% endif %}"
    "{% set is_result = message.role == 'tool' %}"
    "{% set adapted.text = adapted.text ~ "
    "('<tool_response>\\n' ~ message.content ~ '\\n</tool_response>' if is_result else message.content) %}"
    "{% for call in message.tool_calls or [] %}"
    "{% set adapted.text = adapted.text ~ ('\\n' if adapted.text else '') ~ "
    "'<tool_call>\\n' ~ call.function | tojson ~ '\\n</tool_call>' %}"
    "{% endfor %}"
    "{% if is_result and not loop.last and loop.nextitem.role in ('tool', 'user') %}"
    "{% set adapted.text = adapted.text ~ '\\n' %}"
    "{% else %}"
    "{% set adapted.messages = adapted.messages + "
    "[{'role': 'user' if is_result else message.role, 'content': adapted.text}] %}"
    "{% set adapted.text = '' %}"
    "{% endif %}"
    "{% endfor %}"
    "{% set messages = adapted.messages %}{{ '' }}";
