// The rule for the arrays of a case.
#ifndef NIB_TEXT_SCHEMA_ARRAYS_H
#define NIB_TEXT_SCHEMA_ARRAYS_H

#include "text/schema/queue.h"

nib_place nib_array_rule(nib_rule_queue *queue, const nib_notation *notation, const nib_case *one);

#endif
