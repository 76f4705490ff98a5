// Splitting a term into cases, in each of which there is nothing left to choose.
//
// Read NIB_SURELY, the cases hold only values that meet the term, though a negation may leave some out. Read NIB_MAYBE
// they hold every such value, and may hold more: that is how two terms are shown to have none in common.
#ifndef NIB_TEXT_SCHEMA_CASES_H
#define NIB_TEXT_SCHEMA_CASES_H

#include "text/schema/terms.h"

typedef struct nib_case {
    unsigned types;
    nib_term **facts; // the terms from NIB_TERM_STRING on, in the schema's order
    size_t fact_count;
} nib_case;

typedef struct nib_cases {
    nib_case *items;
    size_t count, capacity;
} nib_cases;

nib_cases nib_cases_of(nib_compiler *c, nib_term *term); // read NIB_SURELY

// True only if no value meets the term.
bool nib_term_is_impossible(nib_compiler *c, nib_term *term);

typedef struct nib_extent {
    uint32_t least, most;
} nib_extent;

// Fails if the case has a keyword that cannot be enforced.
void nib_case_check(nib_compiler *c, const nib_case *one);

// What a case says of the length of one type, of its strings, and of an item or a member.
nib_extent nib_case_extent(nib_compiler *c, const nib_case *one, nib_types type);
nib_language *nib_case_strings(nib_compiler *c, const nib_case *one, nib_reading reading);
nib_term *nib_case_item(nib_compiler *c, const nib_case *one, uint32_t index);
nib_term *nib_case_member(nib_compiler *c, const nib_case *one, nib_interned *name, nib_reading reading);
bool nib_case_has(nib_compiler *c, const nib_case *one, const nib_term *fact);

#endif
