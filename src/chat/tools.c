#include "chat/tools.h"

#include "base/error.h"

enum { MOST_TOOLS = 1024, LONGEST_NAME = 128 };

// Every format has to be able to write it as it is.
static bool is_good_name(nib_chars name) {
    for (size_t i = 0; i < name.length; i++)
        if ((uint8_t)name.bytes[i] < ' ' || strchr("\"\\<>()[]{}", name.bytes[i]))
            return false;
    return name.length > 0 && name.length <= LONGEST_NAME;
}

static nib_status read_tool(const nib_json *given, size_t index, nib_tool *tool, nib_error *err) {
    const nib_json *function = nib_json_get(given, "function") ? nib_json_get(given, "function") : given;
    const nib_json *type = nib_json_get(given, "type"), *strict = nib_json_get(function, "strict");
    if (type && !nib_json_equals(type, "function"))
        return nib_fail(err, NIB_UNSUPPORTED, "tool %zu has the type \"%.*s\", and only functions can be called", index,
                        NIB_QUOTED(nib_json_chars(type)));
    *tool = (nib_tool){.name = nib_json_chars(nib_json_get(function, "name")),
                       .schema = nib_json_get(function, "parameters"),
                       .may_be_free = nib_json_kind_of(strict) == NIB_JSON_BOOL && !nib_json_is_true(strict)};
    if (nib_json_kind_of(tool->schema) == NIB_JSON_NULL)
        tool->schema = NULL;
    if (!is_good_name(tool->name))
        return nib_fail(err, NIB_BAD_ARGUMENT,
                        "tool %zu needs a name of 1 to %d bytes, with no brackets, quotes or control characters", index,
                        LONGEST_NAME);
    return NIB_OK;
}

static nib_status read_list(nib_prompt *prompt, const nib_json *list, nib_error *err) {
    size_t count = nib_json_count(list);
    if (nib_json_kind_of(list) != NIB_JSON_ARRAY || count > MOST_TOOLS)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the tools need to be a JSON array of up to %d", MOST_TOOLS);
    prompt->tools = nib_arena_alloc(&prompt->arena, count * sizeof(nib_tool), UINT64_MAX);
    if (!prompt->tools)
        return nib_out_of_memory(err);
    for (nib_tool *tool = prompt->tools; tool < prompt->tools + count; tool++) {
        NIB_TRY(read_tool(nib_json_at(list, prompt->tool_count), prompt->tool_count, tool, err));
        for (const nib_tool *earlier = prompt->tools; earlier < tool; earlier++)
            if (nib_chars_equal(earlier->name, tool->name))
                return nib_fail(err, NIB_BAD_ARGUMENT, "two tools have the name %.*s", NIB_QUOTED(tool->name));
        prompt->tool_count++;
    }
    return NIB_OK;
}

static nib_status keep_named(nib_prompt *prompt, nib_error *err) {
    nib_chars name = nib_chars_of(prompt->options.tool_name);
    for (; prompt->tool_count && !nib_chars_equal(prompt->tools->name, name); prompt->tool_count--)
        prompt->tools++;
    if (prompt->tool_count == 0)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the tool that has to be called, %.*s, is not among the tools",
                        NIB_QUOTED(name));
    prompt->tool_count = 1;
    prompt->options.tool_choice = NIB_TOOLS_REQUIRED;
    prompt->options.one_call = true;
    return NIB_OK;
}

nib_status nib_read_tools(nib_prompt *prompt, nib_json_budget *budget, nib_error *err) {
    const nib_chat_options *options = &prompt->options;
    if (options->tools && options->tool_choice != NIB_TOOLS_NONE) {
        const nib_json *list;
        NIB_TRY(nib_json_text_parse(budget, nib_chars_of(options->tools), "the list of tools", &prompt->parsed_tools,
                                    &list, err));
        NIB_TRY(read_list(prompt, list, err));
    }
    if (options->tool_name)
        return keep_named(prompt, err);
    if (prompt->tool_count)
        return NIB_OK;
    nib_json_free(prompt->parsed_tools);
    prompt->parsed_tools = NULL;
    if (options->tool_choice == NIB_TOOLS_REQUIRED)
        return nib_fail(err, NIB_BAD_ARGUMENT, "a call is required, and there are no tools");
    return NIB_OK;
}
