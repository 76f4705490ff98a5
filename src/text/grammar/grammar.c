#include "text/grammar/grammar.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"

enum { MOST_EDGES = 1 << 20, MOST_STEPS = 40 << 20, MOST_MEMORY = 128 << 20, LONGEST_INDENT = 20 };

nib_place nib_new_place(nib_compiler *c) {
    nib_compiler_spend(c, 1);
    if (c->grammar->place_count == MOST_EDGES)
        nib_compiler_fail(c, NIB_UNSUPPORTED, "is too complex: it has more than %d states", MOST_EDGES);
    return c->grammar->place_count++;
}

static nib_counting *add_edge(nib_compiler *c, nib_edge edge) {
    nib_grammar *g = c->grammar;
    if (g->edge_count == MOST_EDGES)
        nib_compiler_fail(c, NIB_UNSUPPORTED, "is too complex: its states have more than %d transitions", MOST_EDGES);
    if (!NIB_RESERVE(g->edges, g->edge_capacity, g->edge_count + 1))
        nib_compiler_lacks_memory(c);
    edge.counting.most = NIB_UNBOUNDED;
    g->edges[g->edge_count] = edge;
    return &g->edges[g->edge_count++].counting;
}

nib_counting *nib_connect(nib_compiler *c, nib_place from, nib_place to) {
    return add_edge(c, (nib_edge){.kind = NIB_EDGE_EMPTY, .from = from, .to = to});
}

nib_counting *nib_connect_symbols(nib_compiler *c, nib_place from, uint32_t first, uint32_t last, nib_place to) {
    return add_edge(c, (nib_edge){.kind = NIB_EDGE_SYMBOL, .from = from, .to = to, .first = first, .last = last});
}

nib_counting *nib_connect_call(nib_compiler *c, nib_place from, nib_place rule, nib_place to) {
    return add_edge(c, (nib_edge){.kind = NIB_EDGE_CALL, .from = from, .to = to, .first = rule});
}

static nib_place then_symbols(nib_compiler *c, nib_chars text, bool is_markup, nib_place next) {
    nib_place start = text.length ? nib_new_place(c) : next, from = start;
    for (size_t at = 0; at < text.length;) {
        uint32_t symbol = is_markup ? nib_markup_next(c->vocabulary, text, &at) : nib_utf8_next(text.bytes, &at);
        nib_place to = at < text.length ? nib_new_place(c) : next;
        nib_connect_symbols(c, from, symbol, symbol, to);
        from = to;
    }
    return start;
}

nib_place nib_then_text(nib_compiler *c, nib_chars text, nib_place next) {
    return then_symbols(c, text, false, next);
}

nib_place nib_then_markup(nib_compiler *c, const char *markup, nib_place next) {
    return then_symbols(c, nib_chars_of(markup), true, next);
}

nib_place nib_then_call(nib_compiler *c, nib_place rule, nib_place next) {
    nib_place start = nib_new_place(c);
    nib_connect_call(c, start, rule, next);
    return start;
}

nib_place nib_then_language(nib_compiler *c, nib_language *language, uint32_t last_symbol, nib_place next) {
    const nib_automaton *automaton = nib_automaton_of(c, language, last_symbol);
    nib_place start = c->grammar->place_count;
    for (size_t i = 0; i < automaton->count; i++) {
        const nib_automaton_state *state = &automaton->items[i];
        nib_place from = nib_new_place(c);
        for (const nib_transition *t = state->transitions; t < state->transitions + state->transition_count; t++)
            nib_connect_symbols(c, from, t->first, t->last, start + t->to);
        if (state->shortest == 0)
            nib_connect(c, from, next);
    }
    return start;
}

nib_place nib_either(nib_compiler *c, nib_place a, nib_place b) {
    nib_place start = nib_new_place(c);
    nib_connect(c, start, a);
    nib_connect(c, start, b);
    return start;
}

// It is bounded, since a model that may write white space for ever sometimes does.
nib_place nib_then_space(nib_compiler *c, nib_place next) {
    nib_place *rule = nib_memo(c, NIB_INTERN(c, NIB_TAG_SPACE_RULE));
    if (!*rule) {
        nib_place indent = nib_new_place(c);
        nib_counting counting = {.most = LONGEST_INDENT - 1, .counts_to = LONGEST_INDENT};
        *nib_connect_symbols(c, indent, ' ', ' ', indent) = counting;
        *nib_connect_symbols(c, indent, '\t', '\t', indent) = counting;
        nib_connect(c, indent, NIB_RETURN);
        *rule = nib_either(c, nib_then_markup(c, "\n\n", NIB_RETURN), NIB_RETURN);
        nib_connect_symbols(c, *rule, ' ', ' ', NIB_RETURN);
        nib_connect_symbols(c, *rule, '\n', '\n', indent);
    }
    return nib_then_call(c, *rule, next);
}

void nib_name_rule(nib_compiler *c, nib_place rule, nib_interned *name) {
    NIB_INTERN(c, NIB_TAG_RULE_NAME, rule)->note = name;
}

static bool leads_on(const nib_edge *edge, const bool *returns) {
    return returns[edge->to] && (edge->kind != NIB_EDGE_CALL || returns[edge->first]);
}

// For each place, whether it has a way to NIB_RETURN: any way, or one that takes no symbol.
static bool *find_returning(nib_compiler *c, bool takes_symbols) {
    const nib_grammar *g = c->grammar;
    // Each place has a chain of the edges that wait for it. Link 2i + 1 is edge i's end, and 2i + 2 its rule.
    uint32_t *chains = NIB_MAKE(c, uint32_t, g->place_count), *links = NIB_MAKE(c, uint32_t, 2 * g->edge_count + 1);
    for (uint32_t i = 0; i < g->edge_count; i++) {
        const nib_edge *edge = &g->edges[i];
        if (!takes_symbols && (edge->kind == NIB_EDGE_SYMBOL || edge->counting.least > 0))
            continue;
        for (uint32_t k = 1; k <= (edge->kind == NIB_EDGE_CALL ? 2u : 1u); k++) {
            uint32_t *chain = &chains[k == 1 ? edge->to : edge->first];
            links[2 * i + k] = *chain;
            *chain = 2 * i + k;
        }
    }
    bool *returns = NIB_MAKE(c, bool, g->place_count);
    nib_place *queue = NIB_MAKE(c, nib_place, g->place_count);
    returns[NIB_RETURN] = true;
    for (size_t done = 0, found = 1; done < found; done++) {
        for (uint32_t link = chains[queue[done]]; link; link = links[link]) {
            const nib_edge *edge = &g->edges[(link - 1) / 2];
            if (!returns[edge->from] && leads_on(edge, returns)) {
                returns[edge->from] = true;
                queue[found++] = edge->from;
            }
        }
    }
    return returns;
}

// Keeps the edges that lead to the end, in the order of their places.
static void arrange_edges(nib_compiler *c, const bool *returns) {
    nib_grammar *g = c->grammar;
    g->places = NIB_NEW(nib_place_info, (uint64_t)g->place_count + 1);
    nib_edge *kept = g->places ? NIB_NEW(nib_edge, g->edge_count) : NULL;
    if (!kept)
        nib_compiler_lacks_memory(c);
    for (size_t i = 0; i < g->edge_count; i++)
        g->places[g->edges[i].from].first_edge += leads_on(&g->edges[i], returns);
    for (nib_place place = 0; place < g->place_count; place++)
        g->places[place + 1].first_edge += g->places[place].first_edge;
    for (size_t i = g->edge_count; i-- > 0;)
        if (leads_on(&g->edges[i], returns))
            kept[--g->places[g->edges[i].from].first_edge] = g->edges[i];
    free(g->edges);
    g->edges = kept;
    g->edge_count = g->edge_capacity = g->places[g->place_count].first_edge;
}

enum { MEASURING = UINT16_MAX };

// The rules that `rule` can call before it takes a symbol. visitors[place] is the last rule that came by.
static nib_words first_calls(nib_compiler *c, nib_place rule, nib_place *visitors) {
    const nib_grammar *g = c->grammar;
    nib_words queue = {0}, calls = {0};
    nib_words_add(c, &queue, rule);
    for (size_t done = 0; done < queue.count; done++) {
        nib_place from = (nib_place)queue.items[done];
        for (const nib_edge *e = g->edges + g->places[from].first_edge; e < g->edges + g->places[from + 1].first_edge;
             e++) {
            nib_compiler_spend(c, 1);
            if (e->kind == NIB_EDGE_CALL)
                nib_words_add(c, &calls, e->first);
            bool passes = e->kind == NIB_EDGE_EMPTY || (e->kind == NIB_EDGE_CALL && g->places[e->first].is_nullable);
            if (passes && visitors[e->to] != rule) {
                visitors[e->to] = rule;
                nib_words_add(c, &queue, e->to);
            }
        }
    }
    return calls;
}

static uint16_t measure(nib_compiler *c, nib_place rule, nib_place *visitors) {
    nib_place_info *info = &c->grammar->places[rule];
    if (info->height == MEASURING) {
        const nib_interned *name = NIB_INTERN(c, NIB_TAG_RULE_NAME, rule)->note;
        nib_chars text = name ? nib_interned_text(name) : nib_chars_of("(...)");
        nib_compiler_fail(c, NIB_UNSUPPORTED, "has left recursion, in the rule %.*s", NIB_QUOTED(text));
    }
    if (info->height)
        return info->height;
    nib_compiler_enter(c);
    info->height = MEASURING;
    nib_words calls = first_calls(c, rule, visitors);
    uint16_t highest = 0;
    for (size_t i = 0; i < calls.count; i++) {
        uint16_t height = measure(c, (nib_place)calls.items[i], visitors);
        highest = NIB_MAX(highest, height);
    }
    if (highest + 1 == MEASURING)
        nib_compiler_fail(c, NIB_UNSUPPORTED, "nests too deep");
    nib_compiler_exit(c);
    return info->height = highest + 1;
}

typedef struct building {
    nib_grammar_builder *build;
    void *user;
} building;

static void compile(nib_compiler *c, void *user) {
    const building *b = user;
    nib_grammar *g = c->grammar;
    nib_new_place(c); // NIB_RETURN
    g->start = b->build(c, b->user);
    const bool *returns = find_returning(c, true), *nullable = find_returning(c, false);
    if (!returns[g->start])
        nib_compiler_fail(c, NIB_BAD_ARGUMENT, "allows no reply that ends");
    arrange_edges(c, returns);
    for (nib_place place = 0; place < g->place_count; place++)
        g->places[place].is_nullable = nullable[place];
    nib_place *visitors = NIB_MAKE(c, nib_place, g->place_count);
    for (size_t i = 0; i < g->edge_count; i++)
        if (g->edges[i].kind == NIB_EDGE_CALL)
            measure(c, g->edges[i].first, visitors);
}

nib_status nib_grammar_compile(nib_grammar *grammar, const nib_vocabulary *vocabulary, const char *subject,
                               nib_grammar_builder *build, void *user, nib_error *err) {
    nib_compiler c = {.subject = subject,
                      .vocabulary = vocabulary,
                      .grammar = grammar,
                      .steps_left = MOST_STEPS,
                      .memory_limit = MOST_MEMORY};
    nib_status status = nib_compiler_try(&c, compile, &(building){build, user}, err);
    nib_compiler_clear(&c);
    return status;
}

void nib_grammar_free(nib_grammar *grammar) {
    free(grammar->edges);
    free(grammar->places);
}
