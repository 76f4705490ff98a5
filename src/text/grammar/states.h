// The states of a grammar that is being matched: a deterministic automaton that is built as far as it is used.
//
// A state is a set of items. An item is a place, its counter, and a frame: the set of items to go on with when its rule
// returns. Frames are interned, so the same text in the same surroundings gives the same state, with its moves known.
#ifndef NIB_TEXT_GRAMMAR_STATES_H
#define NIB_TEXT_GRAMMAR_STATES_H

#include "text/grammar/grammar.h"

enum { NIB_ASCII_COUNT = 128 };

// The symbols from `first` up to the next span's.
typedef struct nib_span {
    uint32_t first;
    bool is_open;
    struct nib_match_state *to; // NULL until it is needed
} nib_span;

typedef struct nib_match_state {
    const nib_interned *items;
    nib_span *spans; // they cover every symbol
    uint32_t span_count, last_open;
    bool accepts, goes_on;
    uint32_t *mask; // for the matcher to keep
    uint8_t ascii_spans[NIB_ASCII_COUNT];
} nib_match_state;

typedef struct nib_match_states nib_match_states;

// NULL if out of memory. The functions below work inside nib_compiler_try, on its compiler.
nib_match_states *nib_match_states_create(const nib_grammar *grammar);
void nib_match_states_destroy(nib_match_states *states);
nib_compiler *nib_match_states_compiler(nib_match_states *states);

nib_match_state *nib_match_start(nib_match_states *states);
nib_match_state *nib_match_build_move(nib_match_states *states, const nib_match_state *state, nib_span *span);

// Outside nib_compiler_try: forgets every other state, and gives this one anew, or NULL.
nib_status nib_match_keep_only(nib_match_states *states, nib_match_state **state, nib_error *err);

static inline nib_span *nib_span_of(const nib_match_state *state, uint32_t symbol) {
    if (symbol < NIB_ASCII_COUNT)
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): it loses that bound where the symbol is a sum
        return &state->spans[state->ascii_spans[symbol]];
    uint32_t low = state->ascii_spans[NIB_ASCII_COUNT - 1], high = state->span_count;
    while (high - low > 1) {
        uint32_t middle = (low + high) / 2;
        *(state->spans[middle].first <= symbol ? &low : &high) = middle;
    }
    return &state->spans[low];
}

// `span` is open.
static inline nib_match_state *nib_match_move(nib_match_states *states, const nib_match_state *from, nib_span *span) {
    return span->to ? span->to : nib_match_build_move(states, from, span);
}

#endif
