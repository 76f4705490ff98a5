// Finding a filter or a test by its name, and the filters and tests that do so themselves.
#include "base/arith.h"
#include "text/jinja/members.h"

static const nib_builtin *find_filter(nib_chars name);
static const nib_builtin *find_test(nib_chars name);

nib_value nib_apply_filter(nib_jinja *j, nib_chars name, nib_value subject, nib_arguments arguments) {
    const nib_builtin *filter = find_filter(name);
    if (!filter || !filter->run)
        nib_jinja_fail(j, "the filter \"%.*s\" is not supported", NIB_QUOTED(name));
    return nib_builtin_call(j, filter, subject, arguments);
}

nib_value nib_apply_test(nib_jinja *j, nib_chars name, nib_value subject, nib_arguments arguments) {
    const nib_builtin *test = find_test(name);
    if (!test)
        nib_jinja_fail(j, "the test \"%.*s\" is not supported", NIB_QUOTED(name));
    return nib_builtin_call(j, test, subject, arguments);
}

// As in Jinja, map and select give nothing for a subject that is false, such as none.
static bool next_of_subject(nib_jinja *j, nib_generator *self, nib_value *item) {
    return nib_value_truth(self->from.source) && nib_cursor_next(j, &self->from, item);
}

static nib_value member_for_map(nib_jinja *j, const nib_call *call) {
    return nib_member_at_path(j, call->subject, call->arguments[0], call->arguments[1]);
}

static bool next_mapped(nib_jinja *j, nib_generator *self, nib_value *item) {
    static const nib_builtin by_attribute = {"map", member_for_map, .parameters = "attribute default?"};
    nib_arguments arguments = ((nib_lazy_call *)self)->call.given;
    nib_value filter = nib_arguments_shift(&arguments), original;
    if (!next_of_subject(j, self, &original))
        return false;
    *item = filter.kind == NIB_VALUE_OMITTED
                ? nib_builtin_call(j, &by_attribute, original, arguments)
                : nib_apply_filter(j, nib_value_as_string(j, filter).chars, original, arguments);
    return true;
}

static nib_value map(nib_jinja *j, const nib_call *call) {
    return nib_call_lazily(j, call, next_mapped);
}

// The variants of select.
enum { REJECTS = 1, BY_ATTRIBUTE = 2 };

static bool next_selected(nib_jinja *j, nib_generator *self, nib_value *item) {
    const nib_call *call = &((nib_lazy_call *)self)->call;
    bool rejects = call->builtin->variant & REJECTS, by_attribute = call->builtin->variant & BY_ATTRIBUTE;
    nib_arguments arguments = call->given;
    nib_value path = by_attribute ? nib_arguments_shift(&arguments) : nib_value_none();
    nib_value test = nib_arguments_shift(&arguments);
    if (path.kind == NIB_VALUE_OMITTED)
        nib_jinja_fail(j, "\"%s\" needs the name of an attribute", call->builtin->name);
    while (next_of_subject(j, self, item)) {
        nib_value verdict = nib_member_at_path(j, *item, path, nib_value_none());
        if (test.kind != NIB_VALUE_OMITTED)
            verdict = nib_apply_test(j, nib_value_as_string(j, test).chars, verdict, arguments);
        if (nib_value_truth(verdict) != rejects)
            return true;
    }
    return false;
}

static nib_value select_items(nib_jinja *j, const nib_call *call) {
    return nib_call_lazily(j, call, next_selected);
}

static nib_value names_filter(nib_jinja *j, const nib_call *call) {
    nib_check_key(j, call->subject);
    return nib_value_bool(call->subject.kind == NIB_VALUE_STRING && find_filter(call->subject.string.chars));
}

static nib_value names_test(nib_jinja *j, const nib_call *call) {
    nib_check_key(j, call->subject);
    return nib_value_bool(call->subject.kind == NIB_VALUE_STRING && find_test(call->subject.string.chars));
}

static const nib_builtin *find_filter(nib_chars name) {
    static const nib_builtin own[] = {
        {"map", map, .parameters = "*"},
        {"reject", select_items, .parameters = "*", .variant = REJECTS},
        {"rejectattr", select_items, .parameters = "*", .variant = REJECTS | BY_ATTRIBUTE},
        {"select", select_items, .parameters = "*"},
        {"selectattr", select_items, .parameters = "*", .variant = BY_ATTRIBUTE},
        {0},
    };
    static const nib_builtin *const tables[] = {nib_list_filters, nib_text_filters, nib_number_filters, own};
    const nib_builtin *found = NULL;
    for (size_t i = 0; !found && i < NIB_COUNT(tables); i++)
        found = nib_builtin_find(tables[i], name);
    return found;
}

static const nib_builtin *find_test(nib_chars name) {
    static const nib_builtin own[] = {{"filter", names_filter}, {"test", names_test}, {0}};
    const nib_builtin *found = nib_builtin_find(nib_value_tests, name);
    return found ? found : nib_builtin_find(own, name);
}
