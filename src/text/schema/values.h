// Rules for the values that meet a term, as a notation writes them.
//
// Properties come in the schema's order. Where a schema lists them and says nothing of others, there are no others.
#ifndef NIB_TEXT_SCHEMA_VALUES_H
#define NIB_TEXT_SCHEMA_VALUES_H

#include "text/grammar/grammar.h"
#include "text/schema/notation.h"
#include "text/schema/terms.h"

nib_place nib_value_rule(nib_compiler *c, const nib_notation *notation, nib_term *term);

#endif
