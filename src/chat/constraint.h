// What a nib_constraint holds, and the rule for each kind.
#ifndef NIB_CHAT_CONSTRAINT_H
#define NIB_CHAT_CONSTRAINT_H

#include <stdatomic.h>

#include "nibble/constraint.h"
#include "text/grammar/matcher.h"

struct nib_constraint {
    nib_grammar grammar;
    const nib_token_index *index; // the tokenizer's
    atomic_uint holders;
};

// nib_constraint_destroy lets go.
nib_constraint *nib_constraint_hold(const nib_constraint *constraint);

nib_status nib_constraint_build(const nib_tokenizer *tokenizer, nib_grammar_builder *build, void *user,
                                nib_constraint **constraint, nib_error *err);

// A source that has been checked, and parsed if it is JSON.
typedef struct nib_constraint_source {
    nib_constraint_kind kind;
    nib_chars text;
    nib_json *parsed; // to be freed
    const nib_json *json;
    const char *barred_start; // or NULL: what no match of a pattern and no choice may start with
} nib_constraint_source;

nib_status nib_constraint_read(nib_constraint_kind kind, const char *text, nib_constraint_source *source,
                               nib_error *err);

// A nib_grammar_builder, for a nib_constraint_source.
nib_place nib_constraint_rule(nib_compiler *c, void *user);

#endif
