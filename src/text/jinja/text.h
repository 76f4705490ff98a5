// Marked text: building it, searching it, its letters, and the numbers that it spells.
//
// All text is valid UTF-8. A byte that came from a message is marked, and whatever is made from it is marked too, so
// that it can never become part of a control token.
#ifndef NIB_TEXT_JINJA_TEXT_H
#define NIB_TEXT_JINJA_TEXT_H

#include "text/added.h"
#include "text/jinja/run.h"

static inline nib_marked_text nib_trusted(const char *text) {
    return (nib_marked_text){.chars = nib_chars_of(text)};
}

static inline nib_marked_text nib_text_from(nib_marked_text text, size_t start) {
    return nib_marked_cut(text, start, text.chars.length);
}

// Takes the first character off a text that is not empty.
static inline nib_marked_text nib_text_take(nib_marked_text *text, uint32_t *point) {
    size_t end = 0;
    *point = nib_utf8_next(text->chars.bytes, &end);
    nib_marked_text character = nib_marked_cut(*text, 0, end);
    *text = nib_text_from(*text, end);
    return character;
}

static inline bool nib_is_one_of(uint32_t point, const char *ascii) {
    return point != 0 && point < 0x80 && strchr(ascii, (int)point) != NULL;
}

// text.c

// A text that grows. Starts from zeros.
typedef struct nib_writer {
    char *bytes, *marks;
    size_t length, capacity;
} nib_writer;

// Makes room for `more` bytes.
void nib_writer_reserve(nib_jinja *j, nib_writer *writer, size_t more);
void nib_write(nib_jinja *j, nib_writer *writer, nib_marked_text text);
void nib_write_trusted(nib_jinja *j, nib_writer *writer, const char *text);
// Marks all of the text, or none of it.
void nib_write_chars(nib_jinja *j, nib_writer *writer, nib_chars text, bool marked);
void nib_write_repeated(nib_jinja *j, nib_writer *writer, nib_marked_text text, int64_t times);
nib_marked_text nib_written(const nib_writer *writer);

// a + b. A text that is built up by joining to its end again and again takes linear time and memory.
nib_marked_text nib_text_join(nib_jinja *j, nib_marked_text a, nib_marked_text b);

// Puts what stands for a character in `escape`, with a NUL after it, or leaves `escape` empty to keep the character.
enum { NIB_ESCAPE_SIZE = 24 };
typedef void nib_escaper(uint32_t point, char escape[NIB_ESCAPE_SIZE]);

// An escape gets the mark of the character that it stands for.
void nib_write_escaped(nib_jinja *j, nib_writer *writer, nib_marked_text text, nib_escaper *escaper);

// Whether any byte is marked.
bool nib_text_is_marked(nib_jinja *j, nib_marked_text text);

// The number of characters.
int64_t nib_text_length(nib_jinja *j, nib_chars text);

// Up to `count` characters, from character number `start` on.
nib_marked_text nib_text_part(nib_jinja *j, nib_marked_text text, int64_t start, int64_t count);

// The offset of the first or the last `part` in the text. SIZE_MAX if there is none.
size_t nib_text_find(nib_jinja *j, nib_chars text, nib_chars part);
size_t nib_text_find_last(nib_jinja *j, nib_chars text, nib_chars part);

// Takes a line and what ends it off a text, as Python's splitlines sees lines. `end` is empty after an open last line.
nib_marked_text nib_text_take_line(nib_jinja *j, nib_marked_text *text, nib_marked_text *end);

typedef enum nib_text_side { NIB_SIDE_LEFT = 1, NIB_SIDE_RIGHT = 2, NIB_SIDE_BOTH = 3 } nib_text_side;

// Removes the characters of `set` from the ends, or white space if `set` is NULL.
nib_marked_text nib_text_strip(nib_jinja *j, nib_marked_text text, const nib_chars *set, nib_text_side sides);

// letters.c

typedef enum nib_letter_case {
    NIB_CASE_LOWER,
    NIB_CASE_UPPER,
    NIB_CASE_CAPITALIZE,
    NIB_CASE_TITLE,
    NIB_CASE_SWAP,
    NIB_CASE_FOLD,
} nib_letter_case;

nib_marked_text nib_text_change_case(nib_jinja *j, nib_marked_text text, nib_letter_case style);

// Python's islower, isupper and istitle.
bool nib_text_has_case(nib_jinja *j, nib_chars text, nib_letter_case style);

typedef enum nib_character_class {
    NIB_CLASS_ALPHA,
    NIB_CLASS_ALNUM,
    NIB_CLASS_ASCII,
    NIB_CLASS_DECIMAL,
    NIB_CLASS_DIGIT,
    NIB_CLASS_NUMERIC,
    NIB_CLASS_PRINTABLE,
    NIB_CLASS_SPACE,
} nib_character_class;

// Python's isalpha and its like, for one character.
bool nib_is_in_class(nib_jinja *j, uint32_t point, nib_character_class wanted);
bool nib_is_printable(uint32_t point);

// A letter, a number or an underscore.
bool nib_is_word_character(uint32_t point);

// numbers.c. None of these depends on the host's locale.

enum { NIB_LARGEST_BASE = 36 };

// What an ASCII digit or letter counts as a digit. Any other byte gives NIB_LARGEST_BASE.
int nib_digit_value(char c);

// Python's int(text, base) and float(text). False if the text is no such number.
bool nib_read_integer(nib_jinja *j, nib_chars text, int64_t base, int64_t *integer);
bool nib_read_float(nib_jinja *j, nib_chars text, double *real);

// False unless the text is nothing but decimal ASCII digits.
bool nib_read_index(nib_jinja *j, nib_chars text, int64_t *index);

// The digits of an integer, with no sign, in a base up to 16.
nib_chars nib_spell_integer(nib_jinja *j, int64_t integer, unsigned base);

// A float with no sign, as Python formats it. `type` is e, f, g, or 0 for none. With no type, a negative precision asks
// for the fewest digits that read back as the same float. `alternate` is a format's #.
nib_chars nib_spell_float(nib_jinja *j, double real, char type, int64_t precision, bool alternate);

_Noreturn void nib_fail_overflow(nib_jinja *j);

#endif
