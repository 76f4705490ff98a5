// Rules for the strings of a language, as a notation writes them.
#ifndef NIB_TEXT_SCHEMA_STRINGS_H
#define NIB_TEXT_SCHEMA_STRINGS_H

#include "text/grammar/grammar.h"
#include "text/schema/cases.h"
#include "text/schema/notation.h"

// `extent` is in characters, however they are written.
nib_place nib_string_rule(nib_compiler *c, const nib_notation *notation, nib_language *language, nib_extent extent);

// One string, which then leads to `next`.
nib_place nib_then_string(nib_compiler *c, const nib_notation *notation, nib_chars text, nib_place next);

// The texts of a language that have a length within `extent`.
nib_language *nib_language_within(nib_compiler *c, nib_language *language, nib_extent extent);

#endif
