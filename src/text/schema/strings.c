#include "text/schema/strings.h"

#include <stdio.h>

#include "base/arith.h"

enum { ASCII_COUNT = 128, WORD_BITS = 64 };

// Characters that may be written with a backslash.
typedef struct escapes {
    uint64_t ascii[ASCII_COUNT / WORD_BITS];
    bool has_all_others;
} escapes;

static bool needs_escape(uint32_t point, uint32_t quote) {
    return point < ' ' || point == quote || point == '\\';
}

// What follows the backslash.
static nib_place escape_rule(nib_compiler *c, escapes set, uint32_t quote) {
    static const char characters[] = "\b\f\n\r\t/", letters[] = "bfnrt/";
    nib_place *rule =
        nib_memo(c, NIB_INTERN(c, NIB_TAG_ESCAPE_RULE, set.ascii[0], set.ascii[1], set.has_all_others, quote));
    if (*rule)
        return *rule;
    nib_language *end = nib_language_end(c);
    nib_words ways = {0};
    for (uint32_t point = 0; point < ASCII_COUNT; point++) {
        if (!(set.ascii[point / WORD_BITS] >> point % WORD_BITS & 1))
            continue;
        const char *named = point ? strchr(characters, (int)point) : NULL;
        uint32_t letter = named ? (uint8_t)letters[named - characters] : point == quote || point == '\\' ? point : 0;
        if (letter)
            nib_words_add(c, &ways, nib_word_of(nib_language_range(c, letter, letter, end)));
        for (int is_upper = 0; (!letter || set.has_all_others) && is_upper <= 1; is_upper++) {
            char code[8];
            snprintf(code, sizeof code, is_upper ? "u%04X" : "u%04x", (unsigned)point);
            nib_words_add(c, &ways, nib_word_of(nib_language_text(c, nib_chars_of(code), end)));
        }
    }
    if (set.has_all_others)
        nib_words_add(
            c, &ways,
            nib_word_of(nib_pattern_whole(c, nib_chars_of("u(?!00[0-7]|[dD][89a-fA-F])[0-9a-fA-F]{4}|u[dD][89abAB][0-"
                                                          "9a-fA-F]{2}\\\\u[dD][c-fC-F][0-9a-fA-F]{2}"))));
    return *rule = nib_then_language(c, nib_language_any_of(c, &ways), NIB_LAST_CHARACTER, NIB_RETURN);
}

// The characters that lead from a state to the same place as `first`, which is the first transition that does. Where
// those are few, only the ones that need an escape have one.
static escapes escapes_beside(const nib_automaton_state *state, const nib_transition *first, uint32_t quote) {
    const nib_transition *last = &state->transitions[state->transition_count - 1];
    escapes set = {.has_all_others =
                       last->to == first->to && last->first <= ASCII_COUNT && last->last == NIB_LAST_CHARACTER};
    for (const nib_transition *t = first; t <= last && t->first < ASCII_COUNT; t++)
        for (uint32_t point = t->first; t->to == first->to && point <= NIB_MIN(t->last, ASCII_COUNT - 1); point++)
            if (set.has_all_others || needs_escape(point, quote))
                set.ascii[point / WORD_BITS] |= (uint64_t)1 << point % WORD_BITS;
    return set;
}

static void connect_unescaped(nib_compiler *c, nib_place from, const nib_transition *t, uint32_t quote, nib_place to,
                              nib_counting counting) {
    const nib_word plain[] = {nib_symbol_range(' ', quote - 1), nib_symbol_range(quote + 1, '\\' - 1),
                              nib_symbol_range('\\' + 1, NIB_LAST_CHARACTER)};
    for (size_t i = 0; i < NIB_COUNT(plain); i++) {
        uint32_t first = NIB_MAX(t->first, nib_range_first(plain[i])),
                 last = NIB_MIN(t->last, nib_range_last(plain[i]));
        if (first <= last)
            *nib_connect_symbols(c, from, first, last, to) = counting;
    }
}

// The counter is the length so far. A character is taken only if the string can still end in time.
static nib_place quoted(nib_compiler *c, const nib_automaton *automaton, nib_extent extent, const char *quote,
                        bool has_escapes) {
    nib_place close = nib_then_markup(c, quote, NIB_RETURN), start = c->grammar->place_count;
    for (size_t i = 0; i < automaton->count; i++)
        nib_new_place(c);
    nib_place *escaped_from = NIB_MAKE(c, nib_place, automaton->count);
    for (nib_place from = start; from < start + automaton->count; from++) {
        const nib_automaton_state *state = &automaton->items[from - start];
        if (state->shortest == 0)
            nib_connect(c, from, close)->least = extent.least;
        for (const nib_transition *t = state->transitions; t < state->transitions + state->transition_count; t++) {
            uint32_t to_go = automaton->items[t->to].shortest;
            if (to_go >= extent.most)
                continue;
            nib_counting counting = {.most = NIB_UNBOUNDED, .counts_to = extent.least};
            if (extent.most != NIB_UNBOUNDED)
                counting = (nib_counting){.most = extent.most - to_go - 1, .counts_to = extent.most};
            if (!has_escapes) {
                *nib_connect_symbols(c, from, t->first, t->last, start + t->to) = counting;
                continue;
            }
            connect_unescaped(c, from, t, (uint8_t)quote[0], start + t->to, counting);
            escapes set = escaped_from[t->to] == from ? (escapes){0} : escapes_beside(state, t, (uint8_t)quote[0]);
            escaped_from[t->to] = from;
            if (set.ascii[0] || set.ascii[1] || set.has_all_others) {
                nib_place escape = nib_then_call(c, escape_rule(c, set, (uint8_t)quote[0]), start + t->to);
                *nib_connect_symbols(c, from, '\\', '\\', escape) = counting;
            }
        }
    }
    return nib_then_markup(c, quote, start);
}

static nib_language *at_least(nib_compiler *c, uint32_t length) {
    nib_language *language = nib_language_anything(c);
    for (uint32_t i = 0; i < length; i++)
        language = nib_language_range(c, 0, NIB_LAST_CHARACTER, language);
    return language;
}

nib_language *nib_language_within(nib_compiler *c, nib_language *language, nib_extent extent) {
    language = nib_language_and(c, language, at_least(c, extent.least));
    if (extent.most == NIB_UNBOUNDED)
        return language;
    return nib_language_and(c, language, nib_language_not(c, at_least(c, extent.most + 1)));
}

nib_place nib_string_rule(nib_compiler *c, const nib_notation *notation, nib_language *language, nib_extent extent) {
    nib_place *rule = nib_memo(
        c, NIB_INTERN(c, NIB_TAG_STRING_RULE, nib_word_of(notation), nib_word_of(language), extent.least, extent.most));
    if (*rule)
        return *rule;
    // Counting up to the least length would let a pattern come to an end that is too early.
    if (extent.least && language != nib_language_anything(c)) {
        if (nib_automaton_of(c, language, NIB_LAST_CHARACTER)->items[0].shortest < extent.least)
            language = nib_language_and(c, language, at_least(c, extent.least));
        extent.least = 0;
    }
    if (!notation->has_escapes) {
        nib_chars end = nib_chars_of(notation->bare_string_end ? notation->bare_string_end : notation->quotes[0]);
        nib_language *holds_end = nib_language_search(c, nib_language_markup(c, end, nib_language_anything(c)));
        language = nib_language_and(c, language, nib_language_not(c, holds_end));
    }
    const nib_automaton *automaton = nib_automaton_of(c, language, NIB_LAST_CHARACTER);
    *rule = nib_new_place(c);
    for (size_t i = 0; i < NIB_COUNT(notation->quotes) && notation->quotes[i]; i++)
        if (NIB_MAX(automaton->items[0].shortest, extent.least) <= extent.most)
            nib_connect(c, *rule, quoted(c, automaton, extent, notation->quotes[i], notation->has_escapes));
    return *rule;
}

nib_place nib_then_string(nib_compiler *c, const nib_notation *notation, nib_chars text, nib_place next) {
    bool is_simple = notation->has_escapes && !notation->quotes[1];
    for (size_t i = 0; is_simple && i < text.length; i++)
        is_simple = !needs_escape((uint8_t)text.bytes[i], (uint8_t)notation->quotes[0][0]);
    if (is_simple)
        return nib_then_markup(c, notation->quotes[0],
                               nib_then_text(c, text, nib_then_markup(c, notation->quotes[0], next)));
    nib_language *language = nib_language_text(c, text, nib_language_end(c));
    return nib_then_call(c, nib_string_rule(c, notation, language, (nib_extent){0, NIB_UNBOUNDED}), next);
}
