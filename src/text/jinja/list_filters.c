// The filters that work on a value's items or members.
#include <math.h>

#include "base/arith.h"
#include "text/jinja/members.h"
#include "text/jinja/operators.h"

static nib_value or_default(nib_jinja *j, const nib_call *call) {
    (void)j;
    bool also_if_false = nib_value_truth(call->arguments[1]);
    bool is_lacking = also_if_false ? !nib_value_truth(call->subject) : call->subject.kind == NIB_VALUE_UNDEFINED;
    return is_lacking ? nib_value_or(call->arguments[0], nib_value_string(nib_trusted(""))) : call->subject;
}

static nib_value attribute(nib_jinja *j, const nib_call *call) {
    return nib_attribute(j, call->subject, nib_value_as_string(j, call->arguments[0]).chars);
}

static nib_value length(nib_jinja *j, const nib_call *call) {
    return nib_value_integer(nib_value_length(j, call->subject));
}

static nib_value to_list(nib_jinja *j, const nib_call *call) {
    return nib_value_list(j, call->subject);
}

static nib_value first(nib_jinja *j, const nib_call *call) {
    nib_cursor cursor = nib_cursor_start(j, call->subject);
    nib_value item;
    return nib_cursor_next(j, &cursor, &item) ? item : nib_value_undefined(nib_chars_of(""));
}

static nib_value last(nib_jinja *j, const nib_call *call) {
    int64_t count = nib_value_length(j, call->subject);
    if (count == 0)
        return nib_value_undefined(nib_chars_of(""));
    if (call->subject.kind == NIB_VALUE_STRING)
        return nib_value_string_like(call->subject, nib_text_part(j, call->subject.string, count - 1, 1));
    return nib_value_at(call->subject, (size_t)count - 1);
}

static bool next_backwards(nib_jinja *j, nib_generator *self, nib_value *item) {
    nib_cursor *from = &self->from;
    size_t count = (size_t)nib_value_length(j, from->source);
    if (from->at == count)
        return false;
    *item = nib_value_at(from->source, count - ++from->at);
    return true;
}

static nib_value reverse(nib_jinja *j, const nib_call *call) {
    if (nib_value_is(call->subject, NIB_COUNTED | NIB_KIND(UNDEFINED)))
        return nib_call_lazily(j, call, next_backwards);
    nib_value all = call->subject.kind == NIB_VALUE_STRING ? call->subject : nib_value_list(j, call->subject);
    return nib_value_slice(j, all, nib_value_none(), nib_value_none(), nib_value_integer(-1));
}

static nib_value pairs_of(nib_jinja *j, nib_value dict) {
    if (dict.kind != NIB_VALUE_DICT)
        nib_value_reject(j, dict, "a dict");
    return nib_value_over(NIB_VALUE_PAIRS, dict.items, dict.count);
}

static nib_value items(nib_jinja *j, const nib_call *call) {
    return nib_value_generator(j,
                               call->subject.kind == NIB_VALUE_UNDEFINED ? call->subject : pairs_of(j, call->subject));
}

static nib_value at_path(nib_jinja *j, nib_value item, nib_value path) {
    return nib_member_at_path(j, item, path, nib_value_none());
}

static nib_value join(nib_jinja *j, const nib_call *call) {
    nib_marked_text separator = nib_value_text(j, nib_value_or(call->arguments[0], nib_value_string(nib_trusted(""))));
    nib_cursor cursor = nib_cursor_start(j, call->subject);
    nib_writer out = {0};
    nib_marked_text before = nib_trusted("");
    for (nib_value item; nib_cursor_next(j, &cursor, &item); before = separator) {
        nib_write(j, &out, before);
        nib_write(j, &out, nib_value_text(j, at_path(j, item, call->arguments[1])));
    }
    return nib_value_string(nib_written(&out));
}

// Since Python 3.12, a sum of floats gathers its rounding errors and adds them at the end (Neumaier's method).
static nib_value sum(nib_jinja *j, const nib_call *call) {
    nib_value total = nib_value_or(call->arguments[1], nib_value_integer(0));
    if (total.kind == NIB_VALUE_STRING)
        nib_value_reject(j, total, "a number or a list");
    double lost = 0;
    nib_cursor cursor = nib_cursor_start(j, call->subject);
    for (nib_value item; nib_cursor_next(j, &cursor, &item);) {
        nib_value before = total, term = at_path(j, item, call->arguments[0]);
        total = nib_operate(j, NIB_ADD, before, term);
        if (before.kind == NIB_VALUE_FLOAT && term.kind == NIB_VALUE_FLOAT)
            lost += fabs(before.real) >= fabs(term.real) ? before.real - total.real + term.real
                                                         : term.real - total.real + before.real;
    }
    if (lost != 0 && isfinite(lost))
        total.real += lost;
    return total;
}

// Ordering. Unless told otherwise, all of these ignore case.

static nib_value comparable(nib_jinja *j, nib_value key, nib_value case_sensitive) {
    if (key.kind != NIB_VALUE_STRING || nib_value_truth(case_sensitive))
        return key;
    return nib_value_string(nib_text_change_case(j, key.string, NIB_CASE_LOWER));
}

// The variant is the order that a better item has to the best so far.
static nib_value extreme(nib_jinja *j, const nib_call *call) {
    nib_value best = nib_value_undefined(nib_chars_of("")), best_key = {.kind = NIB_VALUE_OMITTED};
    nib_cursor cursor = nib_cursor_start(j, call->subject);
    for (nib_value item; nib_cursor_next(j, &cursor, &item);) {
        nib_value key = comparable(j, at_path(j, item, call->arguments[1]), call->arguments[0]);
        if (best_key.kind == NIB_VALUE_OMITTED || nib_value_order(j, key, best_key) == call->builtin->variant) {
            best = item;
            best_key = key;
        }
    }
    return best;
}

typedef nib_value key_finder(nib_jinja *j, const nib_call *call, nib_value item);

// A dict from the keys to the items, in order. Keys may repeat.
static nib_value sort_by(nib_jinja *j, const nib_call *call, nib_value iterable, key_finder *key_of, bool descending) {
    nib_value list = nib_value_list(j, iterable), keyed = nib_value_container(j, NIB_VALUE_DICT, list.count);
    for (; keyed.count < list.count; keyed.count++) {
        keyed.items[2 * keyed.count] = key_of(j, call, list.items[keyed.count]);
        keyed.items[2 * keyed.count + 1] = list.items[keyed.count];
    }
    return nib_dict_sorted(j, keyed, descending);
}

static nib_value values_between(nib_jinja *j, nib_value dict, size_t start, size_t end) {
    return nib_value_list(j, nib_value_over(NIB_VALUE_VALUES, dict.items + 2 * start, end - start));
}

// A list, since the attribute may be several paths with commas between them.
static nib_value key_for_sort(nib_jinja *j, const nib_call *call, nib_value item) {
    nib_value paths = call->arguments[2], comma = nib_value_string(nib_trusted(","));
    nib_value keys =
        paths.kind == NIB_VALUE_STRING ? nib_string_call(j, "split", paths, &comma, 1) : nib_value_tuple(j, &paths, 1);
    for (size_t i = 0; i < keys.count; i++)
        keys.items[i] = comparable(j, at_path(j, item, keys.items[i]), call->arguments[1]);
    return keys;
}

static nib_value sort(nib_jinja *j, const nib_call *call) {
    nib_value sorted = sort_by(j, call, call->subject, key_for_sort, nib_value_truth(call->arguments[0]));
    return values_between(j, sorted, 0, sorted.count);
}

static bool sorts_by_value(nib_jinja *j, const nib_call *call) {
    nib_chars by = nib_value_as_string(j, nib_value_or(call->arguments[1], nib_value_string(nib_trusted("key")))).chars;
    if (!nib_chars_are(by, "key") && !nib_chars_are(by, "value"))
        nib_jinja_fail(j, "\"dictsort\" sorts by \"key\" or by \"value\"");
    return nib_chars_are(by, "value");
}

static nib_value key_for_dictsort(nib_jinja *j, const nib_call *call, nib_value pair) {
    return comparable(j, pair.items[sorts_by_value(j, call)], call->arguments[0]);
}

static nib_value dictsort(nib_jinja *j, const nib_call *call) {
    sorts_by_value(j, call); // A wrong argument is an error even if the dict is empty.
    nib_value sorted =
        sort_by(j, call, pairs_of(j, call->subject), key_for_dictsort, nib_value_truth(call->arguments[2]));
    return values_between(j, sorted, 0, sorted.count);
}

static nib_value grouper_of(nib_jinja *j, const nib_call *call, nib_value item) {
    return nib_member_at_path(j, item, call->arguments[0], call->arguments[1]);
}

static nib_value key_for_group(nib_jinja *j, const nib_call *call, nib_value item) {
    return comparable(j, grouper_of(j, call, item), call->arguments[2]);
}

static nib_value group(nib_jinja *j, const nib_call *call) {
    nib_value sorted = sort_by(j, call, call->subject, key_for_group, false);
    nib_value groups = nib_value_container(j, NIB_VALUE_LIST, sorted.count);
    for (size_t start = 0, end = 0; start < sorted.count; start = end) {
        do
            end++;
        while (end < sorted.count && nib_value_equal(j, sorted.items[2 * start], sorted.items[2 * end]));
        nib_value pair[] = {grouper_of(j, call, sorted.items[2 * start + 1]), values_between(j, sorted, start, end)};
        groups.items[groups.count] = nib_value_tuple(j, pair, NIB_COUNT(pair));
        groups.items[groups.count++].is_group = true;
    }
    return groups;
}

// Generators.

// The state is the list of the keys so far.
static bool next_unique(nib_jinja *j, nib_generator *self, nib_value *item) {
    nib_lazy_call *lazy = (nib_lazy_call *)self;
    if (lazy->state.kind == NIB_VALUE_OMITTED)
        lazy->state = nib_value_container(j, NIB_VALUE_LIST, 0);
    while (nib_cursor_next(j, &self->from, item)) {
        nib_value key = comparable(j, at_path(j, *item, lazy->call.arguments[1]), lazy->call.arguments[0]);
        nib_check_key(j, key);
        if (!nib_value_contains(j, lazy->state, key)) {
            lazy->state = nib_operate(j, NIB_ADD, lazy->state, nib_value_over(NIB_VALUE_LIST, &key, 1));
            return true;
        }
    }
    return false;
}

static nib_value unique(nib_jinja *j, const nib_call *call) {
    return nib_call_lazily(j, call, next_unique);
}

static int64_t positive_argument(nib_jinja *j, const nib_call *call) {
    int64_t count = nib_value_as_integer(j, call->arguments[0]);
    if (count < 1)
        nib_jinja_fail(j, "\"%s\" needs a count of 1 or more", call->builtin->name);
    return count;
}

// As in Jinja, a batch is given only once the item after it has been read. The state is that item.
static bool next_batch(nib_jinja *j, nib_generator *self, nib_value *batch) {
    nib_lazy_call *lazy = (nib_lazy_call *)self;
    uint64_t size = (uint64_t)positive_argument(j, &lazy->call);
    nib_value item = lazy->state, fill = lazy->call.arguments[1];
    bool more = item.kind != NIB_VALUE_OMITTED || nib_cursor_next(j, &self->from, &item);
    size_t capacity = 0;
    *batch = nib_value_container(j, NIB_VALUE_LIST, capacity);
    for (; more && batch->count < size; more = nib_cursor_next(j, &self->from, &item))
        nib_list_append(j, batch, &capacity, item);
    lazy->state = more ? item : (nib_value){.kind = NIB_VALUE_OMITTED};
    while (batch->count > 0 && batch->count < size && !nib_value_is(fill, NIB_ABSENT))
        nib_list_append(j, batch, &capacity, fill);
    return batch->count > 0;
}

static nib_value batch(nib_jinja *j, const nib_call *call) {
    return nib_call_lazily(j, call, next_batch);
}

// The state is the number of columns given so far. The first columns are longer by one if the items do not divide.
static bool next_column(nib_jinja *j, nib_generator *self, nib_value *column) {
    nib_lazy_call *lazy = (nib_lazy_call *)self;
    int64_t columns = positive_argument(j, &lazy->call);
    if (lazy->state.kind == NIB_VALUE_OMITTED) {
        self->from = (nib_cursor){.source = nib_cursor_rest(j, &self->from)};
        lazy->state = nib_value_integer(0);
    }
    if (lazy->state.integer == columns)
        return false;
    nib_value all = self->from.source, fill = lazy->call.arguments[1];
    bool is_long = lazy->state.integer++ < (int64_t)all.count % columns;
    *column =
        nib_value_over(NIB_VALUE_LIST, all.items + self->from.at, (size_t)((int64_t)all.count / columns) + is_long);
    self->from.at += column->count;
    if (!is_long && !nib_value_is(fill, NIB_ABSENT))
        *column = nib_operate(j, NIB_ADD, *column, nib_value_over(NIB_VALUE_LIST, &fill, 1));
    return true;
}

static nib_value slice(nib_jinja *j, const nib_call *call) {
    return nib_call_lazily(j, call, next_column);
}

const nib_builtin nib_list_filters[] = {
    {"attr", attribute, .parameters = "name"},
    {"batch", batch, .parameters = "linecount fill_with?"},
    {"count", length},
    {"d", or_default, .parameters = "default_value? boolean?"},
    {"default", or_default, .parameters = "default_value? boolean?"},
    {"dictsort", dictsort, .parameters = "case_sensitive? by? reverse?"},
    {"first", first},
    {"groupby", group, .parameters = "attribute default? case_sensitive?"},
    {"items", items},
    {"join", join, .parameters = "d? attribute?"},
    {"last", last},
    {"length", length},
    {"list", to_list},
    {"max", extreme, .parameters = "case_sensitive? attribute?", .variant = NIB_GREATER},
    {"min", extreme, .parameters = "case_sensitive? attribute?", .variant = NIB_LESS},
    {"random"},
    {"reverse", reverse},
    {"slice", slice, .parameters = "slices fill_with?"},
    {"sort", sort, .parameters = "reverse? case_sensitive? attribute?"},
    {"sum", sum, .parameters = "attribute? start?"},
    {"unique", unique, .parameters = "case_sensitive? attribute?"},
    {0},
};
