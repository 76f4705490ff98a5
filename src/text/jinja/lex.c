// Cutting a template into lexemes, with Jinja's trim_blocks and lstrip_blocks on.
#include "text/jinja/lex.h"

#include "text/jinja/text.h"

typedef struct lexer {
    nib_jinja *j;
    nib_chars source; // with a NUL after it
    size_t at, counted;
    nib_lexeme **tail;
} lexer;

static bool looks_at(const lexer *l, const char *text) {
    return nib_chars_at(l->source, l->at, nib_chars_of(text));
}

static bool take(lexer *l, const char *text) {
    bool there = looks_at(l, text);
    l->at += there ? strlen(text) : 0;
    return there;
}

static void count_lines(lexer *l) {
    for (; l->counted < l->at; l->counted++)
        l->j->line += l->source.bytes[l->counted] == '\n';
}

static nib_lexeme *emit(lexer *l, nib_lexeme_kind kind, nib_chars text) {
    nib_lexeme *lexeme = *l->tail = NIB_JINJA_NEW(l->j, nib_lexeme, 1);
    *lexeme = (nib_lexeme){.kind = kind, .line = l->j->line, .text = text};
    l->tail = &lexeme->next;
    return lexeme;
}

static void skip_space(lexer *l) {
    for (size_t at = l->at; at < l->source.length && nib_jinja_is_space(nib_utf8_next(l->source.bytes, &at));)
        l->at = at;
}

static bool is_digit(char c) {
    return nib_digit_value(c) < 10;
}

static bool is_word_byte(char c) {
    return c == '_' || nib_digit_value(c) < NIB_LARGEST_BASE;
}

// Up to `count` digits; an escape that is not octal needs them all.
static uint32_t read_escape_digits(lexer *l, uint32_t base, int count) {
    uint32_t point = 0;
    for (; count > 0; count--, l->at++) {
        uint32_t digit = (uint32_t)nib_digit_value(l->source.bytes[l->at]);
        if (digit >= base)
            break;
        point = point * base + digit;
    }
    if ((count > 0 && base == 16) || !nib_jinja_is_character(point))
        nib_jinja_fail(l->j, "a string has an escape that is no character");
    return point;
}

// Reads what follows a backslash, and returns how many bytes it wrote.
static size_t read_escape(lexer *l, char *out) {
    static const char letters[] = "abfnrtv\\'\"", meanings[] = "\a\b\f\n\r\t\v\\'\"";
    char c = l->source.bytes[l->at];
    if (c >= '0' && c <= '7')
        return nib_utf8_put(read_escape_digits(l, 8, 3), out);
    if (take(l, "x") || take(l, "u") || take(l, "U"))
        return nib_utf8_put(read_escape_digits(l, 16, c == 'x' ? 2 : c == 'u' ? 4 : 8), out);
    if (take(l, "\n"))
        return 0;
    if (c == 'N')
        nib_jinja_fail(l->j, "the escape \\N is not supported");
    if ((uint8_t)c >= 0x80) // Jinja would give the digits of the character's own escape.
        nib_jinja_fail(l->j, "a backslash before a character outside ASCII is not supported");
    const char *letter = memchr(letters, c, sizeof letters - 1);
    l->at += letter != NULL;
    *out = *(letter ? meanings + (letter - letters) : "\\");
    return 1;
}

static void read_string(lexer *l) {
    const char *bytes = l->source.bytes;
    size_t end = l->at + 1, length = 0;
    while (end < l->source.length && bytes[end] != bytes[l->at])
        end += bytes[end] == '\\' ? 2 : 1;
    if (end >= l->source.length)
        nib_jinja_fail(l->j, "a string is not closed");
    char *text = NIB_JINJA_NEW(l->j, char, end - l->at);
    for (l->at++; l->at < end;) {
        if (take(l, "\\"))
            length += read_escape(l, text + length);
        else
            text[length++] = bytes[l->at++];
    }
    l->at++;
    emit(l, NIB_LEX_STRING, (nib_chars){text, length});
}

static void read_word(lexer *l) {
    size_t start = l->at;
    while (is_word_byte(l->source.bytes[l->at]))
        l->at++;
    emit(l, NIB_LEX_WORD, nib_chars_cut(l->source, start, l->at));
}

// Takes `prefix` and then digits, which may have single underscores between them. Without a digit it takes nothing.
static bool take_digits(lexer *l, const char *prefix, int base) {
    const char *bytes = l->source.bytes;
    size_t start = l->at, end = start;
    if (take(l, prefix))
        for (; nib_digit_value(bytes[l->at]) < base; take(l, "_"))
            end = ++l->at;
    l->at = end;
    return end > start;
}

static bool take_exponent(lexer *l) {
    size_t start = l->at;
    if ((take(l, "e") || take(l, "E")) &&
        (take_digits(l, "", 10) || take_digits(l, "+", 10) || take_digits(l, "-", 10)))
        return true;
    l->at = start;
    return false;
}

static void read_number(lexer *l) {
    size_t start = l->at;
    bool is_float = false;
    if (l->source.bytes[start] == '0' && nib_is_one_of((uint8_t)l->source.bytes[start + 1], "bBoOxX")) {
        while (is_word_byte(l->source.bytes[l->at]))
            l->at++;
    } else if (take_digits(l, "", 10) && l->source.bytes[start - 1] != '.') { // In a.0.1 each number is an index.
        is_float = take_digits(l, ".", 10);
        is_float |= take_exponent(l);
    }
    emit(l, is_float ? NIB_LEX_FLOAT : NIB_LEX_INTEGER, nib_chars_cut(l->source, start, l->at));
}

static void read_sign(lexer *l) {
    size_t start = l->at;
    if (!take(l, "==") && !take(l, "!=") && !take(l, "<=") && !take(l, ">=") && !take(l, "//") && !take(l, "**"))
        nib_utf8_next(l->source.bytes, &l->at);
    emit(l, NIB_LEX_SIGN, nib_chars_cut(l->source, start, l->at));
}

// Takes the end of a tag, if it is here, and the white space that goes with it.
static bool take_closing(lexer *l, const char *closing) {
    size_t start = l->at;
    bool is_block = closing[0] != '}', strips = take(l, "-"), keeps = !strips && is_block && take(l, "+");
    if (!take(l, closing)) {
        l->at = start;
        return false;
    }
    if (strips)
        skip_space(l);
    else if (is_block && !keeps)
        take(l, "\n");
    return true;
}

static void read_tag(lexer *l, const char *opening, const char *closing) {
    emit(l, NIB_LEX_SIGN, nib_chars_of(opening));
    for (int braces = 0;;) {
        skip_space(l);
        if (l->at == l->source.length)
            nib_jinja_fail(l->j, "a %s is not closed", opening);
        count_lines(l);
        if (braces <= 0 && take_closing(l, closing))
            break;
        char c = l->source.bytes[l->at];
        braces += (c == '{') - (c == '}');
        if (c == '"' || c == '\'')
            read_string(l);
        else if (is_digit(c))
            read_number(l);
        else if (is_word_byte(c))
            read_word(l);
        else
            read_sign(l);
    }
    emit(l, NIB_LEX_SIGN, nib_chars_of(closing));
}

// Where the text from `start` up to the tag that is here ends, once the tag has taken its white space.
static size_t end_of_text(const lexer *l, size_t start) {
    const char *bytes = l->source.bytes;
    bool strips = bytes[l->at + 2] == '-';
    if (!strips && (bytes[l->at + 1] == '{' || bytes[l->at + 2] == '+'))
        return l->at;
    size_t end = l->at;
    for (size_t at = end; at > start && (strips || bytes[at - 1] != '\n'); end = at)
        if (!nib_jinja_is_space(nib_utf8_previous(bytes, &at)))
            break;
    return strips || end == 0 || bytes[end - 1] == '\n' ? end : l->at;
}

// Every kind of line end becomes \n, and the last one goes.
static nib_chars unify_lines(nib_jinja *j, nib_chars source) {
    char *bytes = NIB_JINJA_NEW(j, char, source.length + 1);
    size_t length = 0;
    for (size_t i = 0; i < source.length; i++) {
        if (nib_chars_at(source, i, nib_chars_of("\r\n")))
            continue;
        bytes[length++] = *(source.bytes[i] == '\r' ? "\n" : &source.bytes[i]);
    }
    if (length > 0 && bytes[length - 1] == '\n')
        bytes[--length] = '\0';
    return (nib_chars){bytes, length};
}

// Emits the text from `start` up to the tag that is here, or up to the end.
static void emit_text(lexer *l, size_t start) {
    size_t end = l->at < l->source.length ? end_of_text(l, start) : l->at;
    if (end > start)
        emit(l, NIB_LEX_TEXT, nib_chars_cut(l->source, start, end));
    count_lines(l);
}

// Takes the two characters that open a tag, and a sign that controls white space.
static void take_opening(lexer *l) {
    l->at += 2;
    if (!take(l, "-"))
        take(l, "+");
}

// Takes a tag that holds only this word, up to its closing.
static bool take_bare_tag(lexer *l, const char *word) {
    if (!looks_at(l, "{%"))
        return false;
    size_t start = l->at;
    take_opening(l);
    skip_space(l);
    bool there = take(l, word);
    skip_space(l);
    there = there && (looks_at(l, "%}") || looks_at(l, "-%}") || looks_at(l, "+%}"));
    l->at = there ? l->at : start;
    return there;
}

// Reads from the closing of {% raw %} on. That tag alone keeps the line end after it.
static void read_raw(lexer *l) {
    if (take(l, "-%}"))
        skip_space(l);
    else if (!take(l, "%}"))
        nib_jinja_fail(l->j, "the tag \"raw\" cannot end in a plus");
    size_t start = l->at, end = start;
    for (; !take_bare_tag(l, "endraw"); l->at = ++end)
        if (end == l->source.length)
            nib_jinja_fail(l->j, "the tag \"raw\" is not closed");
    size_t closing = l->at;
    l->at = end;
    emit_text(l, start);
    l->at = closing;
    take_closing(l, "%}");
}

static void skip_comment(lexer *l) {
    for (; !take_closing(l, "#}"); l->at++)
        if (l->at == l->source.length)
            nib_jinja_fail(l->j, "a comment is not closed");
}

const nib_lexeme *nib_jinja_lex(nib_jinja *j, nib_chars source) {
    nib_lexeme *first = NULL;
    lexer l = {.j = j, .source = unify_lines(j, source), .tail = &first};
    j->line = 1;
    for (;;) {
        size_t start = l.at;
        while (l.at < l.source.length && !looks_at(&l, "{{") && !looks_at(&l, "{%") && !looks_at(&l, "{#"))
            l.at++;
        emit_text(&l, start);
        if (l.at == l.source.length)
            break;
        if (take_bare_tag(&l, "raw")) {
            read_raw(&l);
            continue;
        }
        char kind = l.source.bytes[l.at + 1];
        take_opening(&l);
        if (kind == '#')
            skip_comment(&l);
        else
            read_tag(&l, kind == '{' ? "{{" : "{%", kind == '{' ? "}}" : "%}");
    }
    nib_lexeme *last = emit(&l, NIB_LEX_END, nib_chars_of("the end"));
    last->next = last;
    return first;
}
