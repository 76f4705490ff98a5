// Regular expressions, as languages.
//
// The syntax is what JavaScript and Python share. The two differ over \d, \w, \s, the dot and $, and either may check a
// reply, so there are two readings: the texts that match in both, and those that may match in one.
#ifndef NIB_TEXT_GRAMMAR_PATTERN_H
#define NIB_TEXT_GRAMMAR_PATTERN_H

#include "text/grammar/language.h"

typedef enum nib_reading { NIB_SURELY, NIB_MAYBE, NIB_READING_COUNT } nib_reading;

// The texts that match as a whole, or that have a match somewhere. `pattern` is valid UTF-8.
nib_language *nib_pattern_whole(nib_compiler *c, nib_chars pattern);
nib_language *nib_pattern_within(nib_compiler *c, nib_chars pattern, nib_reading reading);

#endif
