#include "serve/chat.h"

#include <string.h>

#include "common/report.h"
#include "serve/fields.h"
#include "serve/messages.h"

static bool ask_for(asked_constraint *asked, nib_constraint_kind kind, json_object *value, const char *param,
                    refusal *why) {
    if (!value || json_is_text(value, ""))
        return true;
    if (asked->kind)
        return refuse(why, BAD_REQUEST, param, "a reply cannot keep to both '%s' and '%s'", asked->param, param);
    bool is_json = kind == NIB_CONSTRAINT_SCHEMA || kind == NIB_CONSTRAINT_CHOICES;
    const char *text = json_get_text(value);
    if (text ? strlen(text) < json_get_length(value) : !is_json)
        return refuse(why, BAD_REQUEST, param, "'%s' needs to be a string, with no NUL", param);
    *asked = (asked_constraint){kind, text ? text : json_print(value, false), param};
    return asked->source || refuse_for_memory(why);
}

static bool read_response_format(json_object *format, asked_constraint *asked, refusal *why) {
    static const char param[] = "response_format";
    json_object *type = json_get(format, "type"), *schema = json_get(json_get(format, "json_schema"), "schema");
    schema = schema ? schema : json_get(format, "schema");
    if (!format || json_is_text(type, "text"))
        return true;
    if (!json_is_text(type, "json_object") && !(json_is_text(type, "json_schema") && schema))
        return refuse(why, BAD_REQUEST, param, "'%s' needs the type text, json_object, or json_schema with a 'schema'",
                      param);
    if (schema)
        return ask_for(asked, NIB_CONSTRAINT_SCHEMA, schema, param, why);
    *asked = (asked_constraint){NIB_CONSTRAINT_SCHEMA, "{\"type\": \"object\"}", param};
    return true;
}

// Beside OpenAI's, these are llama.cpp's and vLLM's names.
bool constraint_read(json_object *body, asked_constraint *asked, refusal *why) {
    static const struct {
        const char *key, *inner_key;
        nib_constraint_kind kind;
    } ways[] = {
        {"json_schema", NULL, NIB_CONSTRAINT_SCHEMA},        {"grammar", NULL, NIB_CONSTRAINT_GBNF},
        {"guided_json", "json", NIB_CONSTRAINT_SCHEMA},      {"guided_regex", "regex", NIB_CONSTRAINT_REGEX},
        {"guided_choice", "choice", NIB_CONSTRAINT_CHOICES}, {"guided_grammar", "grammar", NIB_CONSTRAINT_GBNF}};
    *asked = (asked_constraint){0};
    json_object *structured = json_get(body, "structured_outputs");
    bool is_read = read_response_format(json_get(body, "response_format"), asked, why), is_found = !structured;
    for (size_t i = 0; is_read && i < COUNT(ways); i++) {
        json_object *inner = ways[i].inner_key ? json_get(structured, ways[i].inner_key) : NULL;
        is_found = is_found || inner;
        is_read = ask_for(asked, ways[i].kind, json_get(body, ways[i].key), ways[i].key, why) &&
                  ask_for(asked, ways[i].kind, inner, "structured_outputs", why);
    }
    return is_read && (is_found || refuse(why, BAD_REQUEST, "structured_outputs",
                                          "'structured_outputs' needs json, regex, choice or grammar"));
}

static bool read_tools(json_object *body, nib_chat_options *options, refusal *why) {
    json_object *tools = json_get(body, "tools"), *choice = json_get(body, "tool_choice");
    bool is_parallel = true;
    if (!read_flag(body, "parallel_tool_calls", &is_parallel, why))
        return false;
    options->one_call = !is_parallel;
    options->tool_name = json_get_text(json_get(json_get(choice, "function"), "name"));
    options->tool_choice = json_is_text(choice, "none")       ? NIB_TOOLS_NONE
                           : json_is_text(choice, "required") ? NIB_TOOLS_REQUIRED
                                                              : NIB_TOOLS_AUTO;
    if (choice && !options->tool_name && !options->tool_choice && !json_is_text(choice, "auto"))
        return refuse(why, BAD_REQUEST, "tool_choice",
                      "'tool_choice' needs to be none, auto, required, or a function with a name");
    if ((options->tool_name || options->tool_choice == NIB_TOOLS_REQUIRED) && !json_count_items(tools))
        return refuse(why, BAD_REQUEST, "tool_choice", "'tool_choice' asks for a call, and there are no 'tools'");
    return !tools || (options->tools = json_print(tools, false)) || refuse_for_memory(why);
}

// The effort becomes one of the template's variables.
static bool read_variables(json_object *body, nib_chat_options *options, refusal *why) {
    static const char key[] = "chat_template_kwargs";
    const char *effort = NULL;
    if (!read_text(body, "reasoning_effort", &effort, why))
        return false;
    if (json_get(body, key) && !json_object_is_type(json_get(body, key), json_type_object))
        return refuse(why, BAD_REQUEST, key, "'%s' needs to be an object", key);
    if (effort)
        options->thinking = strcmp(effort, "none") == 0 ? NIB_THINKING_OFF : NIB_THINKING_ON;
    if (!json_get(body, key) && !JSON_ADD(body, {key, json_object_new_object()}))
        return refuse_for_memory(why);
    if (options->thinking == NIB_THINKING_ON &&
        !copy_field(body, "reasoning_effort", json_get(body, key), "reasoning_effort"))
        return refuse_for_memory(why);
    return (options->variables = json_print(json_get(body, key), false)) || refuse_for_memory(why);
}

// The library's message starts with what is at fault.
static const char *param_at_fault(const nib_error *err, const asked_constraint *asked) {
    static const char *const of_messages[] = {"message ", "only a last", "the chat template", "the model",
                                              "a conversation"};
    for (size_t i = 0; i < COUNT(of_messages); i++)
        if (strncmp(err->message, of_messages[i], strlen(of_messages[i])) == 0)
            return "messages";
    return err->status == NIB_CONTEXT_FULL ? "messages"
           : strstr(err->message, "tool")  ? "tools"
           : asked->kind                   ? asked->param
                                           : "messages";
}

bool chat_read(const served_model *model, json_object *body, nib_chat_options options, nib_prompt **prompt,
               refusal *why) {
    asked_constraint asked;
    message_list messages = {0};
    bool opens_reply = true;
    bool is_read = read_flag(body, "add_generation_prompt", &opens_reply, why) &&
                   read_flag(body, "continue_final_message", &options.continues, why) &&
                   read_tools(body, &options, why) && read_variables(body, &options, why) &&
                   constraint_read(body, &asked, why) && messages_read(json_get(body, "messages"), &messages, why) &&
                   (model->tokenizer || refuse(why, BAD_REQUEST, "messages",
                                               "the model has no tokenizer: send token ids to /v1/completions"));
    if (is_read) {
        nib_error err;
        options.struct_size = sizeof options;
        options.no_reply = !opens_reply;
        options.inline_reasoning = model->inlines_reasoning;
        options.most_tokens = prompt_most_counted(model);
        options.constraint = asked.kind;
        options.constraint_source = asked.source;
        if (nib_prompt_create(model->tokenizer, messages.items, messages.count, &options, prompt, &err))
            is_read = prompt_refuse(model, &err, param_at_fault(&err, &asked), why);
    }
    messages_free(&messages);
    return is_read;
}
