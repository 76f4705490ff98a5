// Regular languages of symbols, with intersection and complement, and their automata.
//
// A language is built from its end: nib_language_step(set, next) is one symbol of the set and then `next`. Each of an
// automaton's states is a language too: what may follow there (Brzozowski's derivatives).
#ifndef NIB_TEXT_GRAMMAR_LANGUAGE_H
#define NIB_TEXT_GRAMMAR_LANGUAGE_H

#include "text/grammar/compiler.h"

typedef nib_interned nib_language;

nib_language *nib_language_nothing(nib_compiler *c);
nib_language *nib_language_anything(nib_compiler *c);
nib_language *nib_language_end(nib_compiler *c); // the empty text alone

// `ranges` are in order, and do not overlap.
nib_language *nib_language_step(nib_compiler *c, const nib_words *ranges, nib_language *next);
nib_language *nib_language_range(nib_compiler *c, uint32_t first, uint32_t last, nib_language *next);
nib_language *nib_language_text(nib_compiler *c, nib_chars text, nib_language *next);
nib_language *nib_language_markup(nib_compiler *c, nib_chars markup, nib_language *next); // see nib_markup_next

nib_language *nib_language_or(nib_compiler *c, nib_language *a, nib_language *b);
nib_language *nib_language_any_of(nib_compiler *c, const nib_words *languages);
nib_language *nib_language_and(nib_compiler *c, nib_language *a, nib_language *b);
nib_language *nib_language_not(nib_compiler *c, nib_language *a);

// A loop is a language that is used before it is defined. Every way from it back to itself has to take a symbol.
nib_language *nib_language_loop(nib_compiler *c);
nib_language *nib_language_define(nib_language *loop, nib_language *meaning);

// Any symbols, and then `next`.
nib_language *nib_language_search(nib_compiler *c, nib_language *next);

// `next` if no symbol has been taken since the place that nib_language_begin marks, and else nothing.
nib_language *nib_language_at_start(nib_compiler *c, nib_language *next);
nib_language *nib_language_begin(nib_compiler *c, nib_language *language);

bool nib_language_has(nib_compiler *c, nib_language *language, nib_chars text);

// Sorts and merges ranges, or gives the characters that they leave out.
void nib_ranges_merge(nib_compiler *c, nib_words *ranges);
nib_words nib_ranges_invert(nib_compiler *c, nib_words ranges);

typedef struct nib_transition {
    uint32_t first, last, to;
} nib_transition;

typedef struct nib_automaton_state {
    nib_transition *transitions; // in order, and only to states that can reach the end
    uint32_t transition_count;
    uint32_t shortest; // the fewest symbols to the end: 0 where it accepts, and NIB_UNBOUNDED if there is no way
} nib_automaton_state;

// Deterministic. It starts in its first state.
typedef struct nib_automaton {
    nib_automaton_state *items;
    size_t count, capacity;
} nib_automaton;

// Over the symbols up to `last_symbol`.
const nib_automaton *nib_automaton_of(nib_compiler *c, nib_language *language, uint32_t last_symbol);

#endif
