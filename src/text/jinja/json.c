// Values as JSON, byte for byte as Python's json.dumps writes them. No JSON library would carry the marks along.
#include <math.h>
#include <stdio.h>

#include "text/jinja/builtin.h"

typedef struct json_writer {
    nib_jinja *j;
    nib_writer out;
    nib_escaper *escaper;
    bool is_indented, sorts_keys;
    nib_marked_text indent, comma, colon;
} json_writer;

static void escape_controls(uint32_t point, char escape[NIB_ESCAPE_SIZE]) {
    static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    if (nib_is_one_of(point, special))
        snprintf(escape, NIB_ESCAPE_SIZE, "\\%c", letters[strchr(special, (int)point) - special]);
    else if (point < ' ')
        snprintf(escape, NIB_ESCAPE_SIZE, "\\u%04x", point);
}

static void escape_to_ascii(uint32_t point, char escape[NIB_ESCAPE_SIZE]) {
    enum { PLANE = 0x10000, HIGH_SURROGATE = 0xD800, LOW_SURROGATE = 0xDC00, SURROGATES = 0x400 };
    if (point >= PLANE)
        snprintf(escape, NIB_ESCAPE_SIZE, "\\u%04x\\u%04x", HIGH_SURROGATE + (point - PLANE) / SURROGATES,
                 LOW_SURROGATE + point % SURROGATES);
    else if (point > '~')
        snprintf(escape, NIB_ESCAPE_SIZE, "\\u%04x", point);
    else
        escape_controls(point, escape);
}

static void put(json_writer *w, const char *text) {
    nib_write_trusted(w->j, &w->out, text);
}

static void put_scalar(json_writer *w, nib_value value) {
    nib_chars text;
    if (value.kind == NIB_VALUE_NONE)
        text = nib_chars_of("null");
    else if (value.kind == NIB_VALUE_BOOL)
        text = nib_chars_of(value.integer ? "true" : "false");
    else if (value.kind == NIB_VALUE_FLOAT && !isfinite(value.real))
        text = nib_chars_of(isnan(value.real) ? "NaN" : value.real < 0 ? "-Infinity" : "Infinity");
    else if (nib_value_is(value, NIB_NUMBERS))
        text = nib_value_text(w->j, value).chars;
    else
        nib_value_reject(w->j, value, "something that JSON can hold");
    nib_write_chars(w->j, &w->out, text, value.is_marked);
}

// A string, or a key, which may also be a number, a boolean or none.
static void put_quoted(json_writer *w, nib_value value) {
    put(w, "\"");
    if (value.kind == NIB_VALUE_STRING)
        nib_write_escaped(w->j, &w->out, value.string, w->escaper);
    else
        put_scalar(w, value);
    put(w, "\"");
}

static void start_line(json_writer *w, int level) {
    if (w->is_indented) {
        put(w, "\n");
        nib_write_repeated(w->j, &w->out, w->indent, level);
    }
}

static void put_value(json_writer *w, nib_value value, int level);

static void put_container(json_writer *w, nib_value value, int level) {
    bool is_dict = value.kind == NIB_VALUE_DICT;
    if (is_dict && w->sorts_keys)
        value = nib_dict_sorted(w->j, value, false);
    nib_jinja_enter(w->j);
    put(w, is_dict ? "{" : "[");
    for (size_t i = 0; i < value.count; i++) {
        if (i > 0)
            nib_write(w->j, &w->out, w->comma);
        start_line(w, level + 1);
        if (is_dict) {
            put_quoted(w, value.items[2 * i]);
            nib_write(w->j, &w->out, w->colon);
        }
        put_value(w, value.items[is_dict ? 2 * i + 1 : i], level + 1);
    }
    if (value.count > 0)
        start_line(w, level);
    put(w, is_dict ? "}" : "]");
    nib_jinja_exit(w->j);
}

static void put_value(json_writer *w, nib_value value, int level) {
    if (value.kind == NIB_VALUE_STRING)
        put_quoted(w, value);
    else if (nib_value_is(value, NIB_ARRAYS | NIB_KIND(DICT)))
        put_container(w, value, level);
    else
        put_scalar(w, value);
}

nib_value nib_filter_json(nib_jinja *j, const nib_call *call) {
    nib_value ensure_ascii = call->arguments[0], indent = call->arguments[1], separators = call->arguments[2];
    json_writer w = {.j = j,
                     .escaper = nib_value_truth(ensure_ascii) ? escape_to_ascii : escape_controls,
                     .is_indented = !nib_value_is(indent, NIB_ABSENT),
                     .sorts_keys = nib_value_truth(call->arguments[3]),
                     .comma = nib_trusted(nib_value_is(indent, NIB_ABSENT) ? ", " : ","),
                     .colon = nib_trusted(": ")};
    if (w.is_indented)
        w.indent = nib_value_as_indent(j, indent);
    if (!nib_value_is(separators, NIB_ABSENT)) {
        const nib_value *pair = nib_value_unpack(j, separators, 2);
        if (pair[0].kind != NIB_VALUE_STRING || pair[1].kind != NIB_VALUE_STRING)
            nib_jinja_fail(j, "a separator that is no string is not supported");
        w.comma = nib_value_as_string(j, pair[0]);
        w.colon = nib_value_as_string(j, pair[1]);
    }
    put_value(&w, call->subject, 0);
    return nib_value_string(nib_written(&w.out));
}
