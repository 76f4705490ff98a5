// Building strings, and Python's string methods. Every byte keeps its mark.
#include "base/arith.h"
#include "text/jinja/value.h"
#include "text/unicode.h"

static char *copy_into_room(nib_jinja *j, const char *bytes, size_t length, size_t capacity) {
    char *room = NIB_JINJA_NEW(j, char, capacity);
    return bytes ? memcpy(room, bytes, length) : room;
}

void nib_write(nib_jinja *j, nib_writer *writer, nib_marked_text text) {
    size_t length = text.chars.length;
    nib_jinja_spend(j, 1);
    if (length == 0)
        return;
    if (writer->length + length > j->longest_string)
        nib_jinja_fail(j, "it makes a text of more than %zu bytes", j->longest_string);
    if (writer->length + length > writer->capacity) {
        writer->capacity = NIB_MAX(writer->length + length, 2 * writer->capacity + 16);
        writer->bytes = copy_into_room(j, writer->bytes, writer->length, writer->capacity);
        if (writer->marks)
            writer->marks = copy_into_room(j, writer->marks, writer->length, writer->capacity);
    }
    memcpy(writer->bytes + writer->length, text.chars.bytes, length);
    if (text.marks) {
        if (!writer->marks)
            writer->marks = NIB_JINJA_NEW(j, char, writer->capacity);
        memcpy(writer->marks + writer->length, text.marks, length);
    }
    writer->length += length;
}

void nib_write_in_place_of(nib_jinja *j, nib_writer *writer, nib_chars text, nib_marked_text original) {
    static const char ones[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    nib_write(j, writer, (nib_marked_text){text, original.marks && original.marks[0] ? ones : NULL});
}

nib_value nib_written(const nib_writer *writer) {
    return nib_value_string((nib_marked_text){{writer->bytes ? writer->bytes : "", writer->length}, writer->marks});
}

bool nib_read_digits(nib_chars text, int64_t *integer) {
    *integer = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (i == 18 || text.bytes[i] < '0' || text.bytes[i] > '9')
            return false;
        *integer = *integer * 10 + (text.bytes[i] - '0');
    }
    return text.length > 0;
}

size_t nib_string_find(nib_jinja *j, nib_chars text, nib_chars part, size_t from) {
    size_t at = from;
    for (; part.length > 0 && at < text.length; at++) {
        if (text.bytes[at] != part.bytes[0])
            continue;
        nib_jinja_spend_bytes(j, part.length);
        if (nib_chars_at(text, at, part))
            break;
    }
    nib_jinja_spend_bytes(j, at - from);
    return part.length == 0 || at < text.length ? at : SIZE_MAX;
}

// Whether the character from `start` to `end` is in `set`, which is white space if absent.
static bool is_among(nib_jinja *j, nib_chars text, size_t start, size_t end, nib_value set) {
    nib_jinja_spend(j, 1);
    if (nib_value_is_absent(set))
        return nib_jinja_is_space(nib_utf8_next(text.bytes, &start));
    return nib_string_find(j, nib_value_as_string(j, set).chars, nib_chars_cut(text, start, end), 0) != SIZE_MAX;
}

static nib_marked_text strip(nib_jinja *j, nib_marked_text text, nib_value set, bool left, bool right) {
    size_t start = 0, end = text.chars.length;
    for (size_t next = start; left && start < end; start = next) {
        nib_utf8_next(text.chars.bytes, &next);
        if (!is_among(j, text.chars, start, next, set))
            break;
    }
    for (size_t last = end; right && start < end; end = last) {
        nib_utf8_previous(text.chars.bytes, &last);
        if (!is_among(j, text.chars, last, end, set))
            break;
    }
    return nib_marked_cut(text, start, end);
}

// Takes the first part off `rest`. False if no separator followed it. An absent separator is a run of white space.
static bool split_off(nib_jinja *j, nib_marked_text *rest, nib_value separator, nib_marked_text *part) {
    size_t length = rest->chars.length, end = 0;
    if (nib_value_is_absent(separator)) {
        for (size_t at = 0; at < length && !nib_jinja_is_space(nib_utf8_next(rest->chars.bytes, &at));)
            end = at;
        nib_jinja_spend_bytes(j, end);
        *part = nib_marked_cut(*rest, 0, end);
        *rest = strip(j, nib_marked_cut(*rest, end, length), separator, true, false);
        return rest->chars.length > 0;
    }
    nib_chars spelling = nib_value_as_string(j, separator).chars;
    if (spelling.length == 0)
        nib_jinja_fail(j, "a separator is empty");
    end = nib_string_find(j, rest->chars, spelling, 0);
    *part = nib_marked_cut(*rest, 0, NIB_MIN(end, length));
    if (end != SIZE_MAX)
        *rest = nib_marked_cut(*rest, end + spelling.length, length);
    return end != SIZE_MAX;
}

// Counts the parts, and stores them unless `parts` is NULL. A negative `most` sets no limit on the cuts.
static size_t split_into(nib_jinja *j, nib_marked_text text, nib_value separator, int64_t most, nib_value *parts) {
    bool more = true;
    if (nib_value_is_absent(separator)) {
        text = strip(j, text, separator, true, false);
        more = text.chars.length > 0;
    }
    size_t count = 0;
    for (; more; count++) {
        nib_marked_text part = text;
        more = (int64_t)count != most && split_off(j, &text, separator, &part);
        if (parts)
            parts[count] = nib_value_string(part);
    }
    return count;
}

static nib_value split(nib_jinja *j, nib_marked_text text, nib_value separator, int64_t most) {
    nib_value list = nib_value_array(j, NIB_VALUE_LIST, split_into(j, text, separator, most, NULL));
    list.count = split_into(j, text, separator, most, list.items);
    return list;
}

static nib_value replace(nib_jinja *j, nib_marked_text text, nib_value old, nib_marked_text new, int64_t most) {
    nib_writer writer = {0};
    nib_value separator = nib_value_string(nib_value_as_string(j, old));
    nib_marked_text part;
    for (int64_t done = 0; done != most && split_off(j, &text, separator, &part); done++) {
        nib_write(j, &writer, part);
        nib_write(j, &writer, new);
    }
    nib_write(j, &writer, text);
    return nib_written(&writer);
}

static nib_value join(nib_jinja *j, nib_marked_text separator, nib_value list) {
    nib_writer writer = {0};
    for (size_t i = 0; i < list.count; i++) {
        if (i > 0)
            nib_write(j, &writer, separator);
        nib_write(j, &writer, nib_value_as_string(j, list.items[i]));
    }
    return nib_written(&writer);
}

typedef enum letter_case { LOWER, UPPER, CAPITALIZE, TITLE, CASE_COUNT } letter_case;

static nib_value change_case(nib_jinja *j, nib_marked_text text, letter_case style) {
    nib_writer writer = {0};
    bool after_letter = false;
    for (size_t at = 0; at < text.chars.length;) {
        size_t start = at;
        uint32_t point = nib_utf8_next(text.chars.bytes, &at);
        uint32_t upper = nib_unicode_upper(point), lower = nib_unicode_lower(point);
        bool raise = style == UPPER || (style == CAPITALIZE && start == 0) || (style == TITLE && !after_letter);
        after_letter = upper != lower;
        char bytes[4];
        nib_write_in_place_of(j, &writer, (nib_chars){bytes, nib_utf8_put(raise ? upper : lower, bytes)},
                              nib_marked_cut(text, start, at));
    }
    return nib_written(&writer);
}

// `affixes` is a string or a tuple of them.
static bool has_affix(nib_jinja *j, nib_chars text, nib_value affixes, bool at_end) {
    bool several = affixes.kind == NIB_VALUE_TUPLE;
    for (size_t i = 0; i < (several ? affixes.count : 1); i++) {
        nib_chars affix = nib_value_as_string(j, several ? affixes.items[i] : affixes).chars;
        nib_jinja_spend_bytes(j, affix.length);
        if (affix.length <= text.length && nib_chars_at(text, at_end ? text.length - affix.length : 0, affix))
            return true;
    }
    return false;
}

bool nib_string_method(nib_jinja *j, nib_chars name, nib_marked_text text, nib_arguments arguments, nib_value *result) {
    static const char *const cases[] = {"lower", "upper", "capitalize", "title"};
    const nib_value nothing = {0}, no_limit = nib_value_integer(-1);
    for (letter_case style = 0; style < CASE_COUNT; style++) {
        if (nib_chars_are(name, cases[style])) {
            nib_arguments_check(j, name, arguments, "");
            *result = change_case(j, text, style);
            return true;
        }
    }
    if (nib_chars_are(name, "strip") || nib_chars_are(name, "lstrip") || nib_chars_are(name, "rstrip")) {
        nib_arguments_check(j, name, arguments, "chars");
        nib_value set = nib_argument(j, arguments, 0, "chars", nothing);
        *result = nib_value_string(strip(j, text, set, name.bytes[0] != 'r', name.bytes[0] != 'l'));
    } else if (nib_chars_are(name, "startswith") || nib_chars_are(name, "endswith")) {
        nib_arguments_check(j, name, arguments, "affix");
        nib_value affixes = nib_argument(j, arguments, 0, "affix", nothing);
        *result = nib_value_bool(has_affix(j, text.chars, affixes, name.bytes[0] == 'e'));
    } else if (nib_chars_are(name, "split")) {
        nib_arguments_check(j, name, arguments, "sep maxsplit");
        int64_t most = nib_value_as_integer(j, nib_argument(j, arguments, 1, "maxsplit", no_limit));
        *result = split(j, text, nib_argument(j, arguments, 0, "sep", nothing), most);
    } else if (nib_chars_are(name, "replace")) {
        nib_arguments_check(j, name, arguments, "old new count");
        nib_marked_text new = nib_value_as_string(j, nib_argument(j, arguments, 1, "new", nothing));
        int64_t most = nib_value_as_integer(j, nib_argument(j, arguments, 2, "count", no_limit));
        *result = replace(j, text, nib_argument(j, arguments, 0, "old", nothing), new, most);
    } else if (nib_chars_are(name, "join")) {
        nib_arguments_check(j, name, arguments, "items");
        *result = join(j, text, nib_value_items(j, nib_argument(j, arguments, 0, "items", nothing)));
    } else {
        return false;
    }
    return true;
}
