#include "text/grammar/states.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "text/pair_map.h"

enum { MOST_ITEMS = 1 << 14, SEEN_SLOTS = 2 * MOST_ITEMS, MOST_MEMORY = 128 << 20 };
enum { PLACE_BITS = 20, FRAME_BITS = 64 - PLACE_BITS - NIB_COUNTER_BITS, OUTERMOST = 0 };

typedef struct item {
    uint32_t frame, counter;
    nib_place place;
} item;

static nib_word pack(item i) {
    return ((nib_word)i.frame << PLACE_BITS | i.place) << NIB_COUNTER_BITS | i.counter;
}

static item unpack(nib_word word) {
    return (item){.frame = (uint32_t)(word >> (PLACE_BITS + NIB_COUNTER_BITS)),
                  .place = (uint32_t)(word >> NIB_COUNTER_BITS) & ((1u << PLACE_BITS) - 1),
                  .counter = (uint32_t)word & ((1u << NIB_COUNTER_BITS) - 1)};
}

typedef struct call {
    uint32_t height;
    nib_place rule;
    nib_word sequel;
} call;

// An interned state or frame is its tag, and then its items in order. A state that accepts has the item 0.
struct nib_match_states {
    nib_compiler c;
    const nib_grammar *grammar;
    nib_words frames; // by number, from 1; each holds only those before it
    // While a state is built:
    nib_words found, kept, callers;
    struct {
        call *items;
        size_t count, capacity;
    } calls;
    uint32_t round;
    struct {
        uint32_t round, index;
    } seen[SEEN_SLOTS];
};

nib_match_states *nib_match_states_create(const nib_grammar *grammar) {
    nib_match_states *s = NIB_NEW(nib_match_states, 1);
    if (s) {
        s->c = (nib_compiler){.subject = "the constraint", .memory_limit = MOST_MEMORY};
        s->grammar = grammar;
    }
    return s;
}

void nib_match_states_destroy(nib_match_states *s) {
    if (s)
        nib_compiler_clear(&s->c);
    free(s);
}

nib_compiler *nib_match_states_compiler(nib_match_states *s) {
    return &s->c;
}

// The edges that are open to an item, for a loop over `edge`.
#define FOR_EDGES(s, from) \
    for (const nib_edge *edge = (s)->grammar->edges + (s)->grammar->places[(from).place].first_edge; \
         edge < (s)->grammar->edges + (s)->grammar->places[(from).place + 1].first_edge; edge++) \
        if (nib_compiler_spend(&(s)->c, 1), \
            (from).counter >= edge->counting.least && (from).counter <= edge->counting.most)

// It passes over places with nothing to decide, which is how a call at the end of a rule is seen to be one.
static nib_word after(nib_match_states *s, item from, const nib_edge *edge) {
    const nib_grammar *g = s->grammar;
    item to = {
        .frame = from.frame, .place = edge->to, .counter = from.counter + (from.counter < edge->counting.counts_to)};
    for (; g->places[to.place + 1].first_edge == g->places[to.place].first_edge + 1; to.place = edge->to) {
        edge = &g->edges[g->places[to.place].first_edge];
        nib_compiler_spend(&s->c, 1);
        if (edge->kind != NIB_EDGE_EMPTY || edge->counting.least || edge->counting.counts_to ||
            edge->counting.most != NIB_UNBOUNDED)
            break;
    }
    to.counter = to.place == NIB_RETURN ? 0 : to.counter;
    return pack(to);
}

static void begin_state(nib_match_states *s) {
    s->found.count = s->kept.count = s->calls.count = 0;
    if (++s->round == 0) {
        memset(s->seen, 0, sizeof s->seen);
        s->round = 1;
    }
    nib_words_add(&s->c, &s->kept, 0); // for the tag
}

static void find(nib_match_states *s, nib_word word) {
    nib_compiler_spend(&s->c, 1);
    size_t at = nib_scramble(word) % SEEN_SLOTS;
    for (; s->seen[at].round == s->round; at = (at + 1) % SEEN_SLOTS)
        if (s->found.items[s->seen[at].index] == word)
            return;
    if (s->found.count == MOST_ITEMS)
        nib_compiler_fail(&s->c, NIB_UNSUPPORTED, "is too ambiguous: the text can be read in over %d ways", MOST_ITEMS);
    s->seen[at].round = s->round;
    s->seen[at].index = (uint32_t)s->found.count;
    nib_words_add(&s->c, &s->found, word);
}

static const nib_interned *frame_at(const nib_words *frames, uint32_t number) {
    return nib_pointer_in(frames->items[number - 1]);
}

// words->items[0] is room for the tag.
static nib_interned *intern_items(nib_match_states *s, nib_tag tag, nib_words *words) {
    nib_words items = {.items = words->items + 1, .count = words->count - 1};
    nib_words_sort(&s->c, &items);
    words->items[0] = tag;
    return nib_intern(&s->c, words->items, 1 + items.count);
}

static uint32_t frame_of_callers(nib_match_states *s) {
    nib_interned *frame = intern_items(s, NIB_TAG_CALLERS, &s->callers);
    uint32_t *number = nib_memo(&s->c, frame);
    if (!*number) {
        if (s->frames.count + 1 == 1u << FRAME_BITS)
            nib_compiler_fail(&s->c, NIB_UNSUPPORTED, "nests too deep");
        nib_words_add(&s->c, &s->frames, nib_word_of(frame));
        *number = (uint32_t)s->frames.count;
    }
    return *number;
}

static void expand(nib_match_states *s, nib_word word) {
    item from = unpack(word);
    bool is_kept = from.place == NIB_RETURN && from.frame == OUTERMOST;
    for (size_t i = 1; from.place == NIB_RETURN && !is_kept && i < frame_at(&s->frames, from.frame)->count; i++)
        find(s, frame_at(&s->frames, from.frame)->words[i]);
    FOR_EDGES(s, from) {
        is_kept |= edge->kind == NIB_EDGE_SYMBOL;
        if (edge->kind == NIB_EDGE_CALL)
            NIB_PUSH(&s->c, s->calls,
                     (call){s->grammar->places[edge->first].height, edge->first, after(s, from, edge)});
        if (edge->kind == NIB_EDGE_EMPTY ||
            (edge->kind == NIB_EDGE_CALL && s->grammar->places[edge->first].is_nullable))
            find(s, after(s, from, edge));
    }
    if (is_kept)
        nib_words_add(&s->c, &s->kept, word);
}

static int compare_calls(const void *a, const void *b) {
    const call *x = a, *y = b;
    return x->height != y->height ? (x->height > y->height) - (x->height < y->height)
                                  : (x->rule > y->rule) - (x->rule < y->rule);
}

// A call at the end of a rule returns straight to that rule's callers, so a rule that loops that way keeps its frame.
static void add_caller(nib_match_states *s, nib_word sequel) {
    item i = unpack(sequel);
    if (i.place != NIB_RETURN || i.frame == OUTERMOST) {
        nib_words_add(&s->c, &s->callers, sequel);
        return;
    }
    const nib_interned *frame = frame_at(&s->frames, i.frame);
    nib_compiler_spend(&s->c, frame->count);
    for (size_t k = 1; k < frame->count; k++)
        nib_words_add(&s->c, &s->callers, frame->words[k]);
}

// No rule that is entered later can call the highest, so they have all their callers, and are entered once for all.
static void enter_highest_rules(nib_match_states *s) {
    nib_compiler_spend(&s->c, s->calls.count);
    qsort(s->calls.items, s->calls.count, sizeof(call), compare_calls);
    const call *calls = s->calls.items;
    for (uint32_t height = calls[s->calls.count - 1].height;
         s->calls.count && calls[s->calls.count - 1].height == height;) {
        nib_place rule = calls[s->calls.count - 1].rule;
        s->callers.count = 0;
        nib_words_add(&s->c, &s->callers, 0);
        while (s->calls.count && calls[s->calls.count - 1].rule == rule)
            add_caller(s, calls[--s->calls.count].sequel);
        find(s, pack((item){.frame = frame_of_callers(s), .place = rule}));
    }
}

// The spans start wherever an edge's symbols start or end.
static void lay_spans(nib_match_states *s, nib_match_state *state) {
    nib_words *ranges = &s->callers; // the edges' ranges
    ranges->count = 0;
    for (size_t i = 1; i < state->items->count; i++) {
        item from = unpack(state->items->words[i]);
        FOR_EDGES(s, from) {
            if (edge->kind == NIB_EDGE_SYMBOL)
                nib_words_add(&s->c, ranges, nib_symbol_range(edge->first, edge->last));
        }
    }
    nib_words_sort(&s->c, ranges);
    nib_words *starts = &s->found;
    starts->count = 0;
    nib_words_add(&s->c, starts, 0);
    for (size_t i = 0; i < ranges->count; i++) {
        nib_words_add(&s->c, starts, nib_range_first(ranges->items[i]));
        nib_words_add(&s->c, starts, nib_range_last(ranges->items[i]) + 1);
    }
    nib_words_sort(&s->c, starts);
    state->spans = NIB_MAKE(&s->c, nib_span, starts->count);
    state->span_count = (uint32_t)starts->count;
    for (size_t i = 0, begun = 0; i < starts->count; i++) {
        uint32_t first = (uint32_t)starts->items[i];
        for (; begun < ranges->count && nib_range_first(ranges->items[begun]) <= first; begun++)
            state->last_open = NIB_MAX(state->last_open, nib_range_last(ranges->items[begun]));
        state->spans[i] = (nib_span){.first = first, .is_open = begun > 0 && first <= state->last_open};
        if (first < NIB_ASCII_COUNT)
            memset(state->ascii_spans + first, (int)i, NIB_ASCII_COUNT - first);
    }
    state->goes_on = ranges->count > 0;
}

static nib_match_state *state_of_kept(nib_match_states *s) {
    nib_interned *items = intern_items(s, NIB_TAG_MATCHER_STATE, &s->kept);
    if (!items->note) {
        nib_match_state *state = NIB_MAKE(&s->c, nib_match_state, 1);
        state->items = items;
        state->accepts = items->count > 1 && items->words[1] == 0;
        lay_spans(s, state);
        items->note = state;
    }
    return items->note;
}

static nib_match_state *finish_state(nib_match_states *s) {
    for (size_t done = 0; done < s->found.count || s->calls.count;) {
        if (done < s->found.count)
            expand(s, s->found.items[done++]);
        else
            enter_highest_rules(s);
    }
    return state_of_kept(s);
}

nib_match_state *nib_match_start(nib_match_states *s) {
    begin_state(s);
    find(s, pack((item){.frame = OUTERMOST, .place = s->grammar->start}));
    return finish_state(s);
}

nib_match_state *nib_match_build_move(nib_match_states *s, const nib_match_state *state, nib_span *span) {
    begin_state(s);
    for (size_t i = 1; i < state->items->count; i++) {
        item from = unpack(state->items->words[i]);
        FOR_EDGES(s, from) {
            if (edge->kind == NIB_EDGE_SYMBOL && span->first >= edge->first && span->first <= edge->last)
                find(s, after(s, from, edge));
        }
    }
    return span->to = finish_state(s);
}

typedef struct renewal {
    nib_match_states *states;
    nib_words frames;
    const nib_interned *items;
    nib_match_state *result;
} renewal;

static void mark_frames(const nib_interned *items, uint32_t *numbers) {
    for (size_t i = 1; i < items->count; i++)
        numbers[unpack(items->words[i]).frame] = 1;
}

static void copy_items(nib_compiler *c, const nib_interned *items, const uint32_t *numbers, nib_words *copy) {
    copy->count = 0;
    nib_words_add(c, copy, 0);
    for (size_t i = 1; i < items->count; i++) {
        item old = unpack(items->words[i]);
        old.frame = old.frame == OUTERMOST ? OUTERMOST : numbers[old.frame];
        nib_words_add(c, copy, pack(old));
    }
}

static void renew(nib_compiler *c, void *user) {
    renewal *r = user;
    uint32_t *numbers = NIB_MAKE(c, uint32_t, r->frames.count + 1);
    mark_frames(r->items, numbers);
    for (uint32_t old = (uint32_t)r->frames.count; old > 0; old--)
        if (numbers[old])
            mark_frames(frame_at(&r->frames, old), numbers);
    for (uint32_t old = 1; old <= r->frames.count; old++) {
        if (numbers[old]) {
            copy_items(c, frame_at(&r->frames, old), numbers, &r->states->callers);
            numbers[old] = frame_of_callers(r->states);
        }
    }
    copy_items(c, r->items, numbers, &r->states->kept);
    r->result = state_of_kept(r->states);
}

nib_status nib_match_keep_only(nib_match_states *s, nib_match_state **state, nib_error *err) {
    nib_compiler old = s->c;
    renewal r = {.states = s, .frames = s->frames, .items = (*state)->items};
    s->c = (nib_compiler){.subject = old.subject, .memory_limit = old.memory_limit, .steps_left = UINT64_MAX};
    s->frames = s->found = s->kept = s->callers = (nib_words){0};
    memset(&s->calls, 0, sizeof s->calls);
    nib_status status = nib_compiler_try(&s->c, renew, &r, err);
    nib_compiler_clear(&old);
    *state = r.result;
    return status;
}
