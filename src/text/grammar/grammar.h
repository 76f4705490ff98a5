// A grammar: a graph whose edges take a symbol, take nothing, or call a rule. A rule is the place where it starts, and
// it returns on reaching NIB_RETURN. Each call has a counter, which stands in for many copies of a place where a string
// or an array has a bounded length.
#ifndef NIB_TEXT_GRAMMAR_GRAMMAR_H
#define NIB_TEXT_GRAMMAR_GRAMMAR_H

#include "text/grammar/language.h"

typedef uint32_t nib_place;

enum { NIB_RETURN = 0, NIB_COUNTER_BITS = 24, NIB_LARGEST_COUNT = 1 << (NIB_COUNTER_BITS - 1) };

typedef enum nib_edge_kind { NIB_EDGE_EMPTY, NIB_EDGE_SYMBOL, NIB_EDGE_CALL } nib_edge_kind;

// An edge is open while the counter is from `least` to `most`. Taking it adds 1 to a counter below `counts_to`.
typedef struct nib_counting {
    uint32_t least, most, counts_to;
} nib_counting;

typedef struct nib_edge {
    nib_edge_kind kind;
    nib_place from, to;
    uint32_t first, last; // the symbols; or in `first`, the rule
    nib_counting counting;
} nib_edge;

typedef struct nib_place_info {
    uint32_t first_edge;
    uint16_t height;  // of a rule: more than that of any that it can call before it takes a symbol
    bool is_nullable; // it can return with no symbol taken
} nib_place_info;

// It never changes once compiled. From every place that `start` leads to there is a way to the end.
typedef struct nib_grammar {
    nib_edge *edges; // by `from`
    size_t edge_count, edge_capacity;
    nib_place_info *places; // one more than there are, to end the last one's edges
    uint32_t place_count;
    nib_place start;
} nib_grammar;

// `build` returns the start. `subject` is for messages, and `build` may change it. Free *grammar after a failure too.
typedef nib_place nib_grammar_builder(nib_compiler *c, void *user);
nib_status nib_grammar_compile(nib_grammar *grammar, const nib_vocabulary *vocabulary, const char *subject,
                               nib_grammar_builder *build, void *user, nib_error *err);
void nib_grammar_free(nib_grammar *grammar);

nib_place nib_new_place(nib_compiler *c);

// These add an edge, and give its counting to be set, which lasts until the next edge.
nib_counting *nib_connect(nib_compiler *c, nib_place from, nib_place to);
nib_counting *nib_connect_symbols(nib_compiler *c, nib_place from, uint32_t first, uint32_t last, nib_place to);
nib_counting *nib_connect_call(nib_compiler *c, nib_place from, nib_place rule, nib_place to);

// These give a place from which something is taken, and which then leads to `next`.
nib_place nib_then_text(nib_compiler *c, nib_chars text, nib_place next);
nib_place nib_then_markup(nib_compiler *c, const char *markup, nib_place next); // see nib_markup_next
nib_place nib_then_call(nib_compiler *c, nib_place rule, nib_place next);
nib_place nib_then_language(nib_compiler *c, nib_language *language, uint32_t last_symbol, nib_place next);
nib_place nib_then_space(nib_compiler *c, nib_place next); // nothing, a space, or line feeds and an indent
nib_place nib_either(nib_compiler *c, nib_place a, nib_place b);

// For messages.
void nib_name_rule(nib_compiler *c, nib_place rule, nib_interned *name);

#endif
