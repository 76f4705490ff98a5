// Arithmetic and comparisons.
#ifndef NIB_TEXT_JINJA_OPERATORS_H
#define NIB_TEXT_JINJA_OPERATORS_H

#include "text/jinja/value.h"

typedef enum nib_operator {
    NIB_ADD,
    NIB_SUBTRACT,
    NIB_MULTIPLY,
    NIB_DIVIDE,
    NIB_FLOOR_DIVIDE,
    NIB_MODULO,
    NIB_POWER,
    // Comparisons.
    NIB_EQUAL,
    NIB_NOT_EQUAL,
    NIB_BELOW,
    NIB_AT_MOST,
    NIB_ABOVE,
    NIB_AT_LEAST,
    NIB_IN,
    NIB_NOT_IN,
} nib_operator;

nib_value nib_operate(nib_jinja *j, nib_operator operation, nib_value a, nib_value b);

// -number or +number
nib_value nib_apply_sign(nib_jinja *j, nib_value number, bool negate);

#endif
