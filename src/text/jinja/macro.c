// Matching a call's arguments to the parameters of a macro.
#include "text/jinja/builtin.h"
#include "text/jinja/syntax.h"

// Removes an argument from keywords that are the call's own, and returns it, or NIB_VALUE_OMITTED if there is none.
static nib_value take_keyword(nib_jinja *j, nib_value *keywords, nib_chars name) {
    nib_value *found = nib_dict_find(j, *keywords, nib_value_trusted(name));
    if (!found)
        return (nib_value){.kind = NIB_VALUE_OMITTED};
    nib_value value = *found, *end = keywords->items + 2 * keywords->count--;
    nib_jinja_spend(j, (uint64_t)(end - found));
    memmove(found - 1, found + 1, (size_t)(end - found - 1) * sizeof value);
    return value;
}

void nib_macro_bind(nib_jinja *j, const nib_node *macro, nib_arguments arguments, nib_scope *scope) {
    for (const nib_node *parameter = macro->a; parameter; parameter = parameter->next) {
        nib_value value = nib_arguments_shift(&arguments);
        if (value.kind == NIB_VALUE_OMITTED)
            value = take_keyword(j, &arguments.keywords, parameter->text);
        nib_scope_set(j, scope, parameter->text, value);
    }
    if (macro->reads_caller) {
        nib_chars name = nib_chars_of("caller");
        nib_value caller = take_keyword(j, &arguments.keywords, name);
        nib_scope_set(j, scope, name, nib_value_is(caller, NIB_ABSENT) ? nib_value_undefined(name) : caller);
    }
    if (macro->reads_varargs)
        nib_scope_set(j, scope, nib_chars_of("varargs"),
                      nib_value_tuple(j, arguments.positional.items, arguments.positional.count));
    else if (arguments.positional.count > 0)
        nib_jinja_fail(j, "the macro \"%.*s\" gets too many arguments", NIB_QUOTED(macro->text));
    if (macro->reads_kwargs)
        nib_scope_set(j, scope, nib_chars_of("kwargs"), nib_dict_copy(j, arguments.keywords));
    else if (arguments.keywords.count > 0)
        nib_jinja_fail(j, "the macro \"%.*s\" does not take the argument \"%.*s\", or gets it twice",
                       NIB_QUOTED(macro->text), NIB_QUOTED(arguments.keywords.items[0].string.chars));
}
