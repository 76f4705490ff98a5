#include "text/grammar/scanner.h"

#include "base/arith.h"

bool nib_scan_word(nib_scanner *s, const char *word) {
    bool is_there = nib_chars_at(s->text, s->at, nib_chars_of(word));
    s->at += is_there ? strlen(word) : 0;
    return is_there;
}

bool nib_scan_decimal(nib_scanner *s, uint32_t *number) {
    size_t start = s->at;
    uint64_t value = 0;
    for (int digit; (digit = nib_scan_peek(s) - '0') >= 0 && digit <= 9; s->at++)
        value = NIB_MIN(value * 10 + (uint64_t)digit, NIB_UNBOUNDED - 1);
    if (s->at > start)
        *number = (uint32_t)value;
    return s->at > start;
}

bool nib_scan_hex(nib_scanner *s, size_t digits, uint32_t *number) {
    uint32_t value = 0;
    for (size_t i = 0; i < digits; i++) {
        int digit = s->at + i < s->text.length ? nib_ascii_lower(s->text.bytes[s->at + i]) : 0;
        if ((digit < '0' || digit > '9') && (digit < 'a' || digit > 'f'))
            return false;
        value = value << 4 | (uint32_t)(digit <= '9' ? digit - '0' : digit - 'a' + 10);
    }
    s->at += digits;
    *number = value;
    return true;
}

static void skip_spaces(nib_scanner *s) {
    while (nib_scan_word(s, " "))
        ;
}

bool nib_scan_quantifier(nib_scanner *s, uint32_t *least, uint32_t *most) {
    int sign = nib_scan_peek(s);
    *least = sign == '+';
    *most = sign == '?' ? 1 : NIB_UNBOUNDED;
    if (nib_scan_word(s, "*") || nib_scan_word(s, "+") || nib_scan_word(s, "?"))
        return true;
    nib_scanner ahead = *s;
    if (!nib_scan_word(&ahead, "{"))
        return false;
    skip_spaces(&ahead);
    bool has_number = nib_scan_decimal(&ahead, least);
    skip_spaces(&ahead);
    if (nib_scan_word(&ahead, ",")) {
        skip_spaces(&ahead);
        has_number |= nib_scan_decimal(&ahead, most);
        skip_spaces(&ahead);
    } else {
        *most = *least;
    }
    if (!has_number || !nib_scan_word(&ahead, "}"))
        return false;
    *s = ahead;
    return true;
}
