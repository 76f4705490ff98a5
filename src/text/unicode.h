// What needs Unicode's tables, behind an interface small enough for another host's to stand in.
#ifndef NIB_TEXT_UNICODE_H
#define NIB_TEXT_UNICODE_H

#include "text/chars.h"

typedef enum nib_normal_form { NIB_NFC, NIB_NFD, NIB_NFKC, NIB_NFKD } nib_normal_form;

// Appends the normal form of valid UTF-8. False if out of memory.
bool nib_unicode_normalize(nib_chars text, nib_normal_form form, nib_char_buffer *out);

// One code point for one.
uint32_t nib_unicode_upper(uint32_t point);
uint32_t nib_unicode_lower(uint32_t point);

#endif
