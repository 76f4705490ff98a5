// The ways to write the numbers that a case allows.
//
// They keep to what every JSON reader holds: an integer fits 64 bits, and a fraction has the digits of a double.
#ifndef NIB_TEXT_SCHEMA_NUMBERS_H
#define NIB_TEXT_SCHEMA_NUMBERS_H

#include "text/schema/cases.h"

nib_language *nib_case_numbers(nib_compiler *c, const nib_case *one);

#endif
