#include "text/char_rules.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "text/unicode.h"

enum { FIRST_BEYOND_ASCII = 0x80, DELETE = 0x7F, REPLACEMENT = 0xFFFD, DOTTED_CAPITAL_I = 0x130, DOT_ABOVE = 0x307 };
enum { LONGEST_RESULT = 6 }; // an ideograph of 4 bytes between two spaces
#define DROPPED UINT32_MAX

typedef struct range {
    uint32_t first, last;
} range;

// BERT's list, as `tokenizers` has it: there extension E starts at 2B920, and not at 2B820.
static const range chinese[] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
                                {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
static const range nmt_dropped[] = {{0x01, 0x08}, {0x0B, 0x0B}, {0x0E, 0x1F}, {0x7F, 0x7F}, {0x8F, 0x8F}, {0x9F, 0x9F}};
static const range nmt_spaces[] = {{0x09, 0x0D},     {0x1680, 0x1680}, {0x200B, 0x200F}, {0x2028, 0x2029},
                                   {0x2581, 0x2581}, {0xFEFF, 0xFEFF}, {0xFFFD, 0xFFFD}};

// The ranges are in order.
static bool is_in(uint32_t point, const range *ranges, size_t count) {
    for (size_t i = 0; i < count && point >= ranges[i].first; i++)
        if (point <= ranges[i].last)
            return true;
    return false;
}

static uint32_t clean_as_bert(uint32_t point) {
    if (point == '\t' || point == '\n' || point == '\r')
        return ' ';
    if (point < FIRST_BEYOND_ASCII)
        return point < ' ' || point == DELETE ? DROPPED : point;
    if (point == REPLACEMENT || nib_unicode_role_of(point) == NIB_CONTROL_CHARACTER)
        return DROPPED;
    return nib_is_space(point) ? ' ' : point;
}

static uint32_t clean_as_nmt(uint32_t point) {
    if (is_in(point, nmt_dropped, NIB_COUNT(nmt_dropped)))
        return DROPPED;
    return is_in(point, nmt_spaces, NIB_COUNT(nmt_spaces)) ? ' ' : point;
}

static bool is_dropped_mark(unsigned rules, uint32_t point) {
    if (!(rules & (NIB_DROP_MARKS | NIB_DROP_NONSPACING_MARKS)))
        return false;
    nib_unicode_role role = nib_unicode_role_of(point);
    return role == NIB_NONSPACING_MARK || (role == NIB_OTHER_MARK && rules & NIB_DROP_MARKS);
}

// Returns how many bytes it wrote.
static size_t rewrite(unsigned rules, uint32_t point, char *out) {
    if (rules & NIB_CLEAN_AS_BERT)
        point = clean_as_bert(point);
    if (rules & NIB_CLEAN_AS_NMT)
        point = clean_as_nmt(point);
    if (point < FIRST_BEYOND_ASCII) {
        out[0] = (char)(rules & NIB_LOWERCASE && point >= 'A' && point <= 'Z' ? point - 'A' + 'a' : point);
        return 1;
    }
    if (point == DROPPED || is_dropped_mark(rules, point))
        return 0;
    if (rules & NIB_SPACE_AROUND_CHINESE && is_in(point, chinese, NIB_COUNT(chinese))) {
        size_t length = nib_utf8_put(point, out + 1);
        out[0] = out[length + 1] = ' ';
        return length + 2;
    }
    if (rules & NIB_LOWERCASE && point == DOTTED_CAPITAL_I) { // the only capital that becomes two characters
        out[0] = 'i';
        return 1 + nib_utf8_put(DOT_ABOVE, out + 1);
    }
    return nib_utf8_put(rules & NIB_LOWERCASE ? nib_unicode_lower(point) : point, out);
}

bool nib_apply_char_rules(unsigned rules, nib_chars text, nib_char_buffer *out) {
    for (size_t at = 0; at < text.length;) {
        if (out->capacity - out->length < LONGEST_RESULT &&
            !NIB_RESERVE(out->bytes, out->capacity, out->length + (text.length - at) + LONGEST_RESULT))
            return false;
        out->length += rewrite(rules, nib_utf8_next(text.bytes, &at), out->bytes + out->length);
    }
    return true;
}

bool nib_is_punctuation(uint32_t point) {
    static const range symbols[] = {{'!', '/'}, {':', '@'}, {'[', '`'}, {'{', '~'}};
    if (point < FIRST_BEYOND_ASCII)
        return is_in(point, symbols, NIB_COUNT(symbols));
    return nib_unicode_role_of(point) == NIB_PUNCTUATION;
}
