// The rules for values that have been called for and are not written yet. Writing them in turn, and not one inside
// another, lets a schema refer to itself and be as deep as it likes.
#ifndef NIB_TEXT_SCHEMA_QUEUE_H
#define NIB_TEXT_SCHEMA_QUEUE_H

#include "text/grammar/grammar.h"
#include "text/schema/cases.h"
#include "text/schema/notation.h"

typedef struct nib_pending_rule {
    const nib_notation *notation;
    nib_term *term;
    bool is_member;       // of an object in a notation that has a `nested` one
    unsigned rival_types; // that a string with no quotes must not be mistaken for
    nib_place start;
} nib_pending_rule;

typedef struct nib_rule_queue {
    nib_compiler *c;
    nib_pending_rule *items;
    size_t count, capacity;
} nib_rule_queue;

static inline nib_place nib_queue_rule(nib_rule_queue *queue, nib_pending_rule rule) {
    nib_compiler *c = queue->c;
    nib_place *start = nib_memo(c, NIB_INTERN(c, NIB_TAG_VALUE_RULE, nib_word_of(rule.notation), nib_word_of(rule.term),
                                              rule.is_member, rule.rival_types));
    if (!*start) {
        rule.start = *start = nib_new_place(c);
        NIB_PUSH(c, *queue, rule);
    }
    return *start;
}

static inline nib_place nib_then_spacing(nib_compiler *c, const nib_notation *notation, nib_place next) {
    return notation->is_spaced ? nib_then_space(c, next) : next;
}

#endif
