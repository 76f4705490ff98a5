// Python's two kinds of format string: "%5d" % x, and "{:>5}".format(x). Both parse a field into one kind of spec.
//
// A field that a message wrote gives marked text, whatever it formats. Otherwise a message that is used as a format
// could place the template's own control tokens.
#include <math.h>

#include "base/arith.h"
#include "text/jinja/value.h"

enum { USUAL_PRECISION = 6 };

typedef struct spec {
    nib_marked_text fill;
    char align;    // < > ^, = for padding between the sign and the digits, or 0 for the type's own
    char sign;     // + or a space for what precedes a positive number, - or 0 for nothing
    char grouping; // , _ or 0
    char type;     // such as d, f or s; or 0
    bool alternate;
    int64_t width, precision; // the precision is negative if there is none
    int64_t fewest_digits;
} spec;

// Takes the next byte if it is one of `choices`. Returns it, or 0.
static char take(nib_marked_text *rest, const char *choices) {
    if (rest->chars.length == 0 || !nib_is_one_of((uint8_t)rest->chars.bytes[0], choices))
        return 0;
    *rest = nib_text_from(*rest, 1);
    return rest->chars.bytes[-1];
}

// Takes everything before the first of `stops`.
static nib_marked_text take_until(nib_jinja *j, nib_marked_text *rest, const char *stops) {
    size_t end = 0;
    while (end < rest->chars.length && !nib_is_one_of((uint8_t)rest->chars.bytes[end], stops))
        end++;
    nib_jinja_spend_bytes(j, 2 * (uint64_t)end);
    nib_marked_text taken = nib_marked_cut(*rest, 0, end);
    *rest = nib_text_from(*rest, end);
    return taken;
}

// What has been taken from `start`, if `rest` is left.
static nib_marked_text taken_since(nib_marked_text start, nib_marked_text rest) {
    return nib_marked_cut(start, 0, start.chars.length - rest.chars.length);
}

// Takes a number, or returns -1.
static int64_t take_number(nib_jinja *j, nib_marked_text *rest) {
    nib_marked_text start = *rest;
    while (take(rest, "0123456789"))
        nib_jinja_spend(j, 1);
    int64_t number;
    return nib_read_index(j, taken_since(start, *rest).chars, &number) ? number : -1;
}

static _Noreturn void fail_format(nib_jinja *j, nib_marked_text field) {
    nib_jinja_fail(j, "the format \"%.*s\" is wrong for its value, or is not supported", NIB_QUOTED(field.chars));
}

static nib_marked_text pad(nib_jinja *j, const spec *s, char usual_align, nib_marked_text sign, nib_marked_text body) {
    int64_t length = (int64_t)sign.chars.length + nib_text_length(j, body.chars);
    int64_t room = NIB_MAX(s->width, length) - length;
    int align = s->align ? s->align : usual_align;
    int64_t before = align == '>' ? room : align == '^' ? room / 2 : 0, inside = align == '=' ? room : 0;
    nib_writer out = {0};
    nib_write_repeated(j, &out, s->fill, before);
    nib_write(j, &out, sign);
    nib_write_repeated(j, &out, s->fill, inside);
    nib_write(j, &out, body);
    nib_write_repeated(j, &out, s->fill, room - before - inside);
    return nib_written(&out);
}

static nib_marked_text format_text(nib_jinja *j, const spec *s, nib_marked_text text) {
    return pad(j, s, '<', nib_trusted(""), s->precision < 0 ? text : nib_text_part(j, text, 0, s->precision));
}

static nib_marked_text format_character(nib_jinja *j, const spec *s, nib_value number) {
    int64_t point = nib_value_as_integer(j, number);
    if (!nib_jinja_is_character(point))
        nib_jinja_fail(j, "a number that is formatted as a character is none");
    char bytes[4];
    nib_writer out = {0};
    nib_write_chars(j, &out, (nib_chars){bytes, nib_utf8_put((uint32_t)point, bytes)}, number.is_marked);
    return pad(j, s, '>', nib_trusted(""), nib_written(&out));
}

static unsigned base_of(char type) {
    return type == 'b' ? 2 : type == 'o' ? 8 : type == 'x' || type == 'X' ? 16 : 10;
}

// `digits` is the number without its sign. Its first `whole` bytes are those that can be grouped.
static nib_marked_text lay_out_number(nib_jinja *j, const spec *s, bool negative, nib_chars digits, size_t whole,
                                      bool is_marked) {
    nib_writer sign = {0}, body = {0};
    nib_write_chars(j, &sign,
                    nib_chars_of(negative         ? "-"
                                 : s->sign == '+' ? "+"
                                 : s->sign == ' ' ? " "
                                                  : ""),
                    is_marked);
    if (s->alternate && base_of(s->type) != 10)
        nib_write_chars(j, &sign, (nib_chars){(const char[]){'0', s->type}, 2}, is_marked);
    int64_t group = base_of(s->type) == 10 ? 3 : 4, count = NIB_MAX((int64_t)whole, s->fewest_digits);
    if (s->grouping && whole > 0 && s->align == '=' && nib_chars_are(s->fill.chars, "0")) {
        int64_t room = s->width - (int64_t)(sign.length + digits.length - whole); // the zeros are grouped too
        count = NIB_MAX(count, room - (room - 1) / (group + 1));
    }
    for (; count > 0; count--) {
        const char *digit = count > (int64_t)whole ? "0" : digits.bytes + whole - count;
        nib_write_chars(j, &body, (nib_chars){digit, 1}, is_marked);
        if (s->grouping && count > 1 && count % group == 1)
            nib_write_chars(j, &body, (nib_chars){&s->grouping, 1}, is_marked);
    }
    nib_write_chars(j, &body, nib_chars_cut(digits, whole, digits.length), is_marked);
    nib_marked_text text = nib_written(&body);
    if (nib_is_one_of((uint8_t)s->type, "XEFG"))
        text = nib_text_change_case(j, text, NIB_CASE_UPPER);
    return pad(j, s, '>', nib_written(&sign), text);
}

static nib_marked_text format_integer(nib_jinja *j, const spec *s, nib_value number) {
    int64_t integer = nib_value_as_integer(j, number);
    nib_chars digits = nib_spell_integer(j, integer, base_of(s->type));
    return lay_out_number(j, s, integer < 0, digits, digits.length, number.is_marked);
}

static nib_marked_text format_float(nib_jinja *j, const spec *s, nib_value number) {
    bool is_percentage = s->type == '%';
    double real = nib_value_as_float(j, number) * (is_percentage ? 100 : 1);
    char type = (char)(is_percentage || s->type == 'F' ? 'f' : s->type == 'E' ? 'e' : s->type == 'G' ? 'g' : s->type);
    nib_writer out = {0};
    int64_t precision = type && s->precision < 0 ? USUAL_PRECISION : s->precision;
    nib_write_chars(j, &out, nib_spell_float(j, real, type, precision, s->alternate), false);
    nib_write_trusted(j, &out, is_percentage ? "%" : "");
    nib_chars digits = nib_written(&out).chars;
    size_t whole = 0;
    while (whole < digits.length && nib_digit_value(digits.bytes[whole]) < 10)
        whole++;
    return lay_out_number(j, s, signbit(real) && !isnan(real), digits, whole, number.is_marked);
}

// The conversions s, r and a.
static nib_marked_text convert(nib_jinja *j, char conversion, nib_value value) {
    return (conversion == 's' ? nib_value_text : conversion == 'r' ? nib_value_repr : nib_value_ascii)(j, value);
}

static void write_field(nib_jinja *j, nib_writer *out, nib_marked_text field, nib_marked_text result) {
    if (nib_text_is_marked(j, field))
        nib_write_chars(j, out, result.chars, true);
    else
        nib_write(j, out, result);
}

static nib_marked_text plain_format(nib_jinja *j, nib_value format) {
    if (format.is_markup)
        nib_jinja_fail(j, "a format that went through \"safe\" or \"escape\" is not supported");
    return format.string;
}

// Formats with %.

static nib_value next_value(nib_jinja *j, nib_cursor *values) {
    nib_value value;
    if (!nib_cursor_next(j, values, &value))
        nib_jinja_fail(j, "a format has more fields than values");
    return value;
}

// A width or a precision, which a * takes from the values.
static int64_t take_size(nib_jinja *j, nib_marked_text *rest, nib_cursor *values) {
    int64_t size = take(rest, "*") ? nib_value_as_integer(j, next_value(j, values))
                   : rest->chars.length && nib_digit_value(rest->chars.bytes[0]) < 10 ? take_number(j, rest)
                                                                                      : 0;
    return NIB_MAX(size, -INT64_MAX);
}

static spec take_percent_spec(nib_jinja *j, nib_marked_text *rest, nib_cursor *values) {
    spec s = {.fill = nib_trusted(" "), .align = '>', .precision = -1};
    bool zeros = false;
    for (char flag; (flag = take(rest, "-+ #0")); nib_jinja_spend(j, 1)) {
        zeros |= flag == '0';
        s.alternate |= flag == '#';
        if (flag == '-')
            s.align = '<';
        if (flag == '+' || (flag == ' ' && !s.sign))
            s.sign = flag;
    }
    s.width = take_size(j, rest, values);
    if (s.width < 0) {
        s.align = '<';
        s.width = -s.width;
    }
    if (take(rest, ".")) {
        int64_t precision = take_size(j, rest, values);
        s.precision = NIB_MAX(precision, 0);
    }
    take(rest, "hlL");
    s.type = take(rest, "sracdiuoxXeEfFgG");
    if (zeros && s.align == '>' && !nib_is_one_of((uint8_t)s.type, "srac")) {
        s.fill = nib_trusted("0");
        s.align = '=';
    }
    return s;
}

static nib_marked_text format_by_percent(nib_jinja *j, spec s, nib_value value) {
    if (nib_is_one_of((uint8_t)s.type, "sra"))
        return format_text(j, &s, convert(j, s.type, value));
    if (s.type == 'c' && value.kind == NIB_VALUE_STRING && nib_value_length(j, value) == 1)
        return pad(j, &s, '>', nib_trusted(""), value.string);
    if (s.type == 'c')
        return format_character(j, &s, value);
    if (nib_is_one_of((uint8_t)s.type, "eEfFgG"))
        return format_float(j, &s, value);
    s.fewest_digits = s.precision;
    return format_integer(j, &s, base_of(s.type) == 10 ? nib_value_truncate(j, value) : value);
}

nib_value nib_format_percent(nib_jinja *j, nib_value format, nib_value values) {
    nib_marked_text rest = plain_format(j, format);
    nib_cursor unused = {.source = values.kind == NIB_VALUE_TUPLE ? values : nib_value_tuple(j, &values, 1)};
    nib_writer out = {0};
    for (;;) {
        nib_write(j, &out, take_until(j, &rest, "%"));
        nib_marked_text start = rest;
        if (!take(&rest, "%"))
            break;
        if (take(&rest, "%")) {
            write_field(j, &out, taken_since(start, rest), nib_trusted("%"));
            continue;
        }
        if (take(&rest, "(")) {
            nib_value key = nib_value_string(take_until(j, &rest, "()")), found;
            if (!take(&rest, ")") || !nib_value_subscript(j, values, key, &found))
                fail_format(j, taken_since(start, rest));
            unused = (nib_cursor){.source = nib_value_tuple(j, &found, 1)};
        }
        spec s = take_percent_spec(j, &rest, &unused);
        if (!s.type)
            fail_format(j, start);
        write_field(j, &out, taken_since(start, rest), format_by_percent(j, s, next_value(j, &unused)));
    }
    // Python does not count the uses of a value that might be a mapping.
    enum { MAPPINGS = NIB_KIND(DICT) | NIB_KIND(LIST) | NIB_KIND(RANGE) | NIB_KIND(UNDEFINED) };
    if (unused.at < unused.source.count && !nib_value_is(values, MAPPINGS))
        nib_jinja_fail(j, "a format has fewer fields than values");
    return nib_value_string(nib_written(&out));
}

// Formats with braces.

typedef struct formatter {
    nib_arguments arguments;
    nib_member_finder *find_member;
    int64_t unnumbered; // the fields so far that had no name and no number
    bool any_numbered;
} formatter;

// [[fill]align][sign][#][0][width][grouping][.precision][type]
static spec parse_brace_spec(nib_jinja *j, nib_marked_text text, bool is_number) {
    spec s = {.precision = -1};
    nib_marked_text rest = text;
    uint32_t point;
    nib_marked_text fill = nib_text_take(&rest, &point);
    bool has_fill = (s.align = take(&rest, "<>^=")) != 0;
    if (!has_fill) {
        rest = text;
        s.align = take(&rest, "<>^=");
    }
    s.sign = take(&rest, "+- ");
    s.alternate = take(&rest, "#");
    bool zeros = !has_fill && take(&rest, "0");
    s.fill = has_fill ? fill : nib_trusted(zeros ? "0" : " ");
    if (zeros && is_number && !s.align)
        s.align = '=';
    s.width = take_number(j, &rest);
    s.grouping = take(&rest, ",_");
    bool has_point = take(&rest, ".");
    if (has_point)
        s.precision = take_number(j, &rest);
    s.type = take(&rest, is_number ? "bcdoxXeEfFgG%" : "s");
    if (rest.chars.length > 0 || (has_point && s.precision < 0))
        fail_format(j, text);
    return s;
}

// Python's format(value, text).
static nib_marked_text format_by_spec(nib_jinja *j, nib_value value, nib_marked_text text) {
    if (text.chars.length == 0)
        return nib_value_text(j, value);
    spec s = parse_brace_spec(j, text, nib_value_is(value, NIB_NUMBERS));
    if (value.kind == NIB_VALUE_STRING && !s.sign && !s.alternate && !s.grouping && s.align != '=')
        return format_text(j, &s, value.string);
    if (nib_is_one_of((uint8_t)s.type, "eEfFgG%") || (value.kind == NIB_VALUE_FLOAT && !s.type))
        return format_float(j, &s, value);
    if (!nib_value_is(value, NIB_INTEGERS) || s.precision >= 0 || (s.grouping == ',' && base_of(s.type) != 10) ||
        (s.type == 'c' && (s.sign || s.alternate || s.grouping)))
        fail_format(j, text);
    return s.type == 'c' ? format_character(j, &s, value) : format_integer(j, &s, value);
}

static nib_value index_or_name(nib_jinja *j, nib_marked_text text) {
    int64_t index;
    return nib_read_index(j, text.chars, &index) ? nib_value_integer(index) : nib_value_string(text);
}

// Takes the start of a field, such as 0.content or names[1], and finds its value.
static nib_value take_field_value(nib_jinja *j, formatter *f, nib_marked_text *rest) {
    nib_marked_text start = *rest, name = take_until(j, rest, ".[!:{}");
    char member = take(rest, ".[");
    nib_value key = index_or_name(j, name), value;
    f->any_numbered |= !member && key.kind == NIB_VALUE_INTEGER;
    if (!member && name.chars.length == 0)
        key = nib_value_integer(f->unnumbered++);
    if (f->any_numbered && f->unnumbered > 0)
        nib_jinja_fail(j, "a format has fields both with and without numbers");
    nib_value among = key.kind == NIB_VALUE_INTEGER ? f->arguments.positional : f->arguments.keywords;
    if (!nib_value_subscript(j, among, key, &value))
        nib_jinja_fail(j, "a format has no value for the field {%.*s}", NIB_QUOTED(name.chars));
    for (; member; member = take(rest, ".[")) {
        name = take_until(j, rest, member == '.' ? ".[!:{}" : "]");
        if (name.chars.length == 0 || (member == '[' && !take(rest, "]")))
            fail_format(j, start);
        value =
            f->find_member(j, value, member == '.' ? nib_value_string(name) : index_or_name(j, name), member == '.');
    }
    return value;
}

static nib_marked_text take_fields(nib_jinja *j, formatter *f, nib_marked_text *rest, bool in_spec);

// Takes what follows a field's opening brace. `start` is at that brace.
static void take_field(nib_jinja *j, formatter *f, nib_marked_text start, nib_marked_text *rest, bool in_spec,
                       nib_writer *out) {
    nib_value value = take_field_value(j, f, rest);
    if (take(rest, "!")) {
        char conversion = take(rest, "sra");
        if (!conversion)
            fail_format(j, start);
        value = nib_value_string(convert(j, conversion, value));
    }
    // A spec may have fields, as in {:>{width}}, but their specs may not.
    nib_marked_text spec_text = nib_trusted("");
    if (take(rest, ":"))
        spec_text = in_spec ? take_until(j, rest, "{}") : take_fields(j, f, rest, true);
    if (!take(rest, "}"))
        fail_format(j, start);
    nib_marked_text field = nib_text_is_marked(j, spec_text) ? spec_text : taken_since(start, *rest);
    write_field(j, out, field, format_by_spec(j, value, spec_text));
}

// Takes a whole format, or a spec up to its closing brace, and fills in the fields.
static nib_marked_text take_fields(nib_jinja *j, formatter *f, nib_marked_text *rest, bool in_spec) {
    nib_writer out = {0};
    for (;;) {
        nib_write(j, &out, take_until(j, rest, "{}"));
        nib_marked_text start = *rest;
        char brace = take(rest, in_spec ? "{" : "{}");
        if (!brace)
            return nib_written(&out);
        if (!in_spec && take(rest, brace == '{' ? "{" : "}"))
            write_field(j, &out, taken_since(start, *rest), nib_marked_cut(start, 0, 1));
        else if (brace == '{')
            take_field(j, f, start, rest, in_spec, &out);
        else
            fail_format(j, start);
    }
}

nib_value nib_format_braces(nib_jinja *j, nib_value format, nib_arguments arguments, nib_member_finder *find_member) {
    nib_marked_text rest = plain_format(j, format);
    formatter f = {.arguments = arguments, .find_member = find_member};
    return nib_value_string(take_fields(j, &f, &rest, false));
}
