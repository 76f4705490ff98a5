// Filters, tests, methods and global functions.
#include <stdio.h>
#include <time.h>

#include "base/arith.h"
#include "base/system.h"
#include "text/jinja/value.h"

static const nib_value NOTHING = {0};

static nib_value call_string_method(nib_jinja *j, const char *name, nib_value subject, nib_arguments arguments) {
    return nib_jinja_method(j, nib_chars_of(name), nib_value_string(nib_value_text(j, subject)), arguments);
}

static nib_value dict_pairs(nib_jinja *j, nib_value dict, nib_value_kind kind) {
    nib_value pairs = nib_value_array(j, kind, dict.count / 2);
    for (size_t i = 0; i < dict.count; i += 2)
        pairs.items[pairs.count++] = (nib_value){NIB_VALUE_TUPLE, .items = dict.items + i, .count = 2};
    return pairs;
}

nib_value nib_jinja_method(nib_jinja *j, nib_chars name, nib_value subject, nib_arguments arguments) {
    nib_value result;
    if (subject.kind == NIB_VALUE_UNDEFINED)
        nib_value_reject(j, subject, "something with methods");
    if (subject.kind == NIB_VALUE_STRING && nib_string_method(j, name, subject.string, arguments, &result))
        return result;
    if (subject.kind == NIB_VALUE_DICT && nib_chars_are(name, "get")) {
        const nib_value *found = nib_dict_find(j, subject, nib_argument(j, arguments, 0, "", NOTHING));
        return found ? *found : nib_argument(j, arguments, 1, "", (nib_value){NIB_VALUE_NONE});
    }
    if (subject.kind == NIB_VALUE_DICT && nib_chars_are(name, "items"))
        return dict_pairs(j, subject, NIB_VALUE_LIST);
    if (subject.kind != NIB_VALUE_DICT || (!nib_chars_are(name, "keys") && !nib_chars_are(name, "values")))
        nib_jinja_fail(j, "the method \"%.*s\" is not supported here", NIB_QUOTED(name));
    result = nib_value_items(j, subject);
    for (size_t i = 0; nib_chars_are(name, "values") && i < result.count; i++)
        result.items[i] = subject.items[2 * i + 1];
    return result;
}

#define KIND(name) (1U << NIB_VALUE_##name)

bool nib_jinja_test(nib_jinja *j, nib_chars name, nib_value subject, nib_arguments arguments) {
    enum { SEQUENCES = KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(DICT) };
    static const struct {
        const char *name;
        unsigned kinds;
    } kind_tests[] = {{"defined", ~KIND(UNDEFINED)},
                      {"undefined", KIND(UNDEFINED)},
                      {"none", KIND(NONE)},
                      {"boolean", KIND(BOOL)},
                      {"integer", KIND(INTEGER)},
                      {"number", KIND(BOOL) | KIND(INTEGER)},
                      {"string", KIND(STRING)},
                      {"mapping", KIND(DICT)},
                      {"sequence", SEQUENCES},
                      {"iterable", SEQUENCES | KIND(GENERATOR) | KIND(LOOP)},
                      {"float", 0}};
    static const char *const comparisons[][2] = {{"equalto", "=="}, {"eq", "=="}, {"ne", "!="}, {"lt", "<"},
                                                 {"le", "<="},      {"gt", ">"},  {"ge", ">="}, {"in", "in"}};
    for (size_t i = 0; i < NIB_COUNT(kind_tests); i++)
        if (nib_chars_are(name, kind_tests[i].name))
            return kind_tests[i].kinds >> subject.kind & 1;
    nib_value other = nib_argument(j, arguments, 0, "", NOTHING);
    for (size_t i = 0; i < NIB_COUNT(comparisons); i++)
        if (nib_chars_are(name, comparisons[i][0]) || nib_chars_are(name, comparisons[i][1]))
            return nib_value_truth(nib_value_operate(j, nib_chars_of(comparisons[i][1]), subject, other));
    if (nib_chars_are(name, "true") || nib_chars_are(name, "false"))
        return subject.kind == NIB_VALUE_BOOL && subject.integer == nib_chars_are(name, "true");
    if (nib_chars_are(name, "odd") || nib_chars_are(name, "even"))
        return (nib_value_as_integer(j, subject) % 2 != 0) == nib_chars_are(name, "odd");
    if (nib_chars_are(name, "divisibleby"))
        return !nib_value_truth(nib_value_operate(j, nib_chars_of("%"), subject, other));
    nib_jinja_fail(j, "the test \"%.*s\" is not supported", NIB_QUOTED(name));
}

static nib_value take_argument(nib_arguments *arguments) {
    const nib_jinja_binding *first = arguments->first;
    arguments->first = first ? first->next : NULL;
    return first ? first->value : NOTHING;
}

// item.a.b for the path "a.b". Digits are an index.
static nib_value follow_path(nib_jinja *j, nib_value item, nib_value path) {
    if (path.kind != NIB_VALUE_STRING)
        return nib_value_get(j, item, path);
    for (size_t at = 0, end; at <= path.string.chars.length; at = end + 1) {
        end = nib_string_find(j, path.string.chars, nib_chars_of("."), at);
        end = NIB_MIN(end, path.string.chars.length);
        nib_marked_text part = nib_marked_cut(path.string, at, end);
        int64_t index;
        item = nib_value_get(j, item,
                             nib_read_digits(part.chars, &index) ? nib_value_integer(index) : nib_value_string(part));
    }
    return item;
}

// As in Jinja, these filters give nothing for a subject that is false, such as none.
static nib_value items_if_true(nib_jinja *j, nib_value subject) {
    return nib_value_items(j, nib_value_truth(subject) ? subject : NOTHING);
}

static nib_value filter_select(nib_jinja *j, nib_chars name, nib_value subject, nib_arguments arguments) {
    bool keep = name.bytes[0] == 's', by_attribute = name.length > strlen("select");
    nib_value path = by_attribute ? take_argument(&arguments) : NOTHING, test = take_argument(&arguments);
    nib_value all = items_if_true(j, subject), kept = nib_value_array(j, NIB_VALUE_GENERATOR, all.count);
    for (size_t i = 0; i < all.count; i++) {
        nib_value tested = by_attribute ? follow_path(j, all.items[i], path) : all.items[i];
        if (keep == (test.kind == NIB_VALUE_UNDEFINED
                         ? nib_value_truth(tested)
                         : nib_jinja_test(j, nib_value_as_string(j, test).chars, tested, arguments)))
            kept.items[kept.count++] = all.items[i];
    }
    return kept;
}

static nib_value filter_map(nib_jinja *j, nib_chars name, nib_value subject, nib_arguments arguments) {
    bool by_attribute = arguments.first && arguments.first->name.length;
    if (by_attribute)
        nib_arguments_check(j, name, arguments, "attribute default");
    nib_value how = by_attribute ? nib_argument(j, arguments, 0, "attribute", NOTHING) : take_argument(&arguments);
    nib_value all = items_if_true(j, subject), mapped = nib_value_array(j, NIB_VALUE_GENERATOR, all.count);
    nib_jinja_enter(j);
    for (; mapped.count < all.count; mapped.count++) {
        nib_value item = all.items[mapped.count];
        item = by_attribute ? follow_path(j, item, how)
                            : nib_jinja_filter(j, nib_value_as_string(j, how).chars, item, arguments);
        if (by_attribute && item.kind == NIB_VALUE_UNDEFINED)
            item = nib_argument(j, arguments, 1, "default", item);
        mapped.items[mapped.count] = item;
    }
    nib_jinja_exit(j);
    return mapped;
}

static nib_value filter_join(nib_jinja *j, nib_value subject, nib_arguments arguments) {
    nib_marked_text separator = nib_value_text(j, nib_argument(j, arguments, 0, "d", NOTHING));
    nib_value path = nib_argument(j, arguments, 1, "attribute", NOTHING), all = nib_value_items(j, subject);
    nib_writer writer = {0};
    for (size_t i = 0; i < all.count; i++) {
        if (i > 0)
            nib_write(j, &writer, separator);
        nib_value item = nib_value_is_absent(path) ? all.items[i] : follow_path(j, all.items[i], path);
        nib_write(j, &writer, nib_value_text(j, item));
    }
    return nib_written(&writer);
}

static nib_value reverse(nib_jinja *j, nib_value subject) {
    const nib_value backwards[] = {{NIB_VALUE_NONE}, {NIB_VALUE_NONE}, nib_value_integer(-1)};
    if (subject.kind == NIB_VALUE_STRING)
        return nib_value_slice(j, subject, backwards);
    nib_value reversed = nib_value_slice(j, nib_value_items(j, subject), backwards);
    reversed.kind = subject.kind == NIB_VALUE_GENERATOR ? NIB_VALUE_LIST : NIB_VALUE_GENERATOR;
    return reversed;
}

// The filters that take no arguments.
static nib_value filter_plain(nib_jinja *j, nib_chars name, nib_value subject, nib_arguments arguments) {
    if (nib_chars_are(name, "length") || nib_chars_are(name, "count"))
        return nib_value_integer((int64_t)nib_value_length(j, subject));
    if (nib_chars_are(name, "list"))
        return nib_value_items(j, subject);
    if (nib_chars_are(name, "string"))
        return nib_value_string(nib_value_text(j, subject));
    if (nib_chars_are(name, "first") || nib_chars_are(name, "last"))
        return nib_value_get(j, nib_value_items(j, subject), nib_value_integer(name.bytes[0] == 'f' ? 0 : -1));
    if (nib_chars_are(name, "reverse"))
        return reverse(j, subject);
    if (nib_chars_are(name, "items")) {
        if (subject.kind != NIB_VALUE_DICT && subject.kind != NIB_VALUE_UNDEFINED)
            nib_value_reject(j, subject, "a dict");
        return dict_pairs(j, subject.kind == NIB_VALUE_DICT ? subject : (nib_value){.count = 0}, NIB_VALUE_GENERATOR);
    }
    if (nib_chars_are(name, "lower") || nib_chars_are(name, "upper") || nib_chars_are(name, "capitalize"))
        return nib_jinja_method(j, name, nib_value_string(nib_value_text(j, subject)), arguments);
    nib_jinja_fail(j, "the filter \"%.*s\" is not supported", NIB_QUOTED(name));
}

nib_value nib_jinja_filter(nib_jinja *j, nib_chars name, nib_value subject, nib_arguments arguments) {
    if (nib_chars_are(name, "trim") || nib_chars_are(name, "replace"))
        return call_string_method(j, name.bytes[0] == 't' ? "strip" : "replace", subject, arguments);
    if (nib_chars_are(name, "select") || nib_chars_are(name, "reject") || nib_chars_are(name, "selectattr") ||
        nib_chars_are(name, "rejectattr"))
        return filter_select(j, name, subject, arguments);
    if (nib_chars_are(name, "map"))
        return filter_map(j, name, subject, arguments);
    if (nib_chars_are(name, "join")) {
        nib_arguments_check(j, name, arguments, "d attribute");
        return filter_join(j, subject, arguments);
    }
    if (nib_chars_are(name, "tojson")) {
        nib_arguments_check(j, name, arguments, "ensure_ascii indent separators");
        return nib_value_json(j, subject, arguments);
    }
    if (nib_chars_are(name, "default") || nib_chars_are(name, "d")) {
        nib_arguments_check(j, name, arguments, "default_value boolean");
        bool also_if_false = nib_value_truth(nib_argument(j, arguments, 1, "boolean", NOTHING));
        bool lacking = also_if_false ? !nib_value_truth(subject) : subject.kind == NIB_VALUE_UNDEFINED;
        return lacking ? nib_argument(j, arguments, 0, "default_value", nib_value_string(nib_trusted(""))) : subject;
    }
    nib_value result = filter_plain(j, name, subject, arguments);
    nib_arguments_check(j, name, arguments, "");
    return result;
}

static nib_value make_range(nib_jinja *j, nib_arguments arguments) {
    int64_t start = 0, stop = nib_value_as_integer(j, take_argument(&arguments)), step = 1;
    if (arguments.first) {
        start = stop;
        stop = nib_value_as_integer(j, take_argument(&arguments));
    }
    if (arguments.first)
        step = nib_value_as_integer(j, take_argument(&arguments));
    if (step == 0)
        nib_jinja_fail(j, "a range's step is 0");
    int64_t count = (step > 0 ? stop > start : stop < start) ? NIB_DIV_UP(stop - start, step) : 0;
    nib_value list = nib_value_array(j, NIB_VALUE_LIST, (uint64_t)count);
    for (int64_t i = 0; i < count; i++)
        list.items[list.count++] = nib_value_integer(start + i * step);
    return list;
}

static nib_value make_namespace(nib_jinja *j, nib_arguments arguments) {
    nib_value space = {NIB_VALUE_NAMESPACE, .members = NIB_JINJA_NEW(j, nib_jinja_scope, 1)};
    for (const nib_jinja_binding *argument = arguments.first; argument; argument = argument->next) {
        if (argument->name.length == 0)
            nib_jinja_fail(j, "the arguments of \"namespace\" need keywords");
        nib_scope_set(j, space.members, argument->name, argument->value);
    }
    return space;
}

// Not by strftime: the host's locale would change the names of the months.
static void format_time_field(nib_jinja *j, const struct tm *now, char letter, char *out, size_t size) {
    static const char *const months[] = {"January", "February", "March",     "April",   "May",      "June",
                                         "July",    "August",   "September", "October", "November", "December"};
    static const char *const days[] = {"Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"};
    static const char numeric[] = "YymdHMS";
    const int numbers[] = {now->tm_year + 1900, now->tm_year % 100, now->tm_mon + 1, now->tm_mday,
                           now->tm_hour,        now->tm_min,        now->tm_sec};
    const char *found = memchr(numeric, letter, sizeof numeric - 1);
    if (found)
        snprintf(out, size, "%02d", numbers[found - numeric]);
    else if (letter == 'B' || letter == 'b')
        snprintf(out, size, "%.*s", letter == 'b' ? 3 : 9, months[now->tm_mon]);
    else if (letter == 'A' || letter == 'a')
        snprintf(out, size, "%.*s", letter == 'a' ? 3 : 9, days[now->tm_wday]);
    else
        nib_jinja_fail(j, "strftime_now supports only the fields Y y m d H M S B b A a");
}

static nib_value format_now(nib_jinja *j, nib_marked_text format) {
    struct tm now;
    if (!nib_local_time(&now))
        nib_jinja_fail(j, "the date is not known");
    nib_writer writer = {0};
    for (size_t at = 0; at < format.chars.length; at++) {
        char field[16];
        if (format.chars.bytes[at] != '%' || at + 1 == format.chars.length) {
            nib_write(j, &writer, nib_marked_cut(format, at, at + 1));
            continue;
        }
        format_time_field(j, &now, format.chars.bytes[++at], field, sizeof field);
        nib_write(j, &writer, nib_trusted(field));
    }
    return nib_written(&writer);
}

nib_value nib_jinja_global(nib_chars name) {
    bool known = nib_chars_are(name, "range") || nib_chars_are(name, "namespace") ||
                 nib_chars_are(name, "strftime_now") || nib_chars_are(name, "raise_exception");
    return (nib_value){known ? NIB_VALUE_FUNCTION : NIB_VALUE_UNDEFINED, .string = {name}};
}

nib_value nib_jinja_function(nib_jinja *j, nib_chars name, nib_arguments arguments) {
    if (nib_chars_are(name, "range"))
        return make_range(j, arguments);
    if (nib_chars_are(name, "namespace"))
        return make_namespace(j, arguments);
    nib_marked_text text = nib_value_text(j, take_argument(&arguments));
    if (nib_chars_are(name, "strftime_now"))
        return format_now(j, text);
    nib_jinja_leave(j, nib_fail(j->err, NIB_BAD_ARGUMENT, "the chat template refuses this conversation: %.*s",
                                (int)nib_utf8_floor(text.chars, 400), text.chars.bytes));
}
