// The tests that follow `is`, but for the two in by_name.c.
#include "text/jinja/builtin.h"
#include "text/jinja/operators.h"

// The variant is a set of kinds.
static nib_value is_of_kind(nib_jinja *j, const nib_call *call) {
    (void)j;
    return nib_value_bool(nib_value_is(call->subject, call->builtin->variant));
}

static nib_value is_boolean_of(nib_jinja *j, const nib_call *call) {
    (void)j;
    return nib_value_bool(call->subject.kind == NIB_VALUE_BOOL && call->subject.integer == call->builtin->variant);
}

static nib_value is_escaped(nib_jinja *j, const nib_call *call) {
    (void)j;
    return nib_value_bool(call->subject.is_markup);
}

static nib_value compare(nib_jinja *j, const nib_call *call) {
    return nib_operate(j, call->builtin->variant, call->subject, call->arguments[0]);
}

// The variant is the remainder. The divisor is the argument, or 2.
static nib_value has_remainder(nib_jinja *j, const nib_call *call) {
    nib_value divisor = nib_value_or(call->arguments[0], nib_value_integer(2));
    nib_value remainder = nib_operate(j, NIB_MODULO, call->subject, divisor);
    return nib_operate(j, NIB_EQUAL, remainder, nib_value_integer(call->builtin->variant));
}

static nib_value has_case(nib_jinja *j, const nib_call *call) {
    return nib_value_bool(nib_text_has_case(j, nib_value_text(j, call->subject).chars, call->builtin->variant));
}

// Python's `is`. Whether two equal strings or lists are one object depends on how Python happened to make them.
static nib_value is_same(nib_jinja *j, const nib_call *call) {
    enum { LOWEST_SHARED_INTEGER = -5, HIGHEST_SHARED_INTEGER = 256 };
    nib_value a = call->subject, b = call->arguments[0];
    if (a.kind != b.kind)
        return nib_value_bool(false);
    if (a.kind == NIB_VALUE_DICT)
        return nib_value_bool(a.items == b.items);
    bool equal = nib_value_equal(j, a, b);
    bool is_unique =
        nib_value_is(a, NIB_KIND(NONE) | NIB_KIND(BOOL) | NIB_KIND(NAMESPACE) | NIB_KIND(GENERATOR)) ||
        (a.kind == NIB_VALUE_INTEGER && a.integer >= LOWEST_SHARED_INTEGER && a.integer <= HIGHEST_SHARED_INTEGER);
    if (!is_unique && (equal || a.kind == NIB_VALUE_FLOAT))
        nib_jinja_fail(j, "\"sameas\" is not supported for these values");
    return nib_value_bool(equal);
}

enum { CALLABLES = NIB_KIND(MACRO) | NIB_KIND(FUNCTION) | NIB_KIND(LOOP) | NIB_KIND(UNDEFINED) };

const nib_builtin nib_value_tests[] = {
    {"defined", is_of_kind, .variant = ~(unsigned)NIB_KIND(UNDEFINED)},
    {"undefined", is_of_kind, .variant = NIB_KIND(UNDEFINED)},
    {"none", is_of_kind, .variant = NIB_KIND(NONE)},
    {"boolean", is_of_kind, .variant = NIB_KIND(BOOL)},
    {"integer", is_of_kind, .variant = NIB_KIND(INTEGER)},
    {"float", is_of_kind, .variant = NIB_KIND(FLOAT)},
    {"number", is_of_kind, .variant = NIB_NUMBERS},
    {"string", is_of_kind, .variant = NIB_KIND(STRING)},
    {"mapping", is_of_kind, .variant = NIB_KIND(DICT)},
    {"sequence", is_of_kind, .variant = NIB_INDEXED | NIB_KIND(DICT) | NIB_KIND(UNDEFINED)},
    {"iterable", is_of_kind, .variant = NIB_ITERABLES | NIB_KIND(LOOP)},
    {"callable", is_of_kind, .variant = CALLABLES},
    {"true", is_boolean_of, .variant = true},
    {"false", is_boolean_of, .variant = false},
    {"escaped", is_escaped},
    {"odd", has_remainder, .variant = 1},
    {"even", has_remainder},
    {"divisibleby", has_remainder, .parameters = "num"},
    {"lower", has_case, .variant = NIB_CASE_LOWER},
    {"upper", has_case, .variant = NIB_CASE_UPPER},
    {"sameas", is_same, .parameters = "other"},
    {"in", compare, .parameters = "seq", .variant = NIB_IN},
    {"==", compare, .parameters = "other /", .variant = NIB_EQUAL},
    {"eq", compare, .parameters = "other /", .variant = NIB_EQUAL},
    {"equalto", compare, .parameters = "other /", .variant = NIB_EQUAL},
    {"!=", compare, .parameters = "other /", .variant = NIB_NOT_EQUAL},
    {"ne", compare, .parameters = "other /", .variant = NIB_NOT_EQUAL},
    {"<", compare, .parameters = "other /", .variant = NIB_BELOW},
    {"lt", compare, .parameters = "other /", .variant = NIB_BELOW},
    {"lessthan", compare, .parameters = "other /", .variant = NIB_BELOW},
    {"<=", compare, .parameters = "other /", .variant = NIB_AT_MOST},
    {"le", compare, .parameters = "other /", .variant = NIB_AT_MOST},
    {">", compare, .parameters = "other /", .variant = NIB_ABOVE},
    {"gt", compare, .parameters = "other /", .variant = NIB_ABOVE},
    {"greaterthan", compare, .parameters = "other /", .variant = NIB_ABOVE},
    {">=", compare, .parameters = "other /", .variant = NIB_AT_LEAST},
    {"ge", compare, .parameters = "other /", .variant = NIB_AT_LEAST},
    {0},
};
