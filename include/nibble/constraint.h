// Holding a reply to a JSON Schema, a pattern or a grammar. Needs no GPU. docs/replies.md says what each can hold.
//
// A nib_constraint never changes once made, so any number of sequences and threads may use one.
#ifndef NIBBLE_CONSTRAINT_H
#define NIBBLE_CONSTRAINT_H

#include "text.h"

typedef struct nib_constraint nib_constraint;

// With what its source is.
typedef enum nib_constraint_kind {
    NIB_CONSTRAINT_NONE = 0,
    NIB_CONSTRAINT_SCHEMA = 1,  // a JSON Schema
    NIB_CONSTRAINT_JSON = 2,    // nothing: the reply is any JSON value
    NIB_CONSTRAINT_REGEX = 3,   // a regular expression, which the whole reply matches
    NIB_CONSTRAINT_CHOICES = 4, // a JSON array of strings, of which the reply is one
    NIB_CONSTRAINT_GBNF = 5,    // a grammar in llama.cpp's notation
} nib_constraint_kind;

// `source` is UTF-8, and ends in NUL. NIB_UNSUPPORTED names a keyword that cannot be enforced, or a limit. A
// tokenizer's first constraint also arranges its vocabulary, which takes about 0.1 s. The tokenizer must outlive the
// constraint, and every generation that was given it; the constraint itself may be destroyed at any time.
NIB_API nib_status nib_constraint_create(const nib_tokenizer *tokenizer, nib_constraint_kind kind, const char *source,
                                         nib_constraint **constraint, nib_error *err);
NIB_API void nib_constraint_destroy(nib_constraint *constraint);

#endif
