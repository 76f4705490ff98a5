// The normalizers and splitters that look at one character at a time, as `tokenizers` defines them.
#ifndef NIB_TEXT_CHAR_RULES_H
#define NIB_TEXT_CHAR_RULES_H

#include "text/chars.h"

// They apply in this order.
typedef enum nib_char_rule {
    NIB_CLEAN_AS_BERT = 1,         // control characters go, and white space becomes a space
    NIB_CLEAN_AS_NMT = 2,          // SentencePiece's own list of the same
    NIB_SPACE_AROUND_CHINESE = 4,  // so that each ideograph is a word
    NIB_DROP_NONSPACING_MARKS = 8, // Mn
    NIB_DROP_MARKS = 16,           // all of M
    NIB_LOWERCASE = 32,
} nib_char_rule;

// Appends what the rules make of valid UTF-8. False if out of memory.
bool nib_apply_char_rules(unsigned rules, nib_chars text, nib_char_buffer *out);

// Unicode's, and all of ASCII's symbols.
bool nib_is_punctuation(uint32_t point);

#endif
