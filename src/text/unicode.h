// What needs Unicode's tables, behind an interface small enough for another host's to stand in.
#ifndef NIB_TEXT_UNICODE_H
#define NIB_TEXT_UNICODE_H

#include "text/chars.h"

typedef enum nib_normal_form { NIB_NFC, NIB_NFD, NIB_NFKC, NIB_NFKD } nib_normal_form;

// Appends the normal form of valid UTF-8. False if out of memory.
bool nib_unicode_normalize(nib_chars text, nib_normal_form form, nib_char_buffer *out);

// A capital can be several code points, as "SS" is for U+00DF. Returns their number.
enum { NIB_LONGEST_UPPER = 3 };
size_t nib_unicode_upper(uint32_t point, uint32_t upper[NIB_LONGEST_UPPER]);

// One code point for one.
uint32_t nib_unicode_lower(uint32_t point);

// Unicode's general categories, in groups. Letters come first, and then numbers.
typedef enum nib_unicode_category {
    NIB_UPPER_LETTER,    // Lu
    NIB_LOWER_LETTER,    // Ll
    NIB_TITLE_LETTER,    // Lt
    NIB_MODIFIER_LETTER, // Lm
    NIB_OTHER_LETTER,    // Lo
    NIB_DECIMAL_DIGIT,   // Nd
    NIB_OTHER_NUMBER,    // Nl, No
    NIB_MODIFIER,        // Mn, Me, Sk
    NIB_FORMAT_CONTROL,  // Cf
    NIB_INVISIBLE,       // the rest of C, and Z
    NIB_OTHER_VISIBLE,
} nib_unicode_category;

nib_unicode_category nib_unicode_category_of(uint32_t point);

// The general categories that normalizers and splitters tell apart.
typedef enum nib_unicode_role {
    NIB_NONSPACING_MARK,   // Mn
    NIB_OTHER_MARK,        // Mc, Me
    NIB_PUNCTUATION,       // P
    NIB_CONTROL_CHARACTER, // Cc, Cf, Co
    NIB_OTHER_CHARACTER,
} nib_unicode_role;

nib_unicode_role nib_unicode_role_of(uint32_t point);

// The length of the extended grapheme cluster with which valid UTF-8 starts. The text is not empty.
size_t nib_unicode_cluster(nib_chars text);

#endif
