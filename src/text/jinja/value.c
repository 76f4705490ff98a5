// Making values, checking their kinds, and going through their items.
#include "text/jinja/value.h"

#include <math.h>

#include "base/arith.h"

nib_value nib_value_container(nib_jinja *j, nib_value_kind kind, uint64_t capacity) {
    // Even an empty dict gets an address of its own, which is how `sameas` tells dicts apart.
    uint64_t room = kind == NIB_VALUE_DICT ? NIB_MAX(nib_sat_mul(capacity, 2), 1) : capacity;
    return nib_value_over(kind, NIB_JINJA_NEW(j, nib_value, room), 0);
}

nib_value nib_value_tuple(nib_jinja *j, const nib_value *items, size_t count) {
    nib_value tuple = nib_value_container(j, NIB_VALUE_TUPLE, count);
    for (; tuple.count < count; tuple.count++)
        tuple.items[tuple.count] = items[tuple.count];
    return tuple;
}

nib_value nib_dict_copy(nib_jinja *j, nib_value dict) {
    nib_value copy = nib_value_container(j, NIB_VALUE_DICT, dict.count);
    for (size_t i = 0; i < 2 * dict.count; i++)
        copy.items[i] = dict.items[i];
    copy.count = dict.count;
    return copy;
}

void nib_list_append(nib_jinja *j, nib_value *list, size_t *capacity, nib_value item) {
    if (list->count == *capacity) {
        *capacity = 2 * *capacity + 1;
        list->items = memcpy(NIB_JINJA_NEW(j, nib_value, *capacity), list->items, list->count * sizeof item);
    }
    list->items[list->count++] = item;
}

static bool pass_on(nib_jinja *j, nib_generator *self, nib_value *item) {
    return nib_cursor_next(j, &self->from, item);
}

nib_value nib_value_generator(nib_jinja *j, nib_value source) {
    nib_generator *generator = NIB_JINJA_NEW(j, nib_generator, 1);
    *generator = (nib_generator){.next = pass_on, .from = {.source = source}};
    return (nib_value){.kind = NIB_VALUE_GENERATOR, .generator = generator};
}

const char *nib_value_kind_name(nib_value value) {
    static const char *const names[] = {
        [NIB_VALUE_OMITTED] = "nothing",
        [NIB_VALUE_UNDEFINED] = "something undefined",
        [NIB_VALUE_NONE] = "none",
        [NIB_VALUE_BOOL] = "a boolean",
        [NIB_VALUE_INTEGER] = "an integer",
        [NIB_VALUE_FLOAT] = "a float",
        [NIB_VALUE_STRING] = "a string",
        [NIB_VALUE_LIST] = "a list",
        [NIB_VALUE_TUPLE] = "a tuple",
        [NIB_VALUE_RANGE] = "a range",
        [NIB_VALUE_DICT] = "a dict",
        [NIB_VALUE_KEYS] = "a dict's keys",
        [NIB_VALUE_VALUES] = "a dict's values",
        [NIB_VALUE_PAIRS] = "a dict's items",
        [NIB_VALUE_GENERATOR] = "a generator",
        [NIB_VALUE_NAMESPACE] = "a namespace",
        [NIB_VALUE_LOOP] = "a loop",
        [NIB_VALUE_CYCLER] = "a cycler",
        [NIB_VALUE_MACRO] = "a macro",
        [NIB_VALUE_FUNCTION] = "a function",
    };
    return names[value.kind];
}

void nib_value_reject(nib_jinja *j, nib_value value, const char *wanted) {
    if (value.kind == NIB_VALUE_UNDEFINED && value.string.chars.length)
        nib_jinja_fail(j, "\"%.*s\" is undefined", NIB_QUOTED(value.string.chars));
    nib_jinja_fail(j, "expected %s, found %s", wanted, nib_value_kind_name(value));
}

int64_t nib_value_as_integer(nib_jinja *j, nib_value value) {
    if (!nib_value_is(value, NIB_INTEGERS))
        nib_value_reject(j, value, "an integer");
    return value.integer;
}

double nib_value_as_float(nib_jinja *j, nib_value value) {
    if (!nib_value_is(value, NIB_NUMBERS))
        nib_value_reject(j, value, "a number");
    return value.kind == NIB_VALUE_FLOAT ? value.real : (double)value.integer;
}

nib_marked_text nib_value_as_string(nib_jinja *j, nib_value value) {
    if (value.kind != NIB_VALUE_STRING)
        nib_value_reject(j, value, "a string");
    return value.string;
}

nib_marked_text nib_value_as_indent(nib_jinja *j, nib_value value) {
    if (value.kind == NIB_VALUE_STRING)
        return value.string;
    nib_writer spaces = {0};
    nib_write_repeated(j, &spaces, nib_trusted(" "), nib_value_as_integer(j, value));
    return nib_written(&spaces);
}

nib_value nib_value_truncate(nib_jinja *j, nib_value number) {
    double real = nib_value_as_float(j, number);
    if (number.kind == NIB_VALUE_FLOAT && (isnan(real) || real < -0x1p63 || real >= 0x1p63))
        nib_fail_overflow(j);
    int64_t integer = number.kind == NIB_VALUE_FLOAT ? (int64_t)real : number.integer;
    return nib_value_marked(nib_value_integer(integer), number.is_marked);
}

bool nib_value_truth(nib_value value) {
    if (nib_value_is(value, NIB_NUMBERS))
        return value.kind == NIB_VALUE_FLOAT ? value.real != 0 : value.integer != 0;
    if (value.kind == NIB_VALUE_STRING)
        return value.string.chars.length > 0;
    if (nib_value_is(value, NIB_COUNTED))
        return value.count > 0;
    return !nib_value_is(value, NIB_ABSENT | NIB_KIND(UNDEFINED));
}

int64_t nib_value_length(nib_jinja *j, nib_value value) {
    if (nib_value_is(value, NIB_COUNTED))
        return (int64_t)value.count;
    if (value.kind == NIB_VALUE_UNDEFINED)
        return 0;
    if (value.kind != NIB_VALUE_STRING)
        nib_value_reject(j, value, "a string, a list or a dict");
    return nib_text_length(j, value.string.chars);
}

nib_value nib_value_at(nib_value counted, size_t index) {
    switch (counted.kind) {
    case NIB_VALUE_RANGE: // Unsigned, because the product may overflow even though the sum fits.
        return nib_value_marked(nib_value_integer((int64_t)((uint64_t)counted.start + index * (uint64_t)counted.step)),
                                counted.is_marked);
    case NIB_VALUE_DICT:
    case NIB_VALUE_KEYS:
        return counted.items[2 * index];
    case NIB_VALUE_VALUES:
        return counted.items[2 * index + 1];
    case NIB_VALUE_PAIRS:
        return nib_value_over(NIB_VALUE_TUPLE, counted.items + 2 * index, 2);
    default:
        return counted.items[index];
    }
}

nib_cursor nib_cursor_start(nib_jinja *j, nib_value iterable) {
    if (!nib_value_is(iterable, NIB_ITERABLES))
        nib_value_reject(j, iterable, "a string, a list or a dict");
    return (nib_cursor){.source = iterable};
}

bool nib_cursor_next(nib_jinja *j, nib_cursor *cursor, nib_value *item) {
    nib_value source = nib_cursor_start(j, cursor->source).source;
    nib_jinja_spend(j, 1);
    if (source.kind == NIB_VALUE_GENERATOR) {
        nib_jinja_enter(j);
        bool more = source.generator->next(j, source.generator, item);
        nib_jinja_exit(j);
        return more;
    }
    if (source.kind == NIB_VALUE_STRING && cursor->at < source.string.chars.length) {
        size_t start = cursor->at;
        nib_utf8_next(source.string.chars.bytes, &cursor->at);
        *item = nib_value_string(nib_marked_cut(source.string, start, cursor->at));
        return true;
    }
    if (!nib_value_is(source, NIB_COUNTED) || cursor->at == source.count)
        return false;
    *item = nib_value_at(source, cursor->at++);
    return true;
}

nib_value nib_cursor_rest(nib_jinja *j, nib_cursor *cursor) {
    if (nib_value_is(cursor->source, NIB_ARRAYS)) {
        size_t start = cursor->at;
        cursor->at = cursor->source.count;
        return nib_value_over(NIB_VALUE_LIST, cursor->source.items + start, cursor->at - start);
    }
    size_t capacity = cursor->source.kind == NIB_VALUE_GENERATOR ? 1 : (size_t)nib_value_length(j, cursor->source);
    nib_value list = nib_value_container(j, NIB_VALUE_LIST, capacity);
    for (nib_value item; nib_cursor_next(j, cursor, &item);)
        nib_list_append(j, &list, &capacity, item);
    return list;
}

nib_value nib_value_list(nib_jinja *j, nib_value iterable) {
    nib_cursor cursor = nib_cursor_start(j, iterable);
    return nib_cursor_rest(j, &cursor);
}

const nib_value *nib_value_unpack(nib_jinja *j, nib_value iterable, size_t count) {
    nib_value list = nib_value_list(j, iterable);
    if (list.count != count)
        nib_jinja_fail(j, "expected %zu values to unpack, found %zu", count, list.count);
    return list.items;
}
