// The filters that give numbers. A number that is read from a message stays marked.
#include <math.h>

#include "text/jinja/builtin.h"
#include "text/jinja/operators.h"

// False if the value is no number and spells none.
static bool read_float(nib_jinja *j, nib_value value, nib_value *number) {
    double real;
    if (value.kind == NIB_VALUE_STRING && nib_read_float(j, value.string.chars, &real))
        *number = nib_value_marked(nib_value_float(real), nib_text_is_marked(j, value.string));
    else if (nib_value_is(value, NIB_NUMBERS | NIB_KIND(UNDEFINED))) // Jinja has no default for what is undefined.
        *number = nib_value_marked(nib_value_float(nib_value_as_float(j, value)), value.is_marked);
    else
        return false;
    return true;
}

static nib_value to_float(nib_jinja *j, const nib_call *call) {
    nib_value number;
    return read_float(j, call->subject, &number) ? number : nib_value_or(call->arguments[0], nib_value_float(0));
}

static nib_value to_integer(nib_jinja *j, const nib_call *call) {
    nib_value value = call->subject, number;
    int64_t integer;
    if (value.kind == NIB_VALUE_STRING &&
        nib_read_integer(j, value.string.chars, nib_integer_or(j, call->arguments[1], 10), &integer))
        return nib_value_marked(nib_value_integer(integer), nib_text_is_marked(j, value.string));
    if (nib_value_is(value, NIB_NUMBERS) && !isnan(nib_value_as_float(j, value)))
        return nib_value_truncate(j, value);
    if (read_float(j, value, &number) && isfinite(number.real))
        return nib_value_truncate(j, number);
    return nib_value_or(call->arguments[0], nib_value_integer(0));
}

static nib_value absolute(nib_jinja *j, const nib_call *call) {
    return nib_apply_sign(j, call->subject, signbit(nib_value_as_float(j, call->subject)));
}

// Python rounds the exact decimal digits of a float, with halves going to even. So does formatting.
static nib_value round_to_nearest(nib_jinja *j, nib_value number, int64_t places) {
    if (places < 0)
        nib_jinja_fail(j, "\"round\" is not supported with a precision below 0");
    if (number.kind != NIB_VALUE_FLOAT)
        return nib_value_truncate(j, number);
    double magnitude = 0;
    nib_read_float(j, nib_spell_float(j, number.real, 'f', places, false), &magnitude);
    return nib_value_marked(nib_value_float(copysign(magnitude, number.real)), number.is_marked);
}

static nib_value round_number(nib_jinja *j, const nib_call *call) {
    int64_t places = nib_integer_or(j, call->arguments[0], 0);
    nib_value method = nib_value_or(call->arguments[1], nib_value_string(nib_trusted("common")));
    nib_chars name = nib_value_as_string(j, method).chars;
    nib_value_as_float(j, call->subject);
    if (nib_chars_are(name, "common"))
        return round_to_nearest(j, call->subject, places);
    if (!nib_chars_are(name, "ceil") && !nib_chars_are(name, "floor"))
        nib_jinja_fail(j, "the method of \"round\" needs to be common, ceil or floor");
    nib_value scale = nib_operate(j, NIB_POWER, nib_value_integer(10), nib_value_integer(places));
    nib_value scaled = nib_operate(j, NIB_MULTIPLY, call->subject, scale);
    if (scaled.kind == NIB_VALUE_FLOAT)
        scaled.real = nib_chars_are(name, "ceil") ? ceil(scaled.real) : floor(scaled.real);
    return nib_operate(j, NIB_DIVIDE, nib_value_truncate(j, scaled), scale);
}

const nib_builtin nib_number_filters[] = {
    {"abs", absolute},
    {"filesizeformat"},
    {"float", to_float, .parameters = "default?"},
    {"int", to_integer, .parameters = "default? base?"},
    {"round", round_number, .parameters = "precision? method?"},
    {0},
};
