#include "text/schema/cases.h"

#include <math.h>

#include "base/arith.h"
#include "text/schema/keywords.h"

enum {
    ENOUGH_CASES = 32,   // after which a negation is met in one way only
    DEEPEST_INQUIRY = 6, // into members and items, for one that is impossible
    ITEMS_INQUIRED = 8,
    FACTS_PER_STEP = 8,
};

// Branches share the tails of their lists.
typedef struct term_list {
    nib_term *term;
    const struct term_list *next;
} term_list;

typedef struct branch {
    unsigned types;
    const term_list *facts, *choices, *negations;
} branch;

typedef struct splitter {
    nib_compiler *c;
    nib_reading reading; // read NIB_MAYBE, it stops at the first case
    unsigned inquiry_depth;
    nib_cases cases;
} splitter;

// The facts of one kind, for a loop over `fact` that `break` does not leave.
#define FOR_FACTS(c, one, kind) \
    nib_compiler_spend(c, 1 + (one)->fact_count / FACTS_PER_STEP); \
    for (nib_term **at_ = (one)->facts; at_ < (one)->facts + (one)->fact_count; at_++) \
        for (nib_term *fact = *at_; fact && nib_kind_of_term(fact) == (kind); fact = NULL)

void nib_case_check(nib_compiler *c, const nib_case *one) {
    FOR_FACTS(c, one, NIB_TERM_REFUSED) {
        if (nib_term_number(fact, 0) & one->types)
            nib_compiler_fail(c, NIB_UNSUPPORTED, "has a keyword that cannot be enforced: %s",
                              (const char *)nib_pointer_in(nib_term_number(fact, 1)));
    }
}

nib_extent nib_case_extent(nib_compiler *c, const nib_case *one, nib_types type) {
    nib_extent extent = {0, NIB_UNBOUNDED};
    FOR_FACTS(c, one, NIB_TERM_LEAST) {
        if (nib_term_number(fact, 0) == type)
            extent.least = NIB_MAX(extent.least, (uint32_t)nib_term_number(fact, 1));
    }
    FOR_FACTS(c, one, NIB_TERM_MOST) {
        if (nib_term_number(fact, 0) == type)
            extent.most = NIB_MIN(extent.most, (uint32_t)nib_term_number(fact, 1));
    }
    return extent;
}

nib_language *nib_case_strings(nib_compiler *c, const nib_case *one, nib_reading reading) {
    nib_language *strings = nib_language_anything(c);
    FOR_FACTS(c, one, NIB_TERM_STRING) {
        strings = nib_language_and(c, strings, nib_term_part(fact, reading));
    }
    return strings;
}

nib_term *nib_case_item(nib_compiler *c, const nib_case *one, uint32_t index) {
    nib_words parts = {0};
    FOR_FACTS(c, one, NIB_TERM_ITEMS) {
        if (index >= nib_term_number(fact, 0) && index < nib_term_number(fact, 1))
            nib_words_add(c, &parts, nib_term_number(fact, 2));
    }
    return nib_term_of(c, NIB_TERM_ALL, &parts);
}

// To be sure of a value is to apply every term that may be about it.
nib_term *nib_case_member(nib_compiler *c, const nib_case *one, nib_interned *name, nib_reading reading) {
    nib_words parts = {0};
    FOR_FACTS(c, one, NIB_TERM_PROPERTY) {
        if (nib_term_part(fact, 0) == name)
            nib_words_add(c, &parts, nib_term_number(fact, 1));
    }
    FOR_FACTS(c, one, NIB_TERM_KEYS) {
        if (nib_language_has(c, nib_term_part(fact, reading == NIB_SURELY ? NIB_MAYBE : NIB_SURELY),
                             nib_interned_text(name)))
            nib_words_add(c, &parts, nib_term_number(fact, 2));
    }
    return nib_term_of(c, NIB_TERM_ALL, &parts);
}

bool nib_case_has(nib_compiler *c, const nib_case *one, const nib_term *wanted) {
    FOR_FACTS(c, one, nib_kind_of_term(wanted)) {
        if (fact == wanted)
            return true;
    }
    return false;
}

static const term_list *prepend(nib_compiler *c, nib_term *term, const term_list *next) {
    term_list *list = NIB_MAKE(c, term_list, 1);
    *list = (term_list){term, next};
    return list;
}

static branch with(nib_compiler *c, branch b, nib_term *term) {
    nib_compiler_enter(c);
    switch (nib_kind_of_term(term)) {
    case NIB_TERM_ALL:
        for (size_t i = 0; i < nib_term_part_count(term); i++)
            b = with(c, b, nib_term_part(term, i));
        break;
    case NIB_TERM_SCHEMA:
        b = with(c, b, nib_term_read(c, term));
        break;
    case NIB_TERM_TYPES:
        b.types &= (unsigned)nib_term_number(term, 0);
        break;
    case NIB_TERM_ANY:
    case NIB_TERM_ONE:
        b.choices = prepend(c, term, b.choices);
        break;
    case NIB_TERM_NOT:
        b.negations = prepend(c, nib_term_part(term, 0), b.negations);
        break;
    default:
        b.facts = prepend(c, term, b.facts);
    }
    nib_compiler_exit(c);
    return b;
}

static nib_case case_of(nib_compiler *c, branch b) {
    nib_case one = {.types = b.types};
    for (const term_list *list = b.facts; list; list = list->next)
        one.fact_count++;
    nib_compiler_spend(c, one.fact_count);
    one.facts = NIB_MAKE(c, nib_term *, one.fact_count);
    size_t at = one.fact_count;
    for (const term_list *list = b.facts; list; list = list->next)
        one.facts[--at] = list->term;
    return one;
}

static void split(splitter *s, branch b);

static bool is_impossible(nib_compiler *c, branch b, unsigned inquiry_depth) {
    splitter inner = {.c = c, .reading = NIB_MAYBE, .inquiry_depth = inquiry_depth};
    split(&inner, b);
    return inner.cases.count == 0;
}

// A term that is met again while it is being looked into counts as possible.
static bool is_term_impossible(nib_compiler *c, nib_term *term, unsigned inquiry_depth) {
    enum { UNKNOWN, POSSIBLE, IMPOSSIBLE };
    uint32_t *known = nib_memo(c, NIB_INTERN(c, NIB_TAG_EMPTINESS, nib_word_of(term)));
    if (*known == UNKNOWN && inquiry_depth < DEEPEST_INQUIRY) {
        *known = POSSIBLE;
        if (is_impossible(c, with(c, (branch){.types = NIB_IS_ANYTHING}, term), inquiry_depth + 1))
            *known = IMPOSSIBLE;
    }
    return *known == IMPOSSIBLE;
}

bool nib_term_is_impossible(nib_compiler *c, nib_term *term) {
    return is_term_impossible(c, term, 0);
}

static bool has_no_number(nib_compiler *c, const nib_case *one) {
    nib_bound ends[2] = {{.value = -INFINITY}, {.value = INFINITY}}; // by is_upper
    FOR_FACTS(c, one, NIB_TERM_BOUND) {
        nib_bound bound = nib_bound_of(fact), *end = &ends[bound.is_upper];
        if (bound.value == end->value ? bound.is_exclusive : (bound.value < end->value) == bound.is_upper)
            *end = bound;
    }
    bool are_exact = fabs(ends[0].value) < 0x1p53;
    return ends[0].value > ends[1].value ||
           (ends[0].value == ends[1].value && are_exact && (ends[0].is_exclusive || ends[1].is_exclusive));
}

static bool has_no_string(nib_compiler *c, const nib_case *one) {
    nib_extent extent = nib_case_extent(c, one, NIB_IS_STRING);
    uint32_t shortest = nib_automaton_of(c, nib_case_strings(c, one, NIB_MAYBE), NIB_LAST_CHARACTER)->items[0].shortest;
    return shortest == NIB_UNBOUNDED || NIB_MAX(shortest, extent.least) > extent.most;
}

static bool has_no_array(const splitter *s, const nib_case *one) {
    nib_extent extent = nib_case_extent(s->c, one, NIB_IS_ARRAY);
    for (uint32_t i = 0; i < NIB_MIN(extent.least, ITEMS_INQUIRED); i++)
        if (is_term_impossible(s->c, nib_case_item(s->c, one, i), s->inquiry_depth))
            return true;
    return extent.least > extent.most;
}

static bool has_no_object(const splitter *s, const nib_case *one) {
    FOR_FACTS(s->c, one, NIB_TERM_REQUIRED) {
        if (is_term_impossible(s->c, nib_case_member(s->c, one, nib_term_part(fact, 0), NIB_MAYBE), s->inquiry_depth))
            return true;
    }
    nib_extent extent = nib_case_extent(s->c, one, NIB_IS_OBJECT);
    return extent.least > extent.most;
}

static unsigned possible_types(const splitter *s, const nib_case *one) {
    unsigned types = one->types;
    types ^= types & NIB_IS_NUMBER && has_no_number(s->c, one) ? types & NIB_IS_NUMBER : 0;
    types ^= types & NIB_IS_STRING && has_no_string(s->c, one) ? NIB_IS_STRING : 0;
    types ^= types & NIB_IS_ARRAY && has_no_array(s, one) ? NIB_IS_ARRAY : 0;
    types ^= types & NIB_IS_OBJECT && has_no_object(s, one) ? NIB_IS_OBJECT : 0;
    return types;
}

static nib_term *typed(nib_compiler *c, nib_word types, nib_term *term) {
    return nib_term_and(c, nib_term_types(c, (unsigned)types), term);
}

static nib_term *failing_member(nib_compiler *c, nib_interned *name, nib_term *term) {
    nib_term *fails = nib_term_property(c, name, nib_term_not(c, term));
    return typed(c, NIB_IS_OBJECT, nib_term_and(c, nib_term_required(c, name), fails));
}

// One of the properties that the case knows is among the names, and fails their term.
static nib_term *failing_key(nib_compiler *c, const nib_case *one, const nib_term *keys) {
    nib_words ways = {0};
    FOR_FACTS(c, one, NIB_TERM_PROPERTY) {
        if (nib_language_has(c, nib_term_part(keys, NIB_SURELY), nib_interned_text(nib_term_part(fact, 0))))
            nib_words_add(c, &ways, nib_word_of(failing_member(c, nib_term_part(fact, 0), nib_term_part(keys, 2))));
    }
    return nib_term_of(c, NIB_TERM_ANY, &ways);
}

static nib_term *each_negated(nib_compiler *c, nib_term_kind kind, const nib_term *term) {
    nib_words parts = {0};
    for (size_t i = 0; i < nib_term_part_count(term); i++)
        nib_words_add(c, &parts, nib_word_of(nib_term_not(c, nib_term_part(term, i))));
    return nib_term_of(c, kind, &parts);
}

// NULL where no term says just that.
static nib_term *exact_opposite(nib_compiler *c, nib_term *term) {
    nib_bound bound;
    switch (nib_kind_of_term(term)) {
    case NIB_TERM_ALL:
        return each_negated(c, NIB_TERM_ANY, term);
    case NIB_TERM_ANY:
        return each_negated(c, NIB_TERM_ALL, term);
    case NIB_TERM_NOT:
        return nib_term_part(term, 0);
    case NIB_TERM_TYPES:
        return nib_term_types(c, ~(unsigned)nib_term_number(term, 0));
    case NIB_TERM_STRING:
        return typed(c, NIB_IS_STRING,
                     nib_term_string(c, nib_language_not(c, nib_term_part(term, NIB_MAYBE)),
                                     nib_language_not(c, nib_term_part(term, NIB_SURELY))));
    case NIB_TERM_BOUND:
        bound = nib_bound_of(term);
        bound.is_upper = !bound.is_upper;
        bound.is_exclusive = !bound.is_exclusive;
        return typed(c, NIB_IS_NUMBER, nib_term_bound(c, bound));
    case NIB_TERM_LEAST:
        if (nib_term_number(term, 1) == 0)
            return nib_term_false(c);
        return typed(c, nib_term_number(term, 0),
                     NIB_INTERN(c, NIB_TERM_MOST, nib_term_number(term, 0), nib_term_number(term, 1) - 1));
    case NIB_TERM_MOST:
        return typed(c, nib_term_number(term, 0),
                     NIB_INTERN(c, NIB_TERM_LEAST, nib_term_number(term, 0), nib_term_number(term, 1) + 1));
    case NIB_TERM_PROPERTY:
        return failing_member(c, nib_term_part(term, 0), nib_term_part(term, 1));
    case NIB_TERM_REQUIRED:
        return typed(c, NIB_IS_OBJECT, nib_term_property(c, nib_term_part(term, 0), nib_term_false(c)));
    default:
        return NULL;
    }
}

// Some of the ways to fail a term that has no exact opposite.
static nib_term *sure_opposite(nib_compiler *c, const nib_case *one, nib_term *term) {
    uint32_t first;
    switch (nib_kind_of_term(term)) {
    case NIB_TERM_ONE:
        return each_negated(c, NIB_TERM_ALL, term);
    case NIB_TERM_ITEMS:
        first = (uint32_t)nib_term_number(term, 0);
        return typed(c, NIB_IS_ARRAY,
                     nib_term_and(c, NIB_INTERN(c, NIB_TERM_LEAST, NIB_IS_ARRAY, first + 1),
                                  nib_term_items(c, first, first + 1, nib_term_not(c, nib_term_part(term, 2)))));
    case NIB_TERM_KEYS:
        return failing_key(c, one, term);
    case NIB_TERM_MULTIPLE:
        return typed(c, NIB_IS_NUMBER, nib_term_refused(c, NIB_IS_NUMBER, "multipleOf, under not, if or oneOf"));
    case NIB_TERM_REFUSED:
        return typed(c, nib_term_number(term, 0), term);
    default:
        return nib_term_false(c);
    }
}

// A name that the term requires and that the case has no use for, or NULL. To leave it out is the way to fail the term
// that costs least.
static nib_interned *spare_name(nib_compiler *c, const nib_case *one, nib_term *term) {
    nib_case other = case_of(c, with(c, (branch){0}, term));
    FOR_FACTS(c, &other, NIB_TERM_REQUIRED) {
        bool is_used = false;
        nib_compiler_spend(c, one->fact_count);
        for (size_t i = 0; i < one->fact_count; i++) {
            nib_term_kind kind = nib_kind_of_term(one->facts[i]);
            is_used |= (kind == NIB_TERM_PROPERTY || kind == NIB_TERM_REQUIRED) &&
                       nib_term_part(one->facts[i], 0) == nib_term_part(fact, 0);
        }
        if (!is_used)
            return nib_term_part(fact, 0);
    }
    return NULL;
}

static bool has_enough(const splitter *s) {
    return s->reading == NIB_MAYBE && s->cases.count > 0;
}

static void split_negation(splitter *s, branch b, const nib_case *one, nib_term *term) {
    nib_compiler *c = s->c;
    nib_interned *name = s->reading == NIB_SURELY && b.types == NIB_IS_OBJECT ? spare_name(c, one, term) : NULL;
    if (name) {
        split(s, with(c, b, nib_term_property(c, name, nib_term_false(c))));
        return;
    }
    if (nib_kind_of_term(term) == NIB_TERM_SCHEMA) {
        split(s, with(c, b, nib_term_not(c, nib_term_read(c, term))));
        return;
    }
    nib_term *opposite = exact_opposite(c, term);
    if (!opposite)
        opposite = s->reading == NIB_SURELY ? sure_opposite(c, one, term) : nib_term_true(c);
    if (nib_kind_of_term(opposite) != NIB_TERM_ANY) {
        split(s, with(c, b, opposite));
        return;
    }
    size_t before = s->cases.count;
    for (size_t i = 0; i < nib_term_part_count(opposite) && !has_enough(s); i++)
        if (s->cases.count == before || s->cases.count < ENOUGH_CASES)
            split(s, with(c, b, nib_term_part(opposite, i)));
}

static void split_choice(splitter *s, branch b, const nib_term *choice) {
    bool excludes_others = nib_kind_of_term(choice) == NIB_TERM_ONE && s->reading == NIB_SURELY;
    for (size_t i = 0; i < nib_term_part_count(choice) && !has_enough(s); i++) {
        branch chosen = with(s->c, b, nib_term_part(choice, i));
        for (size_t other = 0; excludes_others && other < nib_term_part_count(choice); other++)
            if (other != i)
                chosen.negations = prepend(s->c, nib_term_part(choice, other), chosen.negations);
        split(s, chosen);
    }
}

// Negations come last, since most of them are settled by then: a branch that cannot meet a term has failed it.
static void split(splitter *s, branch b) {
    nib_compiler *c = s->c;
    nib_case one = b.types ? case_of(c, b) : (nib_case){0};
    b.types = one.types = possible_types(s, &one);
    if (!b.types)
        return;
    nib_compiler_enter(c);
    while (s->reading == NIB_SURELY && !b.choices && b.negations &&
           is_impossible(c, with(c, (branch){.types = b.types, .facts = b.facts}, b.negations->term), s->inquiry_depth))
        b.negations = b.negations->next;
    const term_list **pending = b.choices ? &b.choices : &b.negations;
    nib_term *term = *pending ? (*pending)->term : NULL;
    *pending = term ? (*pending)->next : NULL;
    if (!term)
        NIB_PUSH(c, s->cases, one);
    else if (pending == &b.choices)
        split_choice(s, b, term);
    else
        split_negation(s, b, &one, term);
    nib_compiler_exit(c);
}

nib_cases nib_cases_of(nib_compiler *c, nib_term *term) {
    splitter s = {.c = c, .reading = NIB_SURELY};
    split(&s, with(c, (branch){.types = NIB_IS_ANYTHING}, term));
    return s.cases;
}
