// Matching a call's arguments to the parameters of a builtin.
#include "text/jinja/builtin.h"

const nib_builtin *nib_builtin_find(const nib_builtin *table, nib_chars name) {
    for (; name.length > 0 && table->name; table++)
        if (table->name[0] == name.bytes[0] && nib_chars_are(name, table->name))
            return table;
    return NULL;
}

nib_arguments nib_arguments_over(nib_value *positional, size_t count) {
    return (nib_arguments){.positional = nib_value_over(NIB_VALUE_TUPLE, positional, count),
                           .keywords = {.kind = NIB_VALUE_DICT}};
}

nib_value nib_arguments_shift(nib_arguments *arguments) {
    if (arguments->positional.count == 0)
        return (nib_value){.kind = NIB_VALUE_OMITTED};
    arguments->positional.count--;
    return *arguments->positional.items++;
}

nib_arguments nib_arguments_copy(nib_jinja *j, nib_arguments arguments) {
    return (nib_arguments){.positional = nib_value_tuple(j, arguments.positional.items, arguments.positional.count),
                           .keywords = nib_dict_copy(j, arguments.keywords)};
}

void nib_refuse_keywords(nib_jinja *j, const nib_call *call) {
    if (call->given.keywords.count > 0)
        nib_jinja_fail(j, "\"%s\" takes no arguments by keyword", call->builtin->name);
}

int64_t nib_integer_or(nib_jinja *j, nib_value argument, int64_t usual) {
    return argument.kind == NIB_VALUE_OMITTED ? usual : nib_value_as_integer(j, argument);
}

static void match_arguments(nib_jinja *j, nib_call *call, const char *parameters) {
    nib_arguments left = call->given;
    size_t keywords_used = 0;
    for (nib_value *argument = call->arguments; *parameters && *parameters != '/'; argument++) {
        nib_chars name = {parameters, strcspn(parameters, "? ")};
        *argument = nib_arguments_shift(&left);
        const nib_value *named = nib_dict_find(j, left.keywords, nib_value_trusted(name));
        if (named && argument->kind == NIB_VALUE_OMITTED) {
            *argument = *named;
            keywords_used++;
        }
        parameters += name.length;
        if (argument->kind == NIB_VALUE_OMITTED && *parameters != '?')
            nib_jinja_fail(j, "\"%s\" needs the argument \"%.*s\"", call->builtin->name, NIB_QUOTED(name));
        parameters += strspn(parameters, "? ");
    }
    if (*parameters == '/')
        nib_refuse_keywords(j, call);
    if (left.positional.count > 0 || keywords_used < left.keywords.count)
        nib_jinja_fail(j, "\"%s\" gets an argument that it does not take", call->builtin->name);
}

nib_value nib_builtin_call(nib_jinja *j, const nib_builtin *builtin, nib_value subject, nib_arguments arguments) {
    if (!builtin->run)
        nib_jinja_fail(j, "\"%s\" is not supported", builtin->name);
    nib_call call = {.builtin = builtin, .subject = subject, .given = arguments};
    const char *parameters = builtin->parameters ? builtin->parameters : "";
    nib_jinja_spend(j, 1);
    if (*parameters != '*')
        match_arguments(j, &call, parameters);
    return builtin->run(j, &call);
}

nib_value nib_call_lazily(nib_jinja *j, const nib_call *call,
                          bool (*next)(nib_jinja *j, nib_generator *self, nib_value *item)) {
    nib_lazy_call *lazy = NIB_JINJA_NEW(j, nib_lazy_call, 1);
    *lazy = (nib_lazy_call){.generator = {.next = next, .from = {.source = call->subject}}, .call = *call};
    lazy->call.given = nib_arguments_copy(j, call->given);
    return (nib_value){.kind = NIB_VALUE_GENERATOR, .generator = &lazy->generator};
}
