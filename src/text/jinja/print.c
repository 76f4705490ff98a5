// Values as text: Python's str() and repr(), and escaping for HTML.
#include <math.h>
#include <stdio.h>

#include "text/jinja/value.h"

static void escape_by_number(uint32_t point, char escape[NIB_ESCAPE_SIZE]) {
    snprintf(escape, NIB_ESCAPE_SIZE, point <= 0xFF ? "\\x%02x" : point <= 0xFFFF ? "\\u%04x" : "\\U%08x", point);
}

static void escape_in_double_quotes(uint32_t point, char escape[NIB_ESCAPE_SIZE]) {
    if (nib_is_one_of(point, "\\\n\r\t"))
        snprintf(escape, NIB_ESCAPE_SIZE, "\\%c",
                 point == '\n'   ? 'n'
                 : point == '\r' ? 'r'
                 : point == '\t' ? 't'
                                 : '\\');
    else if (!nib_is_printable(point))
        escape_by_number(point, escape);
}

static void escape_in_single_quotes(uint32_t point, char escape[NIB_ESCAPE_SIZE]) {
    if (point == '\'')
        snprintf(escape, NIB_ESCAPE_SIZE, "\\'");
    else
        escape_in_double_quotes(point, escape);
}

static void write_string(nib_jinja *j, nib_writer *out, nib_value string) {
    nib_chars text = string.string.chars;
    nib_jinja_spend_bytes(j, text.length);
    bool doubled = memchr(text.bytes, '\'', text.length) && !memchr(text.bytes, '"', text.length);
    nib_write_trusted(j, out, string.is_markup ? "Markup(" : "");
    nib_write_trusted(j, out, doubled ? "\"" : "'");
    nib_write_escaped(j, out, string.string, doubled ? escape_in_double_quotes : escape_in_single_quotes);
    nib_write_trusted(j, out, doubled ? "\"" : "'");
    nib_write_trusted(j, out, string.is_markup ? ")" : "");
}

static void write_repr(nib_jinja *j, nib_writer *out, nib_value value);

static void write_items(nib_jinja *j, nib_writer *out, nib_value value, const char *opening, const char *closing) {
    nib_jinja_enter(j);
    nib_write_trusted(j, out, opening);
    for (size_t i = 0; i < value.count; i++) {
        nib_write_trusted(j, out, i > 0 ? ", " : "");
        write_repr(j, out, nib_value_at(value, i));
        if (value.kind == NIB_VALUE_DICT) {
            nib_write_trusted(j, out, ": ");
            write_repr(j, out, value.items[2 * i + 1]);
        }
    }
    nib_write_trusted(j, out, closing);
    nib_jinja_exit(j);
}

static void write_scalar(nib_jinja *j, nib_writer *out, nib_value value) {
    nib_chars text = nib_chars_of("None");
    bool negative = false;
    if (value.kind == NIB_VALUE_BOOL) {
        text = nib_chars_of(value.integer ? "True" : "False");
    } else if (value.kind == NIB_VALUE_INTEGER) {
        text = nib_spell_integer(j, value.integer, 10);
        negative = value.integer < 0;
    } else if (value.kind == NIB_VALUE_FLOAT) {
        text = nib_spell_float(j, value.real, 0, -1, false);
        negative = signbit(value.real) && !isnan(value.real);
    }
    if (negative)
        nib_write_chars(j, out, nib_chars_of("-"), value.is_marked);
    nib_write_chars(j, out, text, value.is_marked);
}

static void write_repr(nib_jinja *j, nib_writer *out, nib_value value) {
    if (nib_value_is(value, NIB_NUMBERS | NIB_KIND(NONE)))
        write_scalar(j, out, value);
    else if (value.kind == NIB_VALUE_UNDEFINED)
        nib_write_trusted(j, out, "Undefined");
    else if (value.kind == NIB_VALUE_STRING)
        write_string(j, out, value);
    else if (value.kind == NIB_VALUE_LIST)
        write_items(j, out, value, "[", "]");
    else if (value.kind == NIB_VALUE_TUPLE)
        write_items(j, out, value, "(", value.count == 1 ? ",)" : ")");
    else if (value.kind == NIB_VALUE_DICT)
        write_items(j, out, value, "{", "}");
    else if (value.kind == NIB_VALUE_KEYS)
        write_items(j, out, value, "dict_keys([", "])");
    else if (value.kind == NIB_VALUE_VALUES)
        write_items(j, out, value, "dict_values([", "])");
    else if (value.kind == NIB_VALUE_PAIRS)
        write_items(j, out, value, "dict_items([", "])");
    else // Python prints most of the others with their address.
        nib_jinja_fail(j, "printing %s is not supported", nib_value_kind_name(value));
}

nib_marked_text nib_value_repr(nib_jinja *j, nib_value value) {
    nib_writer out = {0};
    write_repr(j, &out, value);
    return nib_written(&out);
}

nib_marked_text nib_value_text(nib_jinja *j, nib_value value) {
    if (value.kind == NIB_VALUE_UNDEFINED)
        return nib_trusted("");
    return value.kind == NIB_VALUE_STRING ? value.string : nib_value_repr(j, value);
}

static void escape_past_ascii(uint32_t point, char escape[NIB_ESCAPE_SIZE]) {
    if (point >= 0x80)
        escape_by_number(point, escape);
}

nib_marked_text nib_value_ascii(nib_jinja *j, nib_value value) {
    nib_writer out = {0};
    nib_write_escaped(j, &out, nib_value_repr(j, value), escape_past_ascii);
    return nib_written(&out);
}

static void escape_for_html(uint32_t point, char escape[NIB_ESCAPE_SIZE]) {
    if (nib_is_one_of(point, "&<>"))
        snprintf(escape, NIB_ESCAPE_SIZE, "&%s;", point == '&' ? "amp" : point == '<' ? "lt" : "gt");
    else if (nib_is_one_of(point, "'\""))
        snprintf(escape, NIB_ESCAPE_SIZE, "&#%u;", point);
}

nib_value nib_value_escape(nib_jinja *j, nib_value value) {
    if (value.is_markup)
        return value;
    nib_writer out = {0};
    nib_write_escaped(j, &out, nib_value_text(j, value), escape_for_html);
    return (nib_value){.kind = NIB_VALUE_STRING, .is_markup = true, .string = nib_written(&out)};
}
