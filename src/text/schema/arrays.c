#include "text/schema/arrays.h"

#include <stdlib.h>

#include "base/arith.h"
#include "text/schema/numbers.h"

// With up to MOST_IN_ANY_ORDER choices, each set of those that are used up has a place. More keep their order.
enum { MOST_IN_ANY_ORDER = 8, MOST_CHOICES = 256, LONGEST_CHOICE = 200 };

typedef struct array {
    nib_rule_queue *queue;
    const nib_notation *notation;
    nib_extent extent;
    nib_place close;
} array;

// Between two items: `after` follows the one, and a comma leads from there to `before`, where the next is called.
typedef struct junction {
    nib_place before, after;
} junction;

static junction new_junction(const array *a) {
    return (junction){nib_new_place(a->queue->c), nib_new_place(a->queue->c)};
}

static nib_counting *connect_item(const array *a, junction from, nib_term *term, junction to) {
    nib_place rule = nib_queue_rule(a->queue, (nib_pending_rule){.notation = a->notation, .term = term});
    return nib_connect_call(a->queue->c, from.before, rule, to.after);
}

static nib_counting *connect_comma(const array *a, junction j) {
    return nib_connect_symbols(a->queue->c, j.after, ',', ',', nib_then_spacing(a->queue->c, a->notation, j.before));
}

// For a junction that is reached with a known length.
static void join_at(const array *a, junction j, uint32_t length) {
    if (length >= a->extent.least)
        nib_connect(a->queue->c, j.after, a->close);
    if (length < a->extent.most)
        connect_comma(a, j);
}

static nib_place open_array(const array *a, junction first) {
    nib_compiler *c = a->queue->c;
    nib_place inside = nib_new_place(c);
    if (a->extent.least == 0)
        nib_connect_symbols(c, inside, ']', ']', NIB_RETURN);
    if (a->extent.most > 0)
        nib_connect(c, inside, first.before);
    return nib_then_markup(c, "[", nib_then_spacing(c, a->notation, inside));
}

// The items that have terms of their own have junctions too. The counter counts the rest.
static nib_place any_items(const array *a, const nib_case *one, uint32_t prefix_length) {
    nib_compiler *c = a->queue->c;
    junction first = new_junction(a), from = first;
    for (uint32_t i = 0; i < NIB_MIN(prefix_length, a->extent.most); i++) {
        junction to = new_junction(a);
        connect_item(a, from, nib_case_item(c, one, i), to);
        join_at(a, to, i + 1);
        from = to;
    }
    if (prefix_length < a->extent.most) {
        bool is_bounded = a->extent.most != NIB_UNBOUNDED;
        uint32_t least = a->extent.least - NIB_MIN(a->extent.least, prefix_length),
                 most = a->extent.most - prefix_length;
        junction rest = {from.before, nib_new_place(c)};
        connect_item(a, from, nib_case_item(c, one, prefix_length), rest)->counts_to = is_bounded ? most : least;
        connect_comma(a, rest)->most = is_bounded ? most - 1 : NIB_UNBOUNDED;
        nib_connect(c, rest.after, a->close)->least = least;
    }
    return open_array(a, first);
}

static _Noreturn void refuse_unique(nib_compiler *c) {
    nib_compiler_fail(c, NIB_UNSUPPORTED,
                      "has a keyword that cannot be enforced: uniqueItems, for items other than a "
                      "choice of up to %d strings, integers or booleans",
                      MOST_CHOICES);
}

typedef struct listing {
    nib_compiler *c;
    nib_term *item;
    nib_words choices; // a term for each value
    const nib_automaton *automaton;
    bool has_integers;
    char text[4 * LONGEST_CHOICE + 1];
} listing;

static void add_choice(listing *l, nib_term *value) {
    nib_word choice = nib_word_of(nib_term_and(l->c, l->item, value));
    for (size_t i = 0; i < l->choices.count; i++)
        if (l->choices.items[i] == choice)
            return;
    if (l->choices.count == MOST_CHOICES)
        refuse_unique(l->c);
    if (!nib_term_is_impossible(l->c, nib_pointer_in(choice)))
        nib_words_add(l->c, &l->choices, choice);
}

static void list_texts(listing *l, uint32_t state_index, size_t characters, size_t length) {
    const nib_automaton_state *state = &l->automaton->items[state_index];
    nib_compiler_spend(l->c, MOST_CHOICES);
    if (characters == LONGEST_CHOICE)
        refuse_unique(l->c);
    l->text[length] = '\0';
    if (state->shortest == 0 && l->has_integers) {
        int64_t integer = strtoll(l->text, NULL, 10);
        add_choice(l, nib_term_equal_number(
                          l->c, (nib_bound){.value = (double)integer, .integer = integer, .is_integer = true}));
    } else if (state->shortest == 0) {
        add_choice(l,
                   nib_term_among(l->c, nib_language_text(l->c, (nib_chars){l->text, length}, nib_language_end(l->c))));
    }
    for (const nib_transition *t = state->transitions; t < state->transitions + state->transition_count; t++)
        for (uint32_t point = t->first; point <= t->last; point++)
            list_texts(l, t->to, characters + 1, length + nib_utf8_put(point, l->text + length));
}

static nib_words choices_of(nib_compiler *c, nib_term *item) {
    listing l = {.c = c, .item = item};
    nib_cases cases = nib_cases_of(c, item);
    for (const nib_case *one = cases.items; one < cases.items + cases.count; one++) {
        if (one->types & (NIB_IS_FRACTION | NIB_IS_ARRAY | NIB_IS_OBJECT))
            refuse_unique(c);
        for (unsigned type = NIB_IS_NULL; type <= NIB_IS_STRING; type <<= 1) {
            l.has_integers = type == NIB_IS_INTEGER;
            if (one->types & type && type < NIB_IS_INTEGER) {
                add_choice(&l, nib_term_types(c, type));
            } else if (one->types & type) {
                nib_language *texts = l.has_integers ? nib_case_numbers(c, one) : nib_case_strings(c, one, NIB_SURELY);
                l.automaton = nib_automaton_of(c, texts, NIB_LAST_CHARACTER);
                list_texts(&l, 0, 0, 0);
            }
        }
    }
    return l.choices;
}

static nib_place unique_in_any_order(const array *a, const nib_words *choices) {
    uint32_t set_count = 1u << choices->count, *lengths = NIB_MAKE(a->queue->c, uint32_t, set_count);
    junction *junctions = NIB_MAKE(a->queue->c, junction, set_count);
    for (uint32_t used = 0; used < set_count; used++) {
        junctions[used] = new_junction(a);
        lengths[used] = lengths[used >> 1] + (used & 1);
        join_at(a, junctions[used], lengths[used]);
        for (uint32_t last = 0; last < choices->count; last++)
            if (used >> last & 1)
                connect_item(a, junctions[used ^ 1u << last], nib_pointer_in(choices->items[last]), junctions[used]);
    }
    return open_array(a, junctions[0]);
}

// A choice may be passed over if enough are left.
static nib_place unique_in_order(const array *a, const nib_words *choices) {
    nib_compiler *c = a->queue->c;
    junction first = new_junction(a), from = first;
    for (uint32_t i = 0, left = (uint32_t)choices->count; left-- > 0 && a->extent.least <= choices->count; i++) {
        junction to = new_junction(a);
        connect_item(a, from, nib_pointer_in(choices->items[i]), to)->counts_to = MOST_CHOICES;
        nib_connect(c, from.before, to.before)->least = a->extent.least - NIB_MIN(a->extent.least, left);
        connect_comma(a, to)->most = a->extent.most - 1;
        nib_connect(c, to.after, a->close)->least = a->extent.least;
        from = to;
    }
    return open_array(a, first);
}

nib_place nib_array_rule(nib_rule_queue *queue, const nib_notation *notation, const nib_case *one) {
    nib_compiler *c = queue->c;
    array a = {.queue = queue,
               .notation = notation,
               .extent = nib_case_extent(c, one, NIB_IS_ARRAY),
               .close = nib_then_spacing(c, notation, nib_then_markup(c, "]", NIB_RETURN))};
    uint32_t prefix_length = 0;
    for (size_t i = 0; i < one->fact_count; i++) {
        if (nib_kind_of_term(one->facts[i]) != NIB_TERM_ITEMS)
            continue;
        nib_word end = nib_term_number(one->facts[i], 1);
        prefix_length =
            NIB_MAX(prefix_length, (uint32_t)(end == NIB_UNBOUNDED ? nib_term_number(one->facts[i], 0) : end));
    }
    if (a.extent.most <= 1 || !nib_case_has(c, one, NIB_INTERN(c, NIB_TERM_UNIQUE)))
        return any_items(&a, one, prefix_length);
    if (prefix_length)
        refuse_unique(c);
    nib_words choices = choices_of(c, nib_case_item(c, one, 0));
    return choices.count <= MOST_IN_ANY_ORDER ? unique_in_any_order(&a, &choices) : unique_in_order(&a, &choices);
}
