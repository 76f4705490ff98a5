// Comparisons and arithmetic. Integers stay within 18 digits, so that no sum overflows.
#include <stdlib.h>

#include "base/arith.h"
#include "text/jinja/value.h"

static const int64_t LARGEST_INTEGER = 999999999999999999;

static bool equal_items(nib_jinja *j, nib_value a, nib_value b) {
    bool equal = a.count == b.count, is_dict = a.kind == NIB_VALUE_DICT;
    nib_jinja_enter(j);
    for (size_t i = is_dict; equal && i < a.count; i += is_dict ? 2 : 1) {
        const nib_value *other = is_dict ? nib_dict_find(j, b, a.items[i - 1]) : &b.items[i];
        equal = other && nib_value_equal(j, a.items[i], *other);
    }
    nib_jinja_exit(j);
    return equal;
}

bool nib_value_equal(nib_jinja *j, nib_value a, nib_value b) {
    nib_jinja_spend(j, 1);
    if (nib_value_is_number(a) && nib_value_is_number(b))
        return a.integer == b.integer;
    if (a.kind != b.kind)
        return false;
    if (nib_value_is_array(a) || a.kind == NIB_VALUE_DICT)
        return equal_items(j, a, b);
    if (a.kind != NIB_VALUE_STRING) {
        if (!nib_value_is_absent(a))
            nib_value_reject(j, a, "something that can be compared");
        return true;
    }
    if (a.string.chars.length == b.string.chars.length)
        nib_jinja_spend_bytes(j, a.string.chars.length);
    return nib_chars_equal(a.string.chars, b.string.chars);
}

// Below, at or above 0.
static int64_t order(nib_jinja *j, nib_value a, nib_value b) {
    if (a.kind != NIB_VALUE_STRING)
        return nib_value_as_integer(j, a) - nib_value_as_integer(j, b);
    nib_chars x = a.string.chars, y = nib_value_as_string(j, b).chars;
    nib_jinja_spend_bytes(j, NIB_MIN(x.length, y.length));
    int difference = memcmp(x.bytes, y.bytes, NIB_MIN(x.length, y.length));
    return difference ? difference : (int64_t)x.length - (int64_t)y.length;
}

static bool contains(nib_jinja *j, nib_value whole, nib_value part) {
    if (whole.kind == NIB_VALUE_STRING)
        return nib_string_find(j, whole.string.chars, nib_value_as_string(j, part).chars, 0) != SIZE_MAX;
    if (whole.kind == NIB_VALUE_DICT)
        return nib_dict_find(j, whole, part) != NULL;
    nib_value list = nib_value_items(j, whole);
    for (size_t i = 0; i < list.count; i++)
        if (nib_value_equal(j, list.items[i], part))
            return true;
    return false;
}

static nib_value join_strings(nib_jinja *j, nib_marked_text a, nib_marked_text b) {
    size_t length = a.chars.length + b.chars.length;
    nib_writer writer = {.bytes = NIB_JINJA_NEW(j, char, length), .capacity = length};
    nib_write(j, &writer, a);
    nib_write(j, &writer, b);
    return nib_written(&writer);
}

static nib_value join_arrays(nib_jinja *j, nib_value a, nib_value b) {
    if (b.kind != a.kind)
        nib_value_reject(j, b, a.kind == NIB_VALUE_LIST ? "a list" : "a tuple");
    nib_value sum = nib_value_array(j, a.kind, a.count + b.count);
    for (; sum.count < a.count + b.count; sum.count++)
        sum.items[sum.count] = sum.count < a.count ? a.items[sum.count] : b.items[sum.count - a.count];
    return sum;
}

static nib_value repeat(nib_jinja *j, nib_marked_text text, int64_t times) {
    nib_writer writer = {0};
    for (; times > 0; times--)
        nib_write(j, &writer, text);
    return nib_written(&writer);
}

static int64_t calculate(nib_jinja *j, nib_chars sign, int64_t a, int64_t b) {
    if (nib_chars_are(sign, "+"))
        return a + b;
    if (nib_chars_are(sign, "-"))
        return a - b;
    if (nib_chars_are(sign, "*"))
        return b != 0 && llabs(a) > LARGEST_INTEGER / llabs(b) ? INT64_MAX : a * b;
    if (!nib_chars_are(sign, "//") && !nib_chars_are(sign, "%"))
        nib_jinja_fail(j, "the operator %.*s is not supported", NIB_QUOTED(sign));
    if (b == 0)
        nib_jinja_fail(j, "it divides by zero");
    int64_t quotient = a / b - (a % b != 0 && (a < 0) != (b < 0)); // rounded down
    return nib_chars_are(sign, "%") ? a - quotient * b : quotient;
}

nib_value nib_value_operate(nib_jinja *j, nib_chars sign, nib_value a, nib_value b) {
    if (nib_chars_are(sign, "==") || nib_chars_are(sign, "!="))
        return nib_value_bool(nib_value_equal(j, a, b) == nib_chars_are(sign, "=="));
    if (sign.bytes[0] == '<' || sign.bytes[0] == '>') {
        int64_t difference = order(j, a, b);
        return nib_value_bool(difference == 0 ? sign.length == 2 : (difference < 0) == (sign.bytes[0] == '<'));
    }
    if (nib_chars_are(sign, "in"))
        return nib_value_bool(contains(j, b, a));
    if (nib_chars_are(sign, "~"))
        return join_strings(j, nib_value_text(j, a), nib_value_text(j, b));
    if (nib_chars_are(sign, "+") && a.kind == NIB_VALUE_STRING)
        return join_strings(j, a.string, nib_value_as_string(j, b));
    if (nib_chars_are(sign, "+") && nib_value_is_array(a))
        return join_arrays(j, a, b);
    if (nib_chars_are(sign, "*") && a.kind == NIB_VALUE_STRING)
        return repeat(j, a.string, nib_value_as_integer(j, b));
    int64_t left = nib_value_as_integer(j, a), result = calculate(j, sign, left, nib_value_as_integer(j, b));
    if (llabs(result) > LARGEST_INTEGER)
        nib_jinja_fail(j, "an integer has more than 18 digits");
    return nib_value_integer(result);
}
