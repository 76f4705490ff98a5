// Letter case and the classes of characters, as Python's str has them.
#include "text/jinja/text.h"
#include "text/unicode.h"

enum {
    FEMININE_ORDINAL = 0xAA,
    MASCULINE_ORDINAL = 0xBA,
    CAPITAL_DOTTED_I = 0x130,
    SMALL_DOTLESS_I = 0x131,
    COMBINING_DOT = 0x307,
    CAPITAL_IOTA = 0x399,
    CAPITAL_SIGMA = 0x3A3,
    FINAL_SIGMA = 0x3C2,
};

typedef enum cased { UNCASED, IS_LOWER, IS_UPPER, IS_TITLE } cased;

// What one character becomes.
typedef struct mapping {
    uint32_t points[NIB_LONGEST_UPPER];
    size_t count;
} mapping;

static mapping just(uint32_t point) {
    return (mapping){.points = {point}, .count = 1};
}

static mapping upper_of(uint32_t point) {
    mapping upper;
    upper.count = nib_unicode_upper(point, upper.points);
    return upper;
}

static cased case_of(uint32_t point) {
    nib_unicode_category category = nib_unicode_category_of(point);
    if (category == NIB_TITLE_LETTER)
        return IS_TITLE;
    // Roman numerals and circled letters have a case without being letters.
    if (category == NIB_UPPER_LETTER || nib_unicode_lower(point) != point)
        return IS_UPPER;
    bool is_ordinal = point == FEMININE_ORDINAL || point == MASCULINE_ORDINAL;
    return category == NIB_LOWER_LETTER || is_ordinal || upper_of(point).points[0] != point ? IS_LOWER : UNCASED;
}

// Marks, and the punctuation that can stand inside a word.
static bool is_case_ignorable(uint32_t point) {
    enum { MIDDLE_DOT = 0xB7, GREEK_SEMICOLON = 0x387, LEFT_QUOTE = 0x2018, RIGHT_QUOTE = 0x2019 };
    nib_unicode_category category = nib_unicode_category_of(point);
    return category == NIB_MODIFIER_LETTER || category == NIB_MODIFIER || category == NIB_FORMAT_CONTROL ||
           nib_is_one_of(point, "'.:") || point == MIDDLE_DOT || point == GREEK_SEMICOLON || point == LEFT_QUOTE ||
           point == RIGHT_QUOTE;
}

static bool has_cased_neighbor(nib_jinja *j, nib_chars text, size_t at, bool before) {
    while (before ? at > 0 : at < text.length) {
        nib_jinja_spend(j, 1);
        uint32_t point = before ? nib_utf8_previous(text.bytes, &at) : nib_utf8_next(text.bytes, &at);
        if (!is_case_ignorable(point))
            return case_of(point) != UNCASED;
    }
    return false;
}

// Of the character from `start` to `end`. A sigma has another form at the end of a word.
static mapping lower_of(nib_jinja *j, uint32_t point, nib_chars text, size_t start, size_t end) {
    if (point == CAPITAL_DOTTED_I)
        return (mapping){.points = {'i', COMBINING_DOT}, .count = 2};
    if (point == CAPITAL_SIGMA && has_cased_neighbor(j, text, start, true) && !has_cased_neighbor(j, text, end, false))
        return just(FINAL_SIGMA);
    return just(nib_unicode_lower(point));
}

// The form at the start of a word: the capital, or for a ligature such as "fi" one capital and then small letters.
static mapping title_of(nib_jinja *j, uint32_t point) {
    enum { FIRST_GEORGIAN = 0x10D0, LAST_GEORGIAN = 0x10FF };
    if ((point >= FIRST_GEORGIAN && point <= LAST_GEORGIAN) || case_of(point) == IS_TITLE)
        return just(point);
    mapping title = upper_of(point);
    if (title.count == 1) // The title form of a digraph such as U+01C4 directly follows its capital.
        return nib_unicode_lower(title.points[0] + 1) == title.points[0] + 2 && case_of(title.points[0] + 1) == IS_TITLE
                   ? just(title.points[0] + 1)
                   : title;
    if (title.points[title.count - 1] == CAPITAL_IOTA)
        nib_jinja_fail(j, "the title case of U+%04X is not supported", (unsigned)point);
    for (size_t i = case_of(title.points[0]) == UNCASED ? 2 : 1; i < title.count; i++)
        title.points[i] = nib_unicode_lower(title.points[i]);
    return title;
}

// The small form of the capital, but for the dotless i, which stays, and Cherokee, which folds to its capitals.
static mapping fold_of(uint32_t point) {
    enum { FIRST_CHEROKEE = 0x13A0, LAST_CHEROKEE = 0x13F5 };
    if (point == CAPITAL_DOTTED_I)
        return (mapping){.points = {'i', COMBINING_DOT}, .count = 2};
    if (point == SMALL_DOTLESS_I)
        return just(point);
    mapping fold = upper_of(nib_unicode_lower(point));
    for (size_t i = 0; i < fold.count; i++)
        if (fold.points[i] < FIRST_CHEROKEE || fold.points[i] > LAST_CHEROKEE)
            fold.points[i] = nib_unicode_lower(fold.points[i]);
    return fold;
}

nib_marked_text nib_text_change_case(nib_jinja *j, nib_marked_text text, nib_letter_case style) {
    nib_writer writer = {0};
    nib_writer_reserve(j, &writer, text.chars.length);
    cased previous = UNCASED;
    for (size_t at = 0; at < text.chars.length;) {
        size_t start = at;
        uint32_t point = nib_utf8_next(text.chars.bytes, &at);
        cased current = style == NIB_CASE_TITLE || style == NIB_CASE_SWAP ? case_of(point) : UNCASED;
        mapping changed = just(point);
        if (style == NIB_CASE_UPPER || (style == NIB_CASE_SWAP && current == IS_LOWER))
            changed = upper_of(point);
        else if ((style == NIB_CASE_CAPITALIZE && start == 0) || (style == NIB_CASE_TITLE && previous == UNCASED))
            changed = title_of(j, point);
        else if (style == NIB_CASE_FOLD)
            changed = fold_of(point);
        else if (style != NIB_CASE_SWAP || current == IS_UPPER)
            changed = lower_of(j, point, text.chars, start, at);
        for (size_t i = 0; i < changed.count; i++) {
            char bytes[4];
            nib_chars character = {bytes, nib_utf8_put(changed.points[i], bytes)};
            nib_write_chars(j, &writer, character, text.marks && text.marks[start]);
        }
        previous = current;
    }
    return nib_written(&writer);
}

bool nib_text_has_case(nib_jinja *j, nib_chars text, nib_letter_case style) {
    bool any = false;
    cased previous = UNCASED;
    for (size_t at = 0; at < text.length;) {
        nib_jinja_spend(j, 1);
        cased current = case_of(nib_utf8_next(text.bytes, &at));
        bool fits = style == NIB_CASE_TITLE ? (current == IS_LOWER) == (previous != UNCASED)
                                            : current == (style == NIB_CASE_LOWER ? IS_LOWER : IS_UPPER);
        if (current != UNCASED && !fits)
            return false;
        any |= current != UNCASED;
        previous = current;
    }
    return any;
}

bool nib_is_printable(uint32_t point) {
    if (point < 0x80)
        return point >= ' ' && point <= '~';
    nib_unicode_category category = nib_unicode_category_of(point);
    return category != NIB_FORMAT_CONTROL && category != NIB_INVISIBLE;
}

bool nib_is_word_character(uint32_t point) {
    return point == '_' || nib_unicode_category_of(point) <= NIB_OTHER_NUMBER;
}

bool nib_is_in_class(nib_jinja *j, uint32_t point, nib_character_class wanted) {
    enum { FIRST_IDEOGRAPH = 0x3400 };
    nib_jinja_spend(j, 1);
    nib_unicode_category category = nib_unicode_category_of(point);
    // Some characters of these two categories are digits or numerals, and only tables that we lack say which.
    if ((wanted == NIB_CLASS_DIGIT && category == NIB_OTHER_NUMBER) ||
        (wanted == NIB_CLASS_NUMERIC && category == NIB_OTHER_LETTER && point >= FIRST_IDEOGRAPH))
        nib_jinja_fail(j, "\"%s\" is not supported for U+%04X", wanted == NIB_CLASS_DIGIT ? "isdigit" : "isnumeric",
                       (unsigned)point);
    switch (wanted) {
    case NIB_CLASS_ALPHA:
        return category <= NIB_OTHER_LETTER;
    case NIB_CLASS_ALNUM:
        return category <= NIB_OTHER_NUMBER;
    case NIB_CLASS_ASCII:
        return point < 0x80;
    case NIB_CLASS_NUMERIC:
        return category == NIB_DECIMAL_DIGIT || category == NIB_OTHER_NUMBER;
    case NIB_CLASS_PRINTABLE:
        return nib_is_printable(point);
    case NIB_CLASS_SPACE:
        return nib_jinja_is_space(point);
    default:
        return category == NIB_DECIMAL_DIGIT;
    }
}
