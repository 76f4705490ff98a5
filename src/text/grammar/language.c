#include "text/grammar/language.h"

#include <stdlib.h>

#include "base/arith.h"

// After the kind, a STEP has the next language and its ranges, a LOOP a number of its own, and the rest their parts.
typedef enum nib_language_kind { END = NIB_TAG_LANGUAGE, STEP, OR, AND, NOT, LOOP, AT_START } nib_language_kind;

enum { FIRST_SURROGATE = 0xD800, LAST_SURROGATE = 0xDFFF };

// What is left of a language after a symbol that is above the move before and at most `last`.
typedef struct move {
    uint32_t last;
    nib_language *to;
} move;

typedef struct derivatives {
    move *items; // they cover every symbol
    size_t count, capacity;
    bool accepts;
    nib_language *meaning, *begun; // of a loop; the result of nib_language_begin
} derivatives;

static nib_language *part_of(const nib_language *language, size_t index) {
    return nib_pointer_in(language->words[index]);
}

static derivatives *notes_of(nib_compiler *c, nib_language *language) {
    if (!language->note)
        language->note = NIB_MAKE(c, derivatives, 1);
    return language->note;
}

nib_language *nib_language_nothing(nib_compiler *c) {
    return NIB_INTERN(c, OR);
}

nib_language *nib_language_anything(nib_compiler *c) {
    return NIB_INTERN(c, AND);
}

nib_language *nib_language_end(nib_compiler *c) {
    return NIB_INTERN(c, END);
}

static bool is_bare(const nib_language *language, nib_language_kind kind) {
    return language->count == 1 && language->words[0] == kind;
}

nib_language *nib_language_step(nib_compiler *c, const nib_words *ranges, nib_language *next) {
    if (ranges->count == 0 || is_bare(next, OR))
        return nib_language_nothing(c);
    nib_word *words = NIB_MAKE(c, nib_word, 2 + ranges->count);
    words[0] = STEP;
    words[1] = nib_word_of(next);
    memcpy(words + 2, ranges->items, ranges->count * sizeof *words);
    return nib_intern(c, words, 2 + ranges->count);
}

nib_language *nib_language_range(nib_compiler *c, uint32_t first, uint32_t last, nib_language *next) {
    if (first > last || is_bare(next, OR))
        return nib_language_nothing(c);
    return NIB_INTERN(c, STEP, nib_word_of(next), nib_symbol_range(first, last));
}

nib_language *nib_language_text(nib_compiler *c, nib_chars text, nib_language *next) {
    for (size_t at = text.length; at > 0;) {
        uint32_t point = nib_utf8_previous(text.bytes, &at);
        next = nib_language_range(c, point, point, next);
    }
    return next;
}

nib_language *nib_language_markup(nib_compiler *c, nib_chars markup, nib_language *next) {
    nib_words symbols = {0};
    for (size_t at = 0; at < markup.length;)
        nib_words_add(c, &symbols, nib_markup_next(c->vocabulary, markup, &at));
    for (size_t i = symbols.count; i-- > 0;)
        next = nib_language_range(c, (uint32_t)symbols.items[i], (uint32_t)symbols.items[i], next);
    return next;
}

static int compare_ids(const void *a, const void *b) {
    uint32_t first = ((nib_language *)nib_pointer_in(*(const nib_word *)a))->id;
    uint32_t second = ((nib_language *)nib_pointer_in(*(const nib_word *)b))->id;
    return (first > second) - (first < second);
}

// Flat, in order and without repeats, which is what keeps the number of derivatives finite.
static nib_language *combine(nib_compiler *c, nib_language_kind kind, const nib_word *parts, size_t count) {
    enum { FEW = 32 };
    size_t total = 1;
    for (size_t i = 0; i < count; i++) {
        nib_language *part = nib_pointer_in(parts[i]);
        if (is_bare(part, kind == OR ? AND : OR))
            return part;
        total += part->words[0] == kind ? part->count - 1 : 1;
    }
    nib_compiler_spend(c, count + 2 * (uint64_t)total);
    nib_word few[FEW], *words = total <= FEW ? few : NIB_MAKE(c, nib_word, total);
    size_t length = 0;
    words[length++] = kind;
    for (size_t i = 0; i < count; i++) {
        const nib_language *part = nib_pointer_in(parts[i]);
        if (part->words[0] != kind)
            words[length++] = parts[i];
        for (size_t k = 1; part->words[0] == kind && k < part->count; k++)
            words[length++] = part->words[k];
    }
    qsort(words + 1, length - 1, sizeof *words, compare_ids);
    size_t kept = 1;
    for (size_t i = 1; i < length; i++)
        if (kept == 1 || words[i] != words[kept - 1])
            words[kept++] = words[i];
    return kept == 2 ? nib_pointer_in(words[1]) : nib_intern(c, words, kept);
}

nib_language *nib_language_or(nib_compiler *c, nib_language *a, nib_language *b) {
    return combine(c, OR, (nib_word[]){nib_word_of(a), nib_word_of(b)}, 2);
}

nib_language *nib_language_any_of(nib_compiler *c, const nib_words *languages) {
    return combine(c, OR, languages->items, languages->count);
}

nib_language *nib_language_and(nib_compiler *c, nib_language *a, nib_language *b) {
    return combine(c, AND, (nib_word[]){nib_word_of(a), nib_word_of(b)}, 2);
}

nib_language *nib_language_not(nib_compiler *c, nib_language *a) {
    if (is_bare(a, OR) || is_bare(a, AND))
        return is_bare(a, OR) ? nib_language_anything(c) : nib_language_nothing(c);
    return a->words[0] == NOT ? part_of(a, 1) : NIB_INTERN(c, NOT, nib_word_of(a));
}

nib_language *nib_language_loop(nib_compiler *c) {
    nib_language *loop = NIB_INTERN(c, LOOP, c->interned_count);
    notes_of(c, loop);
    return loop;
}

nib_language *nib_language_define(nib_language *loop, nib_language *meaning) {
    ((derivatives *)loop->note)->meaning = meaning;
    return loop;
}

nib_language *nib_language_search(nib_compiler *c, nib_language *next) {
    nib_language *loop = nib_language_loop(c);
    return nib_language_define(loop, nib_language_or(c, next, nib_language_range(c, 0, NIB_LAST_SYMBOL, loop)));
}

nib_language *nib_language_at_start(nib_compiler *c, nib_language *next) {
    return NIB_INTERN(c, AT_START, nib_word_of(next));
}

nib_language *nib_language_begin(nib_compiler *c, nib_language *language) {
    nib_language_kind kind = (nib_language_kind)language->words[0];
    if (kind == END || kind == STEP)
        return language;
    derivatives *notes = notes_of(c, language);
    if (notes->begun)
        return notes->begun;
    nib_compiler_enter(c);
    if (kind == OR || kind == AND) {
        nib_words parts = {0};
        for (size_t i = 1; i < language->count; i++)
            nib_words_add(c, &parts, nib_word_of(nib_language_begin(c, part_of(language, i))));
        notes->begun = combine(c, kind, parts.items, parts.count);
    } else {
        nib_language *inner = nib_language_begin(c, kind == LOOP ? notes->meaning : part_of(language, 1));
        notes->begun = kind == NOT ? nib_language_not(c, inner) : inner;
    }
    nib_compiler_exit(c);
    return notes->begun;
}

static void add_move(nib_compiler *c, derivatives *moves, uint32_t last, nib_language *to) {
    if (moves->count && moves->items[moves->count - 1].to == to)
        moves->items[moves->count - 1].last = last;
    else
        NIB_PUSH(c, *moves, (move){last, to});
}

static const derivatives *derive(nib_compiler *c, nib_language *language);

static void derive_step(nib_compiler *c, const nib_language *step, derivatives *moves) {
    nib_language *nothing = nib_language_nothing(c);
    uint32_t uncovered = 0;
    for (size_t i = 2; i < step->count; i++) {
        if (nib_range_first(step->words[i]) > uncovered)
            add_move(c, moves, nib_range_first(step->words[i]) - 1, nothing);
        add_move(c, moves, nib_range_last(step->words[i]), part_of(step, 1));
        uncovered = nib_range_last(step->words[i]) + 1;
    }
    if (uncovered <= NIB_LAST_SYMBOL)
        add_move(c, moves, NIB_LAST_SYMBOL, nothing);
}

// Walks the moves of all the parts side by side.
static void derive_combination(nib_compiler *c, const nib_language *language, derivatives *moves) {
    nib_language_kind kind = (nib_language_kind)language->words[0];
    size_t count = language->count - 1;
    const move **places = NIB_MAKE(c, const move *, count);
    nib_word *targets = NIB_MAKE(c, nib_word, count);
    moves->accepts = kind == AND;
    for (size_t i = 0; i < count; i++) {
        const derivatives *part = derive(c, part_of(language, 1 + i));
        moves->accepts = kind == AND ? moves->accepts && part->accepts : moves->accepts || part->accepts;
        places[i] = part->items;
    }
    for (uint32_t first = 0, last; first <= NIB_LAST_SYMBOL; first = last + 1) {
        last = NIB_LAST_SYMBOL;
        for (size_t i = 0; i < count; i++) {
            places[i] += places[i]->last < first;
            last = NIB_MIN(last, places[i]->last);
            targets[i] = nib_word_of(places[i]->to);
        }
        add_move(c, moves, last, combine(c, kind, targets, count));
    }
}

static const derivatives *derive(nib_compiler *c, nib_language *language) {
    derivatives *moves = notes_of(c, language);
    if (moves->count)
        return moves;
    nib_compiler_enter(c);
    nib_language_kind kind = (nib_language_kind)language->words[0];
    if (kind == STEP) {
        derive_step(c, language, moves);
    } else if (kind == OR || kind == AND) {
        derive_combination(c, language, moves);
    } else if (kind == NOT || kind == LOOP) {
        const derivatives *inner = derive(c, kind == LOOP ? moves->meaning : part_of(language, 1));
        moves->accepts = inner->accepts != (kind == NOT);
        for (size_t i = 0; i < inner->count; i++)
            add_move(c, moves, inner->items[i].last,
                     kind == NOT ? nib_language_not(c, inner->items[i].to) : inner->items[i].to);
    } else {
        moves->accepts = kind == END;
        add_move(c, moves, NIB_LAST_SYMBOL, nib_language_nothing(c));
    }
    nib_compiler_exit(c);
    return moves;
}

bool nib_language_has(nib_compiler *c, nib_language *language, nib_chars text) {
    for (size_t at = 0; at < text.length;) {
        uint32_t point = nib_utf8_next(text.bytes, &at);
        const derivatives *moves = derive(c, language);
        nib_compiler_spend(c, 1 + moves->count / 16);
        const move *taken = moves->items;
        while (taken->last < point)
            taken++;
        language = taken->to;
    }
    return derive(c, language)->accepts;
}

void nib_ranges_merge(nib_compiler *c, nib_words *ranges) {
    nib_words_sort(c, ranges);
    size_t kept = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        nib_word range = ranges->items[i];
        if (kept && nib_range_first(range) <= nib_range_last(ranges->items[kept - 1]) + 1) {
            nib_word before = ranges->items[--kept];
            range = nib_symbol_range(nib_range_first(before), NIB_MAX(nib_range_last(before), nib_range_last(range)));
        }
        ranges->items[kept++] = range;
    }
    ranges->count = kept;
}

nib_words nib_ranges_invert(nib_compiler *c, nib_words ranges) {
    nib_words others = {0};
    nib_ranges_merge(c, &ranges);
    uint32_t uncovered = 0;
    for (size_t i = 0; i < ranges.count; i++) {
        if (nib_range_first(ranges.items[i]) > uncovered)
            nib_words_add(c, &others, nib_symbol_range(uncovered, nib_range_first(ranges.items[i]) - 1));
        uncovered = nib_range_last(ranges.items[i]) + 1;
    }
    if (uncovered <= NIB_LAST_CHARACTER)
        nib_words_add(c, &others, nib_symbol_range(uncovered, NIB_LAST_CHARACTER));
    return others;
}

// Breadth first, backwards from the states that accept.
static void find_shortest(nib_compiler *c, nib_automaton *automaton) {
    nib_words *sources = NIB_MAKE(c, nib_words, automaton->count), queue = {0};
    for (size_t from = 0; from < automaton->count; from++) {
        const nib_automaton_state *state = &automaton->items[from];
        for (size_t i = 0; i < state->transition_count; i++)
            nib_words_add(c, &sources[state->transitions[i].to], from);
        if (state->shortest == 0)
            nib_words_add(c, &queue, from);
    }
    for (size_t done = 0; done < queue.count; done++) {
        size_t to = (size_t)queue.items[done];
        for (size_t i = 0; i < sources[to].count; i++) {
            nib_automaton_state *source = &automaton->items[sources[to].items[i]];
            if (source->shortest == NIB_UNBOUNDED) {
                source->shortest = automaton->items[to].shortest + 1;
                nib_words_add(c, &queue, sources[to].items[i]);
            }
        }
    }
}

static void drop_dead_ends(nib_automaton *automaton) {
    for (nib_automaton_state *state = automaton->items; state < automaton->items + automaton->count; state++) {
        uint32_t kept = 0;
        for (size_t i = 0; i < state->transition_count; i++)
            if (automaton->items[state->transitions[i].to].shortest != NIB_UNBOUNDED)
                state->transitions[kept++] = state->transitions[i];
        state->transition_count = kept;
    }
}

static uint32_t state_of(nib_compiler *c, const nib_automaton *automaton, nib_words *found, nib_language *language) {
    uint32_t *number =
        nib_memo(c, NIB_INTERN(c, NIB_TAG_AUTOMATON_STATE, nib_word_of(automaton), nib_word_of(language)));
    if (!*number) {
        nib_words_add(c, found, nib_word_of(language));
        *number = (uint32_t)found->count;
    }
    return *number - 1;
}

const nib_automaton *nib_automaton_of(nib_compiler *c, nib_language *language, uint32_t last_symbol) {
    nib_interned *known = NIB_INTERN(c, NIB_TAG_AUTOMATON, nib_word_of(language), last_symbol);
    if (known->note)
        return known->note;
    nib_automaton *automaton = NIB_MAKE(c, nib_automaton, 1);
    nib_words found = {0};
    state_of(c, automaton, &found, language);
    while (automaton->count < found.count) {
        const derivatives *moves = derive(c, nib_pointer_in(found.items[automaton->count]));
        nib_automaton_state state = {.transitions = NIB_MAKE(c, nib_transition, moves->count),
                                     .shortest = moves->accepts ? 0 : NIB_UNBOUNDED};
        for (uint32_t i = 0, first = 0; i < moves->count && first <= last_symbol; first = moves->items[i++].last + 1) {
            uint32_t last = NIB_MIN(moves->items[i].last, last_symbol);
            if (!is_bare(moves->items[i].to, OR) && (first < FIRST_SURROGATE || last > LAST_SURROGATE))
                state.transitions[state.transition_count++] =
                    (nib_transition){first, last, state_of(c, automaton, &found, moves->items[i].to)};
        }
        NIB_PUSH(c, *automaton, state);
    }
    find_shortest(c, automaton);
    drop_dead_ends(automaton);
    return known->note = automaton;
}
