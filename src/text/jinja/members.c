// Looking into values as Jinja's sandbox does, and the methods of all but strings and loops.
#include "text/jinja/members.h"

#include "base/arith.h"
#include "text/jinja/loop.h"
#include "text/jinja/scope.h"

static nib_value dict_get(nib_jinja *j, const nib_call *call) {
    nib_check_key(j, call->arguments[0]);
    const nib_value *found = nib_dict_find(j, call->subject, call->arguments[0]);
    return found ? *found : nib_value_or(call->arguments[1], nib_value_none());
}

static nib_value dict_view(nib_jinja *j, const nib_call *call) {
    (void)j;
    return nib_value_over(call->builtin->variant, call->subject.items, call->subject.count);
}

static nib_value copy(nib_jinja *j, const nib_call *call) {
    return call->subject.kind == NIB_VALUE_DICT ? nib_dict_copy(j, call->subject) : call->subject;
}

static nib_value count_items(nib_jinja *j, const nib_call *call) {
    int64_t count = 0;
    for (size_t i = 0; i < call->subject.count; i++)
        count += nib_value_equal(j, nib_value_at(call->subject, i), call->arguments[0]);
    return nib_value_integer(count);
}

static nib_value find_item(nib_jinja *j, const nib_call *call) {
    for (size_t i = 0; i < call->subject.count; i++)
        if (nib_value_equal(j, nib_value_at(call->subject, i), call->arguments[0]))
            return nib_value_integer((int64_t)i);
    nib_jinja_fail(j, "\"index\" does not find its argument");
}

static nib_value cycler_next(nib_jinja *j, const nib_call *call) {
    (void)j;
    nib_cursor *cycler = call->subject.cycler;
    nib_value current = cycler->source.items[cycler->at];
    cycler->at = (cycler->at + 1) % cycler->source.count;
    return current;
}

static nib_value cycler_reset(nib_jinja *j, const nib_call *call) {
    (void)j;
    call->subject.cycler->at = 0;
    return nib_value_none();
}

// These two are here, and not with the other methods of strings, because their fields look up members.
static nib_value format(nib_jinja *j, const nib_call *call) {
    return nib_format_braces(j, call->subject, call->given, nib_member);
}

static nib_value format_map(nib_jinja *j, const nib_call *call) {
    nib_arguments arguments = nib_arguments_over(NULL, 0);
    arguments.keywords = call->arguments[0];
    return nib_format_braces(j, call->subject, arguments, nib_member);
}

static const nib_builtin dict_methods[] = {
    {"copy", copy},
    {"fromkeys"},
    {"get", dict_get, .parameters = "key default? /"},
    {"items", dict_view, .variant = NIB_VALUE_PAIRS},
    {"keys", dict_view, .variant = NIB_VALUE_KEYS},
    {"values", dict_view, .variant = NIB_VALUE_VALUES},
    {0},
};
static const nib_builtin sequence_methods[] = {
    {"count", count_items, .parameters = "value /"},
    {"index", find_item, .parameters = "value /"},
    {0},
};
static const nib_builtin format_methods[] = {
    {"format", format, .parameters = "*"},
    {"format_map", format_map, .parameters = "mapping /"},
    {0},
};
static const nib_builtin list_methods[] = {{"copy", copy}, {0}};
static const nib_builtin cycler_methods[] = {{"next", cycler_next}, {"reset", cycler_reset}, {0}};

const nib_builtin *nib_method_find(nib_value subject, nib_chars name) {
    static const struct {
        unsigned kinds;
        const nib_builtin *methods;
    } tables[] = {
        {NIB_KIND(DICT), dict_methods},     {NIB_KIND(STRING), nib_string_methods},
        {NIB_KIND(STRING), format_methods}, {NIB_ARRAYS | NIB_KIND(RANGE), sequence_methods},
        {NIB_KIND(LIST), list_methods},     {NIB_KIND(LOOP), nib_loop_methods},
        {NIB_KIND(CYCLER), cycler_methods},
    };
    const nib_builtin *found = NULL;
    for (size_t i = 0; !found && i < NIB_COUNT(tables); i++)
        if (nib_value_is(subject, tables[i].kinds))
            found = nib_builtin_find(tables[i].methods, name);
    return found;
}

// `words` has a space after each.
static bool is_among(nib_chars name, const char *words) {
    for (size_t length; *words; words += length + 1) {
        length = strcspn(words, " ");
        if (nib_chars_equal(name, (nib_chars){words, length}))
            return true;
    }
    return false;
}

// Whether Python's object has this attribute and nibble's lacks it. To call it undefined would give another prompt.
static bool is_unsupported(nib_value subject, nib_chars name) {
    if (nib_value_is(subject, NIB_NUMBERS))
        return is_among(name, "real imag numerator denominator conjugate is_integer as_integer_ratio bit_length "
                              "bit_count to_bytes from_bytes hex fromhex ");
    if (nib_value_is(subject, NIB_VIEWS))
        return is_among(name, "mapping isdisjoint ");
    switch (subject.kind) {
    case NIB_VALUE_STRING:
        return subject.is_markup && is_among(name, "escape unescape striptags ");
    case NIB_VALUE_RANGE:
        return is_among(name, "start stop step ");
    case NIB_VALUE_GENERATOR:
        return is_among(name, "send throw close gi_running gi_suspended gi_yieldfrom ");
    case NIB_VALUE_CYCLER:
        return is_among(name, "items pos ");
    case NIB_VALUE_MACRO:
        return is_among(name, "name arguments caller explicit_caller catch_kwargs catch_varargs ");
    case NIB_VALUE_FUNCTION: // Of functions only methods are known to have no attributes. A joiner's receiver is a
                             // cycler.
        return !subject.receiver || subject.receiver->kind == NIB_VALUE_CYCLER;
    default:
        return false;
    }
}

// NIB_VALUE_OMITTED if there is none. What the sandbox hides, such as a method that changes a dict, is undefined.
static nib_value find_attribute(nib_jinja *j, nib_value subject, nib_chars name) {
    nib_value value = {.kind = NIB_VALUE_OMITTED};
    if (subject.kind == NIB_VALUE_LOOP && nib_loop_attribute(j, subject.loop, name, &value))
        return value;
    if (subject.kind == NIB_VALUE_NAMESPACE) {
        const nib_value *found = nib_scope_find(j, subject.members, name);
        return found && !nib_chars_at(name, 0, nib_chars_of("_")) ? *found : value;
    }
    const nib_builtin *method = nib_method_find(subject, name);
    if (method)
        return (nib_value){
            .kind = NIB_VALUE_FUNCTION, .builtin = method, .receiver = nib_value_tuple(j, &subject, 1).items};
    if (subject.kind == NIB_VALUE_DICT && is_among(name, "clear pop popitem setdefault update __class__ __doc__ "))
        return nib_value_undefined(name);
    if (subject.kind == NIB_VALUE_CYCLER && nib_chars_are(name, "current"))
        return subject.cycler->source.items[subject.cycler->at];
    if (subject.is_group && is_among(name, "grouper list "))
        return subject.items[nib_chars_are(name, "list")];
    if (is_unsupported(subject, name))
        nib_jinja_fail(j, "the attribute \"%.*s\" is not supported", NIB_QUOTED(name));
    return value;
}

static void check_defined(nib_jinja *j, nib_value subject) {
    if (subject.kind == NIB_VALUE_UNDEFINED)
        nib_value_reject(j, subject, "something with members");
}

nib_value nib_attribute(nib_jinja *j, nib_value subject, nib_chars name) {
    check_defined(j, subject);
    return nib_value_or(find_attribute(j, subject, name), nib_value_undefined(name));
}

nib_value nib_member(nib_jinja *j, nib_value subject, nib_value key, bool is_attribute) {
    check_defined(j, subject);
    nib_value item = is_attribute ? find_attribute(j, subject, key.string.chars) : (nib_value){0};
    if (item.kind != NIB_VALUE_OMITTED || nib_value_subscript(j, subject, key, &item))
        return item;
    nib_chars name = key.kind == NIB_VALUE_STRING ? key.string.chars : nib_chars_of("");
    return is_attribute || key.kind != NIB_VALUE_STRING ? nib_value_undefined(name) : nib_attribute(j, subject, name);
}

static nib_value step_along_path(nib_jinja *j, nib_value subject, nib_value key, nib_value usual) {
    nib_value found = nib_member(j, subject, key, false);
    return found.kind == NIB_VALUE_UNDEFINED && !nib_value_is(usual, NIB_ABSENT) ? usual : found;
}

nib_value nib_member_at_path(nib_jinja *j, nib_value subject, nib_value path, nib_value usual) {
    if (path.kind != NIB_VALUE_STRING)
        return nib_value_is(path, NIB_ABSENT) ? subject : step_along_path(j, subject, path, usual);
    for (nib_marked_text rest = path.string;;) {
        size_t dot = nib_text_find(j, rest.chars, nib_chars_of("."));
        nib_marked_text part = nib_marked_cut(rest, 0, NIB_MIN(dot, rest.chars.length));
        int64_t index;
        bool is_index = nib_read_index(j, part.chars, &index);
        subject = step_along_path(j, subject, is_index ? nib_value_integer(index) : nib_value_string(part), usual);
        if (dot == SIZE_MAX)
            return subject;
        rest = nib_text_from(rest, dot + 1);
    }
}
