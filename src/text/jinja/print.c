// Values as text and as JSON.
#include <inttypes.h>
#include <stdio.h>

#include "text/jinja/value.h"

typedef struct json_writer {
    nib_jinja *j;
    nib_writer out;
    bool ascii;
    int64_t indent; // negative for one line
    nib_marked_text comma, colon;
} json_writer;

nib_marked_text nib_value_text(nib_jinja *j, nib_value value) {
    enum { LONGEST_INTEGER = 24 };
    if (value.kind == NIB_VALUE_INTEGER) {
        char *digits = NIB_JINJA_NEW(j, char, LONGEST_INTEGER);
        snprintf(digits, LONGEST_INTEGER, "%" PRId64, value.integer);
        return nib_trusted(digits);
    }
    if (value.kind == NIB_VALUE_BOOL)
        return nib_trusted(value.integer ? "True" : "False");
    if (nib_value_is_absent(value))
        return nib_trusted(value.kind == NIB_VALUE_NONE ? "None" : "");
    if (value.kind != NIB_VALUE_STRING)
        nib_value_reject(j, value, "something that nibble can print");
    return value.string;
}

static void put(json_writer *w, const char *text) {
    nib_write(w->j, &w->out, nib_trusted(text));
}

static void put_string(json_writer *w, nib_marked_text text) {
    static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    put(w, "\"");
    for (size_t at = 0; at < text.chars.length;) {
        size_t start = at;
        unsigned point = nib_utf8_next(text.chars.bytes, &at);
        const char *found = point < 0x80 ? memchr(special, (int)point, sizeof special - 1) : NULL;
        char escape[24] = "";
        if (found)
            snprintf(escape, sizeof escape, "\\%c", letters[found - special]);
        else if (w->ascii && point > 0xFFFF)
            snprintf(escape, sizeof escape, "\\u%04x\\u%04x", 0xD7C0 + (point >> 10), 0xDC00 + (point & 0x3FF));
        else if (point < ' ' || (w->ascii && point > '~'))
            snprintf(escape, sizeof escape, "\\u%04x", point);
        nib_marked_text character = nib_marked_cut(text, start, at);
        nib_write_in_place_of(w->j, &w->out, escape[0] ? nib_chars_of(escape) : character.chars, character);
    }
    put(w, "\"");
}

static void start_line(json_writer *w, int level) {
    if (w->indent >= 0)
        put(w, "\n");
    for (; level > 0; level--)
        for (int64_t i = 0; i < w->indent; i++)
            put(w, " ");
}

static void put_value(json_writer *w, nib_value value, int level);

static void put_container(json_writer *w, nib_value value, int level) {
    bool is_dict = value.kind == NIB_VALUE_DICT;
    nib_jinja_enter(w->j);
    put(w, is_dict ? "{" : "[");
    for (size_t i = 0; i < value.count; i++) {
        if (i > 0)
            nib_write(w->j, &w->out, w->comma);
        start_line(w, level + 1);
        if (is_dict) {
            put_string(w, nib_value_as_string(w->j, value.items[i++]));
            nib_write(w->j, &w->out, w->colon);
        }
        put_value(w, value.items[i], level + 1);
    }
    if (value.count > 0)
        start_line(w, level);
    put(w, is_dict ? "}" : "]");
    nib_jinja_exit(w->j);
}

static void put_value(json_writer *w, nib_value value, int level) {
    if (value.kind == NIB_VALUE_NONE)
        put(w, "null");
    else if (value.kind == NIB_VALUE_BOOL)
        put(w, value.integer ? "true" : "false");
    else if (value.kind == NIB_VALUE_INTEGER)
        nib_write(w->j, &w->out, nib_value_text(w->j, value));
    else if (value.kind == NIB_VALUE_STRING)
        put_string(w, value.string);
    else if (nib_value_is_array(value) || value.kind == NIB_VALUE_DICT)
        put_container(w, value, level);
    else
        nib_value_reject(w->j, value, "something that JSON can hold");
}

nib_value nib_value_json(nib_jinja *j, nib_value value, nib_arguments arguments) {
    const nib_value nothing = {0};
    nib_value indent = nib_argument(j, arguments, 1, "indent", nothing);
    nib_value separators = nib_argument(j, arguments, 2, "separators", nothing);
    json_writer w = {.j = j,
                     .ascii = nib_value_truth(nib_argument(j, arguments, 0, "ensure_ascii", nothing)),
                     .indent = nib_value_is_absent(indent) ? -1 : nib_value_as_integer(j, indent),
                     .comma = nib_trusted(nib_value_is_absent(indent) ? ", " : ","),
                     .colon = nib_trusted(": ")};
    if (!nib_value_is_absent(separators)) {
        w.comma = nib_value_as_string(j, nib_value_get(j, separators, nib_value_integer(0)));
        w.colon = nib_value_as_string(j, nib_value_get(j, separators, nib_value_integer(1)));
    }
    put_value(&w, value, 0);
    return nib_written(&w.out);
}
