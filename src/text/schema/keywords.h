// Reading JSON Schema's keywords, of drafts 4 to 2020-12, as terms.
#ifndef NIB_TEXT_SCHEMA_KEYWORDS_H
#define NIB_TEXT_SCHEMA_KEYWORDS_H

#include "text/schema/terms.h"

// `root` has to outlive the compiler's work.
nib_term *nib_term_of_schema(nib_compiler *c, const nib_json *root);

// What a NIB_TERM_SCHEMA says.
nib_term *nib_term_read(nib_compiler *c, nib_term *schema);

#endif
