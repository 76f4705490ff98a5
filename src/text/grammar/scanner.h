// Reading the source of a regular expression or a grammar.
#ifndef NIB_TEXT_GRAMMAR_SCANNER_H
#define NIB_TEXT_GRAMMAR_SCANNER_H

#include "text/grammar/compiler.h"

typedef struct nib_scanner {
    nib_chars text; // valid UTF-8
    size_t at;
} nib_scanner;

// The next byte, or -1 at the end.
static inline int nib_scan_peek(const nib_scanner *s) {
    return s->at < s->text.length ? (uint8_t)s->text.bytes[s->at] : -1;
}

// These take what they name and return true, or take nothing.
bool nib_scan_word(nib_scanner *s, const char *word);
bool nib_scan_decimal(nib_scanner *s, uint32_t *number); // it sticks below NIB_UNBOUNDED
bool nib_scan_hex(nib_scanner *s, size_t digits, uint32_t *number);
bool nib_scan_quantifier(nib_scanner *s, uint32_t *least, uint32_t *most); // * + ? {n} {n,} {,m} {n,m}

#endif
