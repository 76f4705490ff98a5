// Equality and order, and the searching and sorting that rest on them.
#include <math.h>

#include "base/arith.h"
#include "text/jinja/value.h"

#define ORDER_OF(a, b) ((a) < (b) ? NIB_LESS : (a) > (b) ? NIB_GREATER : NIB_SAME)

static nib_order order_numbers(nib_jinja *j, nib_value a, nib_value b) {
    double x = nib_value_as_float(j, a), y = nib_value_as_float(j, b);
    if (isnan(x) || isnan(y))
        return NIB_UNORDERED;
    if (x != y || (a.kind == NIB_VALUE_FLOAT && b.kind == NIB_VALUE_FLOAT))
        return ORDER_OF(x, y);
    // Integers that differ can round to the same float, and the largest round to one that is above them all.
    if (x == 0x1p63 && a.kind != b.kind)
        return a.kind == NIB_VALUE_FLOAT ? NIB_GREATER : NIB_LESS;
    int64_t left = nib_value_truncate(j, a).integer, right = nib_value_truncate(j, b).integer;
    return ORDER_OF(left, right);
}

static bool equal_items(nib_jinja *j, nib_value a, nib_value b) {
    bool equal = a.count == b.count;
    nib_jinja_enter(j);
    for (size_t i = 0; equal && i < a.count; i++) {
        if (nib_value_is(a, NIB_INDEXED)) {
            equal = nib_value_equal(j, nib_value_at(a, i), nib_value_at(b, i));
        } else {
            const nib_value *other = nib_dict_find(j, b, a.items[2 * i]);
            equal = other && (a.kind == NIB_VALUE_KEYS || nib_value_equal(j, a.items[2 * i + 1], *other));
        }
    }
    nib_jinja_exit(j);
    return equal;
}

bool nib_value_equal(nib_jinja *j, nib_value a, nib_value b) {
    nib_jinja_spend(j, 1);
    if (nib_value_is(a, NIB_NUMBERS) && nib_value_is(b, NIB_NUMBERS))
        return order_numbers(j, a, b) == NIB_SAME;
    if (a.kind != b.kind) {
        enum { SETS = NIB_KIND(KEYS) | NIB_KIND(PAIRS) };
        if (nib_value_is(a, SETS) && nib_value_is(b, SETS))
            nib_value_reject(j, b, "a view of the same kind");
        return false;
    }
    switch (a.kind) {
    case NIB_VALUE_UNDEFINED:
    case NIB_VALUE_NONE:
        return true;
    case NIB_VALUE_STRING:
        if (a.string.chars.length == b.string.chars.length)
            nib_jinja_spend_bytes(j, a.string.chars.length);
        return nib_chars_equal(a.string.chars, b.string.chars);
    case NIB_VALUE_NAMESPACE:
        return a.members == b.members;
    case NIB_VALUE_GENERATOR:
        return a.generator == b.generator;
    default:
        if (!nib_value_is(a, NIB_COUNTED) || a.kind == NIB_VALUE_VALUES)
            nib_value_reject(j, a, "something that can be compared");
        return equal_items(j, a, b);
    }
}

// The first items that differ decide.
static nib_order order_arrays(nib_jinja *j, nib_value a, nib_value b) {
    if (b.kind != a.kind)
        nib_value_reject(j, b, a.kind == NIB_VALUE_LIST ? "a list" : "a tuple");
    size_t shared = NIB_MIN(a.count, b.count), at = 0;
    while (at < shared && nib_value_equal(j, a.items[at], b.items[at]))
        at++;
    nib_jinja_enter(j);
    nib_order order = at < shared ? nib_value_order(j, a.items[at], b.items[at]) : ORDER_OF(a.count, b.count);
    nib_jinja_exit(j);
    return order;
}

nib_order nib_value_order(nib_jinja *j, nib_value a, nib_value b) {
    nib_jinja_spend(j, 1);
    if (nib_value_is(a, NIB_ARRAYS))
        return order_arrays(j, a, b);
    if (a.kind != NIB_VALUE_STRING)
        return order_numbers(j, a, b);
    nib_chars x = a.string.chars, y = nib_value_as_string(j, b).chars;
    size_t shared = NIB_MIN(x.length, y.length);
    nib_jinja_spend_bytes(j, shared);
    int difference = memcmp(x.bytes, y.bytes, shared); // UTF-8 sorts as its code points do
    return difference ? ORDER_OF(difference, 0) : ORDER_OF(x.length, y.length);
}

bool nib_value_contains(nib_jinja *j, nib_value whole, nib_value part) {
    if (whole.kind == NIB_VALUE_STRING)
        return nib_text_find(j, whole.string.chars, nib_value_as_string(j, part).chars) != SIZE_MAX;
    if (whole.kind == NIB_VALUE_DICT || whole.kind == NIB_VALUE_KEYS)
        nib_check_key(j, part);
    nib_cursor cursor = nib_cursor_start(j, whole);
    for (nib_value item; nib_cursor_next(j, &cursor, &item);)
        if (nib_value_equal(j, item, part))
            return true;
    return false;
}

void nib_check_key(nib_jinja *j, nib_value key) {
    if (nib_value_is(key, NIB_KIND(LIST) | NIB_KIND(DICT) | NIB_KIND(KEYS) | NIB_KIND(PAIRS)))
        nib_value_reject(j, key, "something that can be a key");
    nib_jinja_enter(j);
    for (size_t i = 0; key.kind == NIB_VALUE_TUPLE && i < key.count; i++)
        nib_check_key(j, key.items[i]);
    nib_jinja_exit(j);
}

nib_value *nib_dict_find(nib_jinja *j, nib_value dict, nib_value key) {
    for (size_t i = 0; i < dict.count; i++)
        if (nib_value_equal(j, dict.items[2 * i], key))
            return &dict.items[2 * i + 1];
    return NULL;
}

void nib_dict_set(nib_jinja *j, nib_value *dict, nib_value key, nib_value value) {
    nib_check_key(j, key);
    nib_value *place = nib_dict_find(j, *dict, key);
    if (!place) {
        dict->items[2 * dict->count] = key;
        place = &dict->items[2 * dict->count++ + 1];
    }
    *place = value;
}

// Merges the sorted runs of pairs from `start` to `middle` and from there to `end`.
static void merge(nib_jinja *j, const nib_value *from, nib_value *to, size_t start, size_t middle, size_t end,
                  bool descending) {
    for (size_t left = start, right = middle, at = start; at < end; at++) {
        bool take_right = left == middle;
        if (left < middle && right < end) {
            nib_order order = nib_value_order(j, from[2 * right], from[2 * left]);
            if (order == NIB_UNORDERED)
                nib_jinja_fail(j, "sorting a NaN is not supported");
            take_right = order == (descending ? NIB_GREATER : NIB_LESS);
        }
        memcpy(&to[2 * at], &from[2 * (take_right ? right++ : left++)], 2 * sizeof *to);
    }
}

// Not by qsort, which is not stable, and which a failing comparison must not jump out of.
nib_value nib_dict_sorted(nib_jinja *j, nib_value dict, bool descending) {
    size_t count = dict.count;
    nib_value *rooms[] = {NIB_JINJA_NEW(j, nib_value, 2 * count), NIB_JINJA_NEW(j, nib_value, 2 * count)};
    for (size_t run = 1, pass = 0; run < count; run *= 2, pass++) {
        for (size_t start = 0; start < count; start += 2 * run)
            merge(j, dict.items, rooms[pass % 2], start, NIB_MIN(start + run, count), NIB_MIN(start + 2 * run, count),
                  descending);
        dict.items = rooms[pass % 2];
    }
    return dict;
}
