#include "chat/arguments.h"

#include <stdio.h>

#include "base/arith.h"
#include "text/grammar/scanner.h"
#include "text/schema/terms.h"

enum { DEEPEST = 60, REPLACEMENT = 0xFFFD };

typedef struct parser {
    nib_transcript_reader *r;
    const nib_tool *tool;
    nib_json_writer *out;
    unsigned depth;
} parser;

static void put(parser *p, nib_chars text) {
    p->out->lacks_memory |= !nib_append(&p->out->text, text);
}

static bool put_word(parser *p, const char *word) {
    put(p, nib_chars_of(word));
    return true;
}

static void put_character(parser *p, uint32_t point) {
    static const char characters[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
    char text[8];
    const char *named = point && point < 0x80 ? strchr(characters, (int)point) : NULL;
    if (named)
        put(p, (nib_chars){(char[]){'\\', letters[named - characters]}, 2});
    else
        put(p, (nib_chars){text, point < ' ' ? (size_t)snprintf(text, sizeof text, "\\u%04x", (unsigned)point)
                                             : nib_utf8_put(point, text)});
}

// Control tokens give no text.
static void copy_symbol(parser *p, nib_transcript_reader *r) {
    if (nib_control_at(r->text, r->at) == NIB_NO_TOKEN)
        put_character(p, nib_utf8_next(r->text.bytes, &r->at));
    else
        nib_skip_symbol(r);
}

static bool put_string(parser *p, nib_chars text) {
    put_word(p, "\"");
    for (nib_transcript_reader r = {.text = text}; r.at < text.length;)
        copy_symbol(p, &r);
    return put_word(p, "\"");
}

static bool take(parser *p, const char *markup) {
    return nib_take_markup(p->r, nib_chars_of(markup));
}

static bool take_loosely(parser *p, const char *markup) {
    return nib_take_loosely(p->r, nib_chars_of(markup));
}

// After a backslash. As in Python, one that starts no escape is itself.
static uint32_t take_escape(nib_transcript_reader *r) {
    static const char letters[] = "bfnrt\"'\\/", characters[] = "\b\f\n\r\t\"'\\/";
    int next = nib_peek_byte(r);
    const char *letter = next > 0 ? strchr(letters, next) : NULL;
    nib_scanner s = {r->text, r->at + 1};
    uint32_t point = letter ? (uint8_t)characters[letter - letters] : 0, low;
    if (!letter && (next != 'u' || !nib_scan_hex(&s, 4, &point)))
        return '\\';
    r->at = s.at;
    if (point >> 10 == 0x36 && nib_scan_word(&s, "\\u") && nib_scan_hex(&s, 4, &low) && low >> 10 == 0x37) {
        r->at = s.at;
        return 0x10000 + ((point & 0x3FF) << 10 | (low & 0x3FF));
    }
    return point >> 11 == 0x1B ? REPLACEMENT : point;
}

// Templates for Python's notation leave a quote inside a string as it is, so one ends it only where a value can end.
static bool take_closing_quote(parser *p, const nib_notation *notation, const char *quote) {
    size_t start = p->r->at;
    if (!take(p, quote))
        return false;
    if (!notation->quotes[1])
        return true;
    size_t end = p->r->at;
    nib_skip_space(p->r);
    bool can_end = nib_peek_byte(p->r) > 0 && strchr(",:)]}", nib_peek_byte(p->r));
    p->r->at = can_end ? end : start;
    return can_end;
}

// After the opening quote.
static bool take_quoted(parser *p, const nib_notation *notation, const char *quote) {
    put_word(p, "\"");
    while (!take_closing_quote(p, notation, quote)) {
        if (nib_peek_byte(p->r) < 0)
            return false;
        if (notation->has_escapes && take(p, "\\"))
            put_character(p, take_escape(p->r));
        else
            copy_symbol(p, p->r);
    }
    return put_word(p, "\"");
}

static const char *take_opening_quote(parser *p, const nib_notation *notation) {
    for (size_t i = 0; i < NIB_COUNT(notation->quotes) && notation->quotes[i]; i++)
        if (notation->quotes[i][0] && take_loosely(p, notation->quotes[i]))
            return notation->quotes[i];
    return NULL;
}

static bool take_digits(parser *p) {
    size_t start = p->r->at;
    while (nib_peek_byte(p->r) >= '0' && nib_peek_byte(p->r) <= '9')
        p->r->at++;
    return p->r->at > start;
}

static unsigned take_number(parser *p) {
    size_t start = p->r->at;
    take(p, "-");
    if ((!take(p, "0") && !take_digits(p)) || (take(p, ".") && !take_digits(p)))
        return 0;
    if (take(p, "e") || take(p, "E")) {
        if (!take(p, "+"))
            take(p, "-");
        if (!take_digits(p))
            return 0;
    }
    put(p, nib_chars_cut(p->r->text, start, p->r->at));
    return NIB_IS_NUMBER;
}

static unsigned take_value(parser *p, const nib_notation *notation, const nib_notation *nested);

static bool take_items(parser *p, const nib_notation *notation) {
    put_word(p, "[");
    for (bool is_first = true; !take_loosely(p, "]"); is_first = false)
        if (!(is_first || (take_loosely(p, ",") && put_word(p, ","))) || !take_value(p, notation, notation))
            return false;
    return put_word(p, "]");
}

// The text before `end`, which is taken too.
static bool take_until(parser *p, nib_chars end, nib_chars *text) {
    size_t start = p->r->at, stop = start;
    for (; !nib_take_markup(p->r, end); stop = p->r->at) {
        if (nib_peek_byte(p->r) < 0)
            return false;
        nib_skip_symbol(p->r);
    }
    *text = nib_chars_cut(p->r->text, start, stop);
    return true;
}

// Only the schema says whether 1 with no quotes is a string.
static bool take_bare_value(parser *p, const nib_notation *notation, nib_chars key) {
    const nib_parameter *known = p->tool->parameters;
    while (known && !nib_chars_equal(known->name, key))
        known = known->next;
    unsigned types = known ? known->types : NIB_IS_ANYTHING;
    nib_chars end = nib_chars_of(notation->bare_string_end), text;
    take(p, "\n");
    int first = nib_peek_byte(p->r);
    if (first > ' ' && (first != '[' || types & NIB_IS_ARRAY) && (first != '{' || types & NIB_IS_OBJECT)) {
        nib_transcript_reader ahead = {.vocabulary = p->r->vocabulary, .text = p->r->text, .at = p->r->at};
        size_t written = p->out->text.length;
        bool is_value = take_value(&(parser){&ahead, p->tool, p->out, p->depth}, notation, notation->nested) & types;
        nib_take_markup(&ahead, nib_chars_of("\n"));
        is_value = is_value && nib_take_markup(&ahead, end);
        if (is_value || ahead.has_hit_end) {
            p->r->at = ahead.at;
            p->r->has_hit_end |= ahead.has_hit_end;
            return is_value;
        }
        p->out->text.length = written;
    }
    if (!take_until(p, end, &text))
        return false;
    text.length -= text.length && text.bytes[text.length - 1] == '\n';
    return put_string(p, text);
}

static bool take_member(parser *p, const nib_notation *notation) {
    const char *quote = take_opening_quote(p, notation);
    nib_chars key = {0}, after_key = {notation->after_key, 1};
    if (!quote)
        nib_skip_space(p->r);
    if (quote ? !take_quoted(p, notation, quote) || !nib_take_loosely(p->r, after_key)
              : !notation->has_bare_keys || !take_until(p, after_key, &key) || !put_string(p, key))
        return false;
    put_word(p, ":");
    if (notation->bare_string_end)
        return take_bare_value(p, notation, key);
    return take_value(p, notation, notation->nested ? notation->nested : notation);
}

// After what opens it. Where nothing closes it, it ends at what is no member.
static bool take_members(parser *p, const nib_notation *notation) {
    put_word(p, "{");
    for (bool is_first = true;
         notation->close[0] ? !take_loosely(p, notation->close) : take_loosely(p, notation->before_key);
         is_first = false)
        if (!(is_first || (take_loosely(p, notation->comma) && put_word(p, ","))) || !take_member(p, notation))
            return false;
    return put_word(p, "}");
}

// Returns its nib_types, or 0. `nested` is the notation of arrays and objects.
static unsigned take_value(parser *p, const nib_notation *notation, const nib_notation *nested) {
    static const struct {
        nib_types type;
        const char *json, *python;
    } words[] = {{NIB_IS_NULL, "null", "None"}, {NIB_IS_TRUE, "true", "True"}, {NIB_IS_FALSE, "false", "False"}};
    nib_skip_space(p->r);
    for (size_t i = 0; i < NIB_COUNT(words); i++)
        if (take(p, words[i].json) || take(p, words[i].python))
            return put_word(p, words[i].json) ? words[i].type : 0;
    const char *quote = take_opening_quote(p, notation);
    if (quote)
        return take_quoted(p, notation, quote) ? NIB_IS_STRING : 0;
    unsigned type = take(p, "[") ? NIB_IS_ARRAY : take(p, nested->open) ? NIB_IS_OBJECT : 0;
    if (!type)
        return take_number(p);
    bool is_taken = ++p->depth <= DEEPEST && (type == NIB_IS_ARRAY ? take_items(p, nested) : take_members(p, nested));
    p->depth--;
    return is_taken ? type : 0;
}

bool nib_take_arguments(nib_transcript_reader *r, const nib_notation *notation, const nib_tool *tool,
                        nib_json_writer *out) {
    parser p = {.r = r, .tool = tool, .out = out};
    return take_loosely(&p, notation->open) && take_members(&p, notation);
}
