// The strings that a "format" stands for: the usual spellings, which every validator takes.
#ifndef NIB_TEXT_SCHEMA_STRING_FORMATS_H
#define NIB_TEXT_SCHEMA_STRING_FORMATS_H

#include "text/grammar/language.h"

// NULL for a name that is only an annotation.
nib_language *nib_string_format(nib_compiler *c, nib_chars name);

#endif
