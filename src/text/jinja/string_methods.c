// The methods of Python's str. Those of markup give markup, and escape the text that they insert.
#include "base/arith.h"
#include "text/jinja/builtin.h"

static nib_value change_case(nib_jinja *j, const nib_call *call) {
    return nib_value_string_like(call->subject, nib_text_change_case(j, call->subject.string, call->builtin->variant));
}

static nib_value has_case(nib_jinja *j, const nib_call *call) {
    return nib_value_bool(nib_text_has_case(j, call->subject.string.chars, call->builtin->variant));
}

static nib_value is_of_class(nib_jinja *j, const nib_call *call) {
    nib_chars text = call->subject.string.chars;
    nib_character_class wanted = call->builtin->variant;
    for (size_t at = 0; at < text.length;)
        if (!nib_is_in_class(j, nib_utf8_next(text.bytes, &at), wanted))
            return nib_value_bool(false);
    return nib_value_bool(text.length > 0 || wanted == NIB_CLASS_ASCII || wanted == NIB_CLASS_PRINTABLE);
}

static nib_value strip(nib_jinja *j, const nib_call *call) {
    bool has_set = !nib_value_is(call->arguments[0], NIB_ABSENT);
    nib_chars set = has_set ? nib_value_as_string(j, call->arguments[0]).chars : nib_chars_of("");
    return nib_value_string_like(
        call->subject, nib_text_strip(j, call->subject.string, has_set ? &set : NULL, call->builtin->variant));
}

// What a method of `subject` inserts for this argument.
static nib_marked_text inserted(nib_jinja *j, nib_value subject, nib_value argument) {
    return nib_value_as_string(j, subject.is_markup ? nib_value_escape(j, argument) : argument);
}

// Searching.

// The part of the subject between a method's second and third arguments, and the number of its first character. False
// if it ends before it starts.
static bool find_window(nib_jinja *j, const nib_call *call, nib_chars *window, int64_t *first) {
    nib_value start = call->arguments[1], end = call->arguments[2];
    *window = call->subject.string.chars;
    *first = 0;
    if (nib_value_is(start, NIB_ABSENT) && nib_value_is(end, NIB_ABSENT))
        return true;
    int64_t length = nib_text_length(j, *window);
    int64_t from = nib_value_is(start, NIB_ABSENT) ? 0 : nib_value_as_integer(j, start);
    int64_t to = nib_value_is(end, NIB_ABSENT) ? length : nib_value_as_integer(j, end);
    *first = from < 0 ? NIB_MAX(from + length, 0) : from;
    to = to < 0 ? NIB_MAX(to + length, 0) : NIB_MIN(to, length);
    *window = nib_text_part(j, call->subject.string, *first, to - *first).chars;
    return *first <= to;
}

static bool has_at_side(nib_jinja *j, nib_chars text, nib_chars affix, nib_text_side side) {
    nib_jinja_spend_bytes(j, affix.length);
    return affix.length <= text.length &&
           nib_chars_at(text, side == NIB_SIDE_RIGHT ? text.length - affix.length : 0, affix);
}

// The argument is a string or a tuple of them.
static nib_value has_affix(nib_jinja *j, const nib_call *call) {
    nib_chars window;
    int64_t first;
    bool has_window = find_window(j, call, &window, &first), several = call->arguments[0].kind == NIB_VALUE_TUPLE;
    for (size_t i = 0; i < (several ? call->arguments[0].count : 1); i++) {
        nib_chars affix = nib_value_as_string(j, several ? call->arguments[0].items[i] : call->arguments[0]).chars;
        if (has_at_side(j, window, affix, call->builtin->variant) && has_window)
            return nib_value_bool(true);
    }
    return nib_value_bool(false);
}

static nib_value remove_affix(nib_jinja *j, const nib_call *call) {
    nib_marked_text text = call->subject.string;
    nib_chars affix = nib_value_as_string(j, call->arguments[0]).chars;
    if (!has_at_side(j, text.chars, affix, call->builtin->variant))
        return call->subject;
    size_t start = call->builtin->variant == NIB_SIDE_LEFT ? affix.length : 0;
    return nib_value_string_like(call->subject, nib_marked_cut(text, start, start + text.chars.length - affix.length));
}

static size_t find_from_side(nib_jinja *j, nib_chars text, nib_chars part, nib_text_side side) {
    return side == NIB_SIDE_LEFT ? nib_text_find(j, text, part) : nib_text_find_last(j, text, part);
}

static nib_value find(nib_jinja *j, const nib_call *call) {
    nib_chars window, part = nib_value_as_string(j, call->arguments[0]).chars;
    int64_t first;
    size_t at =
        find_window(j, call, &window, &first) ? find_from_side(j, window, part, call->builtin->variant) : SIZE_MAX;
    return nib_value_integer(at == SIZE_MAX ? -1 : first + nib_text_length(j, nib_chars_cut(window, 0, at)));
}

static nib_value find_or_fail(nib_jinja *j, const nib_call *call) {
    nib_value place = find(j, call);
    if (place.integer < 0)
        nib_jinja_fail(j, "\"%s\" does not find its argument", call->builtin->name);
    return place;
}

static nib_value count_parts(nib_jinja *j, const nib_call *call) {
    nib_chars window, part = nib_value_as_string(j, call->arguments[0]).chars;
    int64_t first, count = 0;
    if (!find_window(j, call, &window, &first))
        return nib_value_integer(0);
    if (part.length == 0)
        return nib_value_integer(nib_text_length(j, window) + 1);
    for (size_t at; (at = nib_text_find(j, window, part)) != SIZE_MAX; count++)
        window = nib_chars_cut(window, at + part.length, window.length);
    return nib_value_integer(count);
}

// Splitting and joining.

// The text before a separator, the separator, and the text after it.
typedef struct cut {
    nib_marked_text before, separator, after;
} cut;

static cut cut_between(nib_marked_text text, size_t start, size_t end) {
    return (cut){nib_marked_cut(text, 0, start), nib_marked_cut(text, start, end), nib_text_from(text, end)};
}

// At the first separator from this side. If there is none, the cut is empty and at the far end.
static cut cut_at_string(nib_jinja *j, nib_marked_text text, nib_value separator, nib_text_side side) {
    nib_chars spelling = nib_value_as_string(j, separator).chars;
    if (spelling.length == 0)
        nib_jinja_fail(j, "a separator is empty");
    size_t at = find_from_side(j, text.chars, spelling, side), far_end = side == NIB_SIDE_LEFT ? text.chars.length : 0;
    return at == SIZE_MAX ? cut_between(text, far_end, far_end) : cut_between(text, at, at + spelling.length);
}

// Before the first white space from this side, or at the far end.
static cut cut_at_space(nib_jinja *j, nib_marked_text text, nib_text_side side) {
    size_t length = text.chars.length, start = side == NIB_SIDE_LEFT ? 0 : length, at = start;
    for (size_t next = at; at != length - start; at = next)
        if (nib_jinja_is_space((side == NIB_SIDE_LEFT ? nib_utf8_next : nib_utf8_previous)(text.chars.bytes, &next)))
            break;
    nib_jinja_spend_bytes(j, side == NIB_SIDE_LEFT ? at : length - at);
    return cut_between(text, at, at);
}

// Counts the parts. Unless `parts` is NULL it also stores them, in the text's order: `total` is then their number.
static size_t split_into(nib_jinja *j, const nib_call *call, nib_value *parts, size_t total) {
    nib_text_side side = call->builtin->variant;
    bool at_spaces = nib_value_is(call->arguments[0], NIB_ABSENT), from_left = side == NIB_SIDE_LEFT;
    int64_t most_cuts = nib_integer_or(j, call->arguments[1], -1);
    nib_marked_text rest = call->subject.string;
    for (size_t count = 0;;) {
        if (at_spaces)
            rest = nib_text_strip(j, rest, NULL, side);
        if (at_spaces && rest.chars.length == 0)
            return count;
        cut c = at_spaces ? cut_at_space(j, rest, side) : cut_at_string(j, rest, call->arguments[0], side);
        bool is_last = (int64_t)count == most_cuts || (!at_spaces && c.separator.chars.length == 0);
        if (parts)
            parts[from_left ? count : total - 1 - count] = nib_value_string_like(call->subject, is_last     ? rest
                                                                                                : from_left ? c.before
                                                                                                            : c.after);
        count++;
        if (is_last)
            return count;
        rest = from_left ? c.after : c.before;
    }
}

// Counting first keeps a long text's list from being copied as it grows.
static nib_value split(nib_jinja *j, const nib_call *call) {
    size_t total = split_into(j, call, NULL, 0);
    nib_value list = nib_value_container(j, NIB_VALUE_LIST, total);
    list.count = split_into(j, call, list.items, total);
    return list;
}

static nib_value partition(nib_jinja *j, const nib_call *call) {
    cut c = cut_at_string(j, call->subject.string, call->arguments[0], call->builtin->variant);
    nib_value parts[] = {nib_value_string_like(call->subject, c.before),
                         nib_value_string_like(call->subject, c.separator),
                         nib_value_string_like(call->subject, c.after)};
    return nib_value_tuple(j, parts, NIB_COUNT(parts));
}

static nib_value split_lines(nib_jinja *j, const nib_call *call) {
    size_t capacity = 0;
    nib_value lines = nib_value_container(j, NIB_VALUE_LIST, capacity);
    for (nib_marked_text rest = call->subject.string, end; rest.chars.length > 0;) {
        nib_marked_text line = nib_text_take_line(j, &rest, &end);
        line.chars.length += nib_value_truth(call->arguments[0]) ? end.chars.length : 0;
        nib_list_append(j, &lines, &capacity, nib_value_string_like(call->subject, line));
    }
    return lines;
}

static nib_value replace(nib_jinja *j, const nib_call *call) {
    nib_chars old = nib_value_as_string(j, call->arguments[0]).chars;
    nib_marked_text rest = call->subject.string, replacement = inserted(j, call->subject, call->arguments[1]);
    int64_t most = nib_integer_or(j, call->arguments[2], -1);
    nib_writer out = {0};
    for (int64_t done = 0; done != most; done++) {
        size_t at = nib_text_find(j, rest.chars, old);
        if (at == SIZE_MAX || (old.length == 0 && done > 0 && rest.chars.length == 0))
            break;
        if (old.length == 0 && done > 0) // The empty string is found once between any two characters.
            nib_utf8_next(rest.chars.bytes, &at);
        nib_write(j, &out, nib_marked_cut(rest, 0, at));
        nib_write(j, &out, replacement);
        rest = nib_text_from(rest, at + old.length);
    }
    if (out.length == 0)
        return nib_value_string_like(call->subject, rest);
    nib_write(j, &out, rest);
    return nib_value_string_like(call->subject, nib_written(&out));
}

static nib_value join(nib_jinja *j, const nib_call *call) {
    nib_writer out = {0};
    nib_cursor cursor = nib_cursor_start(j, call->arguments[0]);
    nib_marked_text separator = nib_trusted("");
    for (nib_value item; nib_cursor_next(j, &cursor, &item); separator = call->subject.string) {
        nib_write(j, &out, separator);
        nib_write(j, &out, inserted(j, call->subject, item));
    }
    return nib_value_string_like(call->subject, nib_written(&out));
}

// Padding.

static int64_t room_to_fill(nib_jinja *j, const nib_call *call) {
    int64_t length = nib_value_length(j, call->subject), width = nib_value_as_integer(j, call->arguments[0]);
    return NIB_MAX(width, length) - length;
}

// The variant is the side that gets the padding.
static nib_value pad(nib_jinja *j, const nib_call *call) {
    nib_marked_text fill =
        inserted(j, call->subject, nib_value_or(call->arguments[1], nib_value_string(nib_trusted(" "))));
    if (nib_text_length(j, fill.chars) != 1)
        nib_jinja_fail(j, "\"%s\" needs one character to fill with", call->builtin->name);
    int64_t room = room_to_fill(j, call), before = call->builtin->variant == NIB_SIDE_LEFT ? room : 0;
    if (call->builtin->variant == NIB_SIDE_BOTH) // Python puts an odd one out on the left if the width is odd.
        before = room / 2 + (room % 2 && call->arguments[0].integer % 2);
    nib_writer out = {0};
    nib_write_repeated(j, &out, fill, before);
    nib_write(j, &out, call->subject.string);
    nib_write_repeated(j, &out, fill, room - before);
    return nib_value_string_like(call->subject, nib_written(&out));
}

static nib_value pad_with_zeros(nib_jinja *j, const nib_call *call) {
    nib_marked_text text = call->subject.string;
    size_t sign = text.chars.length > 0 && nib_is_one_of((uint8_t)text.chars.bytes[0], "+-");
    nib_writer out = {0};
    nib_write(j, &out, nib_marked_cut(text, 0, sign));
    nib_write_repeated(j, &out, nib_trusted("0"), room_to_fill(j, call));
    nib_write(j, &out, nib_text_from(text, sign));
    return nib_value_string_like(call->subject, nib_written(&out));
}

const nib_builtin nib_string_methods[] = {
    {"capitalize", change_case, .variant = NIB_CASE_CAPITALIZE},
    {"casefold", change_case, .variant = NIB_CASE_FOLD},
    {"center", pad, .parameters = "width fillchar? /", .variant = NIB_SIDE_BOTH},
    {"count", count_parts, .parameters = "sub start? end? /"},
    {"encode"},
    {"endswith", has_affix, .parameters = "suffix start? end? /", .variant = NIB_SIDE_RIGHT},
    {"expandtabs"},
    {"find", find, .parameters = "sub start? end? /", .variant = NIB_SIDE_LEFT},
    {"index", find_or_fail, .parameters = "sub start? end? /", .variant = NIB_SIDE_LEFT},
    {"isalnum", is_of_class, .variant = NIB_CLASS_ALNUM},
    {"isalpha", is_of_class, .variant = NIB_CLASS_ALPHA},
    {"isascii", is_of_class, .variant = NIB_CLASS_ASCII},
    {"isdecimal", is_of_class, .variant = NIB_CLASS_DECIMAL},
    {"isdigit", is_of_class, .variant = NIB_CLASS_DIGIT},
    {"isidentifier"},
    {"islower", has_case, .variant = NIB_CASE_LOWER},
    {"isnumeric", is_of_class, .variant = NIB_CLASS_NUMERIC},
    {"isprintable", is_of_class, .variant = NIB_CLASS_PRINTABLE},
    {"isspace", is_of_class, .variant = NIB_CLASS_SPACE},
    {"istitle", has_case, .variant = NIB_CASE_TITLE},
    {"isupper", has_case, .variant = NIB_CASE_UPPER},
    {"join", join, .parameters = "iterable /"},
    {"ljust", pad, .parameters = "width fillchar? /", .variant = NIB_SIDE_RIGHT},
    {"lower", change_case, .variant = NIB_CASE_LOWER},
    {"lstrip", strip, .parameters = "chars? /", .variant = NIB_SIDE_LEFT},
    {"maketrans"},
    {"partition", partition, .parameters = "sep /", .variant = NIB_SIDE_LEFT},
    {"removeprefix", remove_affix, .parameters = "prefix /", .variant = NIB_SIDE_LEFT},
    {"removesuffix", remove_affix, .parameters = "suffix /", .variant = NIB_SIDE_RIGHT},
    {"replace", replace, .parameters = "old new count?"},
    {"rfind", find, .parameters = "sub start? end? /", .variant = NIB_SIDE_RIGHT},
    {"rindex", find_or_fail, .parameters = "sub start? end? /", .variant = NIB_SIDE_RIGHT},
    {"rjust", pad, .parameters = "width fillchar? /", .variant = NIB_SIDE_LEFT},
    {"rpartition", partition, .parameters = "sep /", .variant = NIB_SIDE_RIGHT},
    {"rsplit", split, .parameters = "sep? maxsplit?", .variant = NIB_SIDE_RIGHT},
    {"rstrip", strip, .parameters = "chars? /", .variant = NIB_SIDE_RIGHT},
    {"split", split, .parameters = "sep? maxsplit?", .variant = NIB_SIDE_LEFT},
    {"splitlines", split_lines, .parameters = "keepends?"},
    {"startswith", has_affix, .parameters = "prefix start? end? /", .variant = NIB_SIDE_LEFT},
    {"strip", strip, .parameters = "chars? /", .variant = NIB_SIDE_BOTH},
    {"swapcase", change_case, .variant = NIB_CASE_SWAP},
    {"title", change_case, .variant = NIB_CASE_TITLE},
    {"translate"},
    {"upper", change_case, .variant = NIB_CASE_UPPER},
    {"zfill", pad_with_zeros, .parameters = "width /"},
    {0},
};

nib_value nib_string_call(nib_jinja *j, const char *method, nib_value string, nib_value *arguments, size_t count) {
    const nib_builtin *builtin = nib_builtin_find(nib_string_methods, nib_chars_of(method));
    return nib_builtin_call(j, builtin, string, nib_arguments_over(arguments, count));
}
