#include "text/grammar/matcher.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "text/grammar/states.h"

enum {
    STEPS_PER_CALL = 20 << 20,
    MEMORY_KEPT = 8 << 20, // in states and their masks, beyond what the current one needs
    NODES_WORTH_KEEPING = 1000,
    WIDEST_LEVEL = 64,
};

typedef struct position {
    nib_match_state *state;
    char cut[4]; // the start of a character
    size_t cut_length;
} position;

struct nib_token_matcher {
    nib_match_states *states;
    const nib_token_index *index;
    position at;
    uint64_t memory_needed;
    nib_token token; // that is being taken
    uint32_t *mask;
    // The way from a trie's root to a node.
    struct level {
        nib_match_state *state;
        uint32_t end;
    } *levels;
};

static nib_status attempt(nib_token_matcher *m, nib_compiler_task *task, void *user, nib_error *err) {
    nib_compiler *c = nib_match_states_compiler(m->states);
    if (c->arena.used > 2 * m->memory_needed + MEMORY_KEPT) {
        NIB_TRY(nib_match_keep_only(m->states, &m->at.state, err));
        m->memory_needed = c->arena.used;
    }
    c->steps_left = STEPS_PER_CALL;
    return nib_compiler_try(c, task, user, err);
}

static void start(nib_compiler *c, void *user) {
    nib_token_matcher *m = user;
    (void)c;
    m->at.state = nib_match_start(m->states);
}

nib_status nib_token_matcher_create(const nib_grammar *grammar, const nib_token_index *index,
                                    nib_token_matcher **matcher, nib_error *err) {
    nib_token_matcher *m = NIB_NEW(nib_token_matcher, 1);
    if (!m)
        return nib_out_of_memory(err);
    m->index = index;
    m->states = nib_match_states_create(grammar);
    m->mask = NIB_NEW(uint32_t, index->mask_words);
    size_t deepest = index->vocabulary->longest + 1; // a word piece gains a space
    m->levels = NIB_NEW(struct level, deepest + 2);
    nib_status status = m->states && m->mask && m->levels ? attempt(m, start, m, err) : nib_out_of_memory(err);
    if (status == NIB_OK)
        *matcher = m;
    else
        nib_token_matcher_destroy(m);
    return status;
}

void nib_token_matcher_destroy(nib_token_matcher *m) {
    if (!m)
        return;
    nib_match_states_destroy(m->states);
    free(m->mask);
    free(m->levels);
    free(m);
}

bool nib_token_matcher_accepts(const nib_token_matcher *m) {
    return m->at.state->accepts && m->at.cut_length == 0;
}

bool nib_token_matcher_goes_on(const nib_token_matcher *m) {
    return m->at.state->goes_on;
}

static bool takes_completion(const nib_match_state *state, uint32_t first, uint32_t missing) {
    uint32_t last = nib_last_completion(first, missing);
    for (const nib_span *span = nib_span_of(state, first);
         span < state->spans + state->span_count && span->first <= last; span++)
        if (span->is_open)
            return true;
    return false;
}

static bool take_symbol(nib_token_matcher *m, position *p, uint32_t symbol) {
    nib_span *span = nib_span_of(p->state, symbol);
    if (span->is_open)
        p->state = nib_match_move(m->states, p->state, span);
    return span->is_open;
}

static bool take_token(nib_token_matcher *m, position *p, nib_token token) {
    if (nib_flags_of(m->index->vocabulary, token) & NIB_TOKEN_CONTROL)
        return p->cut_length == 0 && take_symbol(m, p, NIB_FIRST_CONTROL + token);
    nib_chars bytes = token < m->index->vocabulary->count ? nib_token_bytes(m->index, token) : (nib_chars){0};
    for (size_t i = 0, size; i < bytes.length; i++) {
        p->cut[p->cut_length++] = bytes.bytes[i];
        nib_chars character = {p->cut, p->cut_length};
        if (nib_utf8_scan(character, &size) == NIB_UTF8_INVALID)
            return false;
        uint32_t missing, symbol = nib_first_completion(character, &missing);
        if (missing ? !takes_completion(p->state, symbol, missing) : !take_symbol(m, p, symbol))
            return false;
        p->cut_length = missing ? p->cut_length : 0;
    }
    return bytes.length > 0;
}

static void take(nib_compiler *c, void *user) {
    nib_token_matcher *m = user;
    if (!take_token(m, &m->at, m->token))
        nib_compiler_fail(c, NIB_BAD_ARGUMENT, "does not allow token %u here", (unsigned)m->token);
}

nib_status nib_token_matcher_take(nib_token_matcher *m, nib_token token, nib_error *err) {
    m->token = token;
    return attempt(m, take, m, err);
}

static void allow(nib_token_matcher *m, nib_token token) {
    m->mask[token / NIB_MASK_BITS] |= 1u << token % NIB_MASK_BITS;
}

// Allows the trie's tokens that the state takes, but for those of up to `known_length` symbols. Returns the nodes seen.
static size_t walk(nib_token_matcher *m, const nib_trie *trie, size_t known_length) {
    size_t visits = 0;
    m->levels[0] = (struct level){m->at.state, (uint32_t)trie->count};
    for (uint32_t at = 0; at < trie->count; visits++) {
        const nib_trie_node *node = &trie->nodes[at];
        struct level parent = m->levels[node->depth - 1];
        if (node->symbol > parent.state->last_open) {
            at = parent.end;
            continue;
        }
        nib_span *span = node->deepest > known_length ? nib_span_of(parent.state, node->symbol) : NULL;
        bool is_taken =
            span && (node->missing ? takes_completion(parent.state, node->symbol, node->missing) : span->is_open);
        if (is_taken && node->token != NIB_NO_TOKEN)
            allow(m, node->token);
        if (is_taken && node->end > at + 1)
            m->levels[node->depth] = (struct level){nib_match_move(m->states, parent.state, span), node->end};
        at = is_taken ? at + 1 : node->end;
    }
    return visits;
}

static bool has_plain_symbol(const nib_match_state *state, const nib_span *span) {
    uint32_t first = NIB_MAX(span->first, ' ');
    uint32_t end = span + 1 < state->spans + state->span_count ? span[1].first : NIB_LAST_SYMBOL + 1;
    return (first < end && nib_is_plain(first)) || (first + 1 < end && nib_is_plain(first + 1));
}

// The states after some number of plain symbols, whichever they are.
typedef struct spread {
    nib_match_state *states[WIDEST_LEVEL];
    size_t count;
    bool takes_some, refuses_some; // of the plain symbols that could come next
} spread;

static void survey(spread *s) {
    for (size_t i = 0; i < s->count; i++)
        for (const nib_span *span = s->states[i]->spans; span < s->states[i]->spans + s->states[i]->span_count; span++)
            if (has_plain_symbol(s->states[i], span))
                *(span->is_open ? &s->takes_some : &s->refuses_some) = true;
}

// False if the states are too many.
static bool spread_further(nib_token_matcher *m, const spread *from, spread *to) {
    for (size_t i = 0; i < from->count; i++) {
        nib_match_state *state = from->states[i];
        for (nib_span *span = state->spans; span < state->spans + state->span_count; span++) {
            nib_match_state *next = has_plain_symbol(state, span) ? nib_match_move(m->states, state, span) : NULL;
            for (size_t k = 0; next && k < to->count; k++)
                next = to->states[k] == next ? NULL : next;
            if (next && to->count == WIDEST_LEVEL)
                return false;
            if (next)
                to->states[to->count++] = next;
        }
    }
    return true;
}

// The length up to which every plain text is allowed. *has_longer is false if no longer one is.
static size_t plain_length(nib_token_matcher *m, bool *has_longer) {
    spread now = {.states = {m->at.state}, .count = 1};
    for (size_t length = 0; length < NIB_LONGEST_PLAIN; length++) {
        survey(&now);
        *has_longer = now.takes_some;
        spread next = {0};
        if (now.refuses_some || !spread_further(m, &now, &next))
            return length;
        if (next.count == 1 && now.count == 1 && next.states[0] == now.states[0])
            break;
        now = next;
    }
    *has_longer = false;
    return NIB_LONGEST_PLAIN;
}

static void make_mask(nib_compiler *c, void *user) {
    nib_token_matcher *m = user;
    const nib_token_index *index = m->index;
    size_t size = index->mask_words * sizeof *m->mask;
    if (m->at.cut_length) {
        memset(m->mask, 0, size);
        for (size_t i = 0; i < index->continuations.count; i++) {
            position trial = m->at;
            if (take_token(m, &trial, index->continuations.ids[i]))
                allow(m, index->continuations.ids[i]);
        }
    } else if (m->at.state->mask) {
        memcpy(m->mask, m->at.state->mask, size);
    } else {
        bool has_longer;
        size_t length = plain_length(m, &has_longer);
        memcpy(m->mask, index->plain_masks + length * index->mask_words, size);
        if ((has_longer ? walk(m, &index->plain, length) : 0) + walk(m, &index->rest, 0) > NODES_WORTH_KEEPING)
            m->at.state->mask = memcpy(NIB_MAKE(c, char, size), m->mask, size);
    }
}

nib_status nib_token_matcher_mask(nib_token_matcher *m, const uint32_t **mask, nib_error *err) {
    *mask = m->mask;
    return attempt(m, make_mask, m, err);
}

typedef struct outlook {
    nib_token_matcher *matcher;
    const nib_token *tokens;
    uint32_t count, allowed;
    bool wants_mask, accepts;
} outlook;

// All in one attempt, since another may free the state to which it returns.
static void look_ahead(nib_compiler *c, void *user) {
    outlook *o = user;
    nib_token_matcher *m = o->matcher;
    position start = m->at;
    while (o->allowed < o->count && take_token(m, &m->at, o->tokens[o->allowed]) && nib_token_matcher_goes_on(m))
        o->allowed++;
    if (o->wants_mask) {
        make_mask(c, m);
        o->accepts = nib_token_matcher_accepts(m);
    }
    m->at = start;
}

nib_status nib_token_matcher_count_allowed(nib_token_matcher *m, const nib_token *tokens, uint32_t count,
                                           uint32_t *allowed, nib_error *err) {
    outlook o = {.matcher = m, .tokens = tokens, .count = count};
    nib_status status = attempt(m, look_ahead, &o, err);
    *allowed = o.allowed;
    return status;
}

nib_status nib_token_matcher_mask_after(nib_token_matcher *m, const nib_token *tokens, uint32_t count,
                                        const uint32_t **mask, bool *accepts, nib_error *err) {
    outlook o = {.matcher = m, .tokens = tokens, .count = count, .wants_mask = true};
    nib_status status = attempt(m, look_ahead, &o, err);
    *mask = m->mask;
    *accepts = o.accepts;
    return status;
}
