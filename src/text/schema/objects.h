// The rule for the objects of a case.
#ifndef NIB_TEXT_SCHEMA_OBJECTS_H
#define NIB_TEXT_SCHEMA_OBJECTS_H

#include "text/schema/queue.h"

// `one` is a case of `whole`.
nib_place nib_object_rule(nib_rule_queue *queue, const nib_notation *notation, nib_term *whole, const nib_case *one);

// The types that a member may have. Where strings have no quotes, a text is a string unless it is a value of another
// of these types.
unsigned nib_types_of_member(nib_compiler *c, nib_term *whole, nib_interned *name);

#endif
