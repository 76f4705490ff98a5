// What a JSON Schema says about a value, as a formula over a few kinds of term. A term that is about one type of value
// holds for every value of another type, as the keywords do.
#ifndef NIB_TEXT_SCHEMA_TERMS_H
#define NIB_TEXT_SCHEMA_TERMS_H

#include "base/json.h"
#include "text/grammar/pattern.h"

typedef nib_interned nib_term;

typedef enum nib_types {
    NIB_IS_NULL = 1,
    NIB_IS_TRUE = 2,
    NIB_IS_FALSE = 4,
    NIB_IS_INTEGER = 8,
    NIB_IS_FRACTION = 16,
    NIB_IS_STRING = 32,
    NIB_IS_ARRAY = 64,
    NIB_IS_OBJECT = 128,
    NIB_IS_BOOLEAN = NIB_IS_TRUE | NIB_IS_FALSE,
    NIB_IS_NUMBER = NIB_IS_INTEGER | NIB_IS_FRACTION,
    NIB_IS_ANYTHING = 255,
} nib_types;

// With the arguments that follow the kind.
typedef enum nib_term_kind {
    NIB_TERM_ALL = NIB_TAG_TERM, // terms; with none it is true
    NIB_TERM_ANY,                // terms; with none it is false
    NIB_TERM_ONE,                // terms
    NIB_TERM_NOT,                // a term
    NIB_TERM_SCHEMA,             // its JSON, its document. It is read when it is needed, so it may hold itself
    NIB_TERM_TYPES,              // nib_types
    NIB_TERM_STRING,             // its language in each nib_reading
    NIB_TERM_BOUND,              // see nib_bound
    NIB_TERM_MULTIPLE,           // the bits of a double
    NIB_TERM_LEAST,              // a type; its fewest characters, items or members
    NIB_TERM_MOST,               // a type; its most
    NIB_TERM_ITEMS,              // the first index, the one after the last, their term
    NIB_TERM_UNIQUE,
    NIB_TERM_PROPERTY, // a name, its term
    NIB_TERM_REQUIRED, // a name
    NIB_TERM_KEYS,     // a language of names in each nib_reading, their values' term
    NIB_TERM_NAMES,    // the term for every name
    NIB_TERM_REFUSED,  // the types that it is about, the keyword that cannot be enforced
} nib_term_kind;

static inline nib_term_kind nib_kind_of_term(const nib_term *term) {
    return (nib_term_kind)term->words[0];
}

static inline nib_word nib_term_number(const nib_term *term, size_t argument) {
    return term->words[1 + argument];
}

// A term, a language or a name.
static inline nib_interned *nib_term_part(const nib_term *term, size_t argument) {
    return nib_pointer_in(term->words[1 + argument]);
}

static inline size_t nib_term_part_count(const nib_term *term) {
    return term->count - 1;
}

nib_term *nib_term_true(nib_compiler *c);
nib_term *nib_term_false(nib_compiler *c);
nib_term *nib_term_of(nib_compiler *c, nib_term_kind kind, const nib_words *parts); // ALL, ANY or ONE
nib_term *nib_term_and(nib_compiler *c, nib_term *a, nib_term *b);
nib_term *nib_term_or(nib_compiler *c, nib_term *a, nib_term *b);
nib_term *nib_term_not(nib_compiler *c, nib_term *term);
nib_term *nib_term_types(nib_compiler *c, unsigned types);
nib_term *nib_term_string(nib_compiler *c, nib_language *surely, nib_language *maybe);
nib_term *nib_term_items(nib_compiler *c, uint32_t first, uint32_t end, nib_term *term);
nib_term *nib_term_property(nib_compiler *c, nib_interned *name, nib_term *term);
nib_term *nib_term_required(nib_compiler *c, nib_interned *name);
nib_term *nib_term_keys(nib_compiler *c, nib_language *surely, nib_language *maybe, nib_term *term);
nib_term *nib_term_refused(nib_compiler *c, unsigned types, const char *keyword);

typedef struct nib_bound {
    double value;
    int64_t integer; // exact, where the value is a whole number that fits
    bool is_integer, is_upper, is_exclusive;
} nib_bound;

nib_bound nib_bound_at(const nib_json *number);
nib_term *nib_term_bound(nib_compiler *c, nib_bound bound);
nib_bound nib_bound_of(const nib_term *term);

// These hold for one value, and no other.
nib_term *nib_term_equal(nib_compiler *c, const nib_json *value);
nib_term *nib_term_equal_number(nib_compiler *c, nib_bound number);
nib_term *nib_term_among(nib_compiler *c, nib_language *strings);

#endif
