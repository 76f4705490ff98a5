#include "text/schema/objects.h"

#include <stdlib.h>

#include "base/arith.h"
#include "text/schema/strings.h"

typedef struct member {
    nib_interned *name;
    nib_term *term;
    bool is_required;
} member;

typedef struct object {
    nib_rule_queue *queue;
    const nib_notation *notation;
    const nib_case *one;
    nib_language *names; // that any member may have
    member *items;
    size_t count, capacity;
    uint32_t required_count;
    nib_words listed; // the language of each name that is spoken of
} object;

unsigned nib_types_of_member(nib_compiler *c, nib_term *whole, nib_interned *name) {
    unsigned types = 0;
    nib_cases objects = nib_cases_of(c, whole);
    for (size_t i = 0; i < objects.count; i++) {
        nib_cases values = nib_cases_of(c, nib_case_member(c, &objects.items[i], name, NIB_SURELY));
        for (size_t k = 0; k < values.count; k++)
            types |= values.items[k].types;
    }
    return types;
}

static nib_language *allowed_names(nib_compiler *c, const nib_case *one) {
    nib_language *names = nib_language_anything(c);
    for (size_t i = 0; i < one->fact_count; i++) {
        if (nib_kind_of_term(one->facts[i]) != NIB_TERM_NAMES)
            continue;
        nib_cases cases =
            nib_cases_of(c, nib_term_and(c, nib_term_types(c, NIB_IS_STRING), nib_term_part(one->facts[i], 0)));
        nib_language *these = nib_language_nothing(c);
        for (const nib_case *name = cases.items; name < cases.items + cases.count; name++) {
            nib_case_check(c, name);
            these = nib_language_or(
                c, these,
                nib_language_within(c, nib_case_strings(c, name, NIB_SURELY), nib_case_extent(c, name, NIB_IS_STRING)));
        }
        names = nib_language_and(c, names, these);
    }
    return names;
}

static void list_members(object *o, nib_term_kind kind) {
    nib_compiler *c = o->queue->c;
    for (size_t i = 0; i < o->one->fact_count; i++) {
        if (nib_kind_of_term(o->one->facts[i]) != kind)
            continue;
        nib_interned *name = nib_term_part(o->one->facts[i], 0);
        uint32_t *seen = nib_memo(c, NIB_INTERN(c, NIB_TAG_MEMBER, nib_word_of(o->one), nib_word_of(name)));
        if ((*seen)++)
            continue;
        nib_words_add(c, &o->listed, nib_word_of(nib_language_text(c, nib_interned_text(name), nib_language_end(c))));
        member m = {.name = name, .is_required = nib_case_has(c, o->one, nib_term_required(c, name))};
        m.term = nib_language_has(c, o->names, nib_interned_text(name)) ? nib_case_member(c, o->one, name, NIB_SURELY)
                                                                        : nib_term_false(c);
        o->required_count += m.is_required;
        if (m.is_required || !nib_term_is_impossible(c, m.term))
            NIB_PUSH(c, *o, m);
    }
}

// As Jinja's dictsort has them.
static int compare_names(const void *a, const void *b) {
    const nib_interned *first = ((const member *)a)->name, *second = ((const member *)b)->name;
    nib_chars x = nib_interned_text(first), y = nib_interned_text(second);
    for (size_t i = 0; i < x.length && i < y.length; i++)
        if (nib_ascii_lower(x.bytes[i]) != nib_ascii_lower(y.bytes[i]))
            return (uint8_t)nib_ascii_lower(x.bytes[i]) - (uint8_t)nib_ascii_lower(y.bytes[i]);
    return x.length != y.length ? (x.length > y.length) - (x.length < y.length)
                                : (first->id > second->id) - (first->id < second->id);
}

// What follows a key.
static nib_place then_value(const object *o, nib_term *term, unsigned rival_types, nib_place next) {
    nib_compiler *c = o->queue->c;
    nib_pending_rule rule = {
        .notation = o->notation, .term = term, .is_member = o->notation->nested != NULL, .rival_types = rival_types};
    nib_place value =
        nib_then_call(c, nib_queue_rule(o->queue, rule), nib_then_markup(c, o->notation->after_value, next));
    if (o->notation->is_spaced)
        value = nib_either(c, value, nib_then_markup(c, " ", value));
    return nib_then_markup(c, o->notation->after_key, value);
}

static nib_place then_member(const object *o, nib_term *whole, const member *m, nib_place next) {
    nib_compiler *c = o->queue->c;
    nib_chars name = nib_interned_text(m->name);
    nib_place value =
        then_value(o, m->term, o->notation->bare_string_end ? nib_types_of_member(c, whole, m->name) : 0, next);
    return nib_then_markup(c, o->notation->before_key,
                           o->notation->has_bare_keys ? nib_then_text(c, name, value)
                                                      : nib_then_string(c, o->notation, name, value));
}

// Splits the names by the terms that they fall under, from fact `index` on. Returns whether there are any.
static bool add_others(const object *o, size_t index, nib_language *names, nib_term *term, nib_place from,
                       nib_place next) {
    nib_compiler *c = o->queue->c;
    if (nib_term_is_impossible(c, term) ||
        nib_automaton_of(c, names, NIB_LAST_CHARACTER)->items[0].shortest == NIB_UNBOUNDED)
        return false;
    while (index < o->one->fact_count && nib_kind_of_term(o->one->facts[index]) != NIB_TERM_KEYS)
        index++;
    if (index == o->one->fact_count) {
        nib_place value = then_value(o, term, o->notation->bare_string_end ? NIB_IS_ANYTHING : 0, next);
        nib_place key =
            o->notation->has_bare_keys
                ? nib_then_language(c, names, NIB_LAST_CHARACTER, value)
                : nib_then_call(c, nib_string_rule(c, o->notation, names, (nib_extent){0, NIB_UNBOUNDED}), value);
        nib_connect(c, from, nib_then_markup(c, o->notation->before_key, key));
        return true;
    }
    const nib_term *keys = o->one->facts[index];
    nib_language *these = nib_term_part(keys, NIB_MAYBE);
    nib_compiler_enter(c);
    bool has_any = add_others(o, index + 1, nib_language_and(c, names, these),
                              nib_term_and(c, term, nib_term_part(keys, 2)), from, next);
    has_any |= add_others(o, index + 1, nib_language_and(c, names, nib_language_not(c, these)), term, from, next);
    nib_compiler_exit(c);
    return has_any;
}

// The names beyond the listed ones that the schema speaks of, or every name if it lists none that can be written.
static nib_language *other_names(const object *o, uint32_t least) {
    nib_compiler *c = o->queue->c;
    nib_language *invited = nib_language_nothing(c);
    bool has_property = false;
    for (size_t i = 0; i < o->one->fact_count; i++) {
        const nib_term *fact = o->one->facts[i];
        has_property |= nib_kind_of_term(fact) == NIB_TERM_PROPERTY && nib_term_part(fact, 1) != nib_term_false(c);
        if (nib_kind_of_term(fact) == NIB_TERM_KEYS && nib_term_part(fact, 2) != nib_term_false(c))
            invited = nib_language_or(c, invited, nib_term_part(fact, NIB_SURELY));
    }
    if ((!has_property && invited == nib_language_nothing(c)) || least > o->count)
        invited = nib_language_anything(c);
    if (o->notation->has_bare_keys)
        invited = nib_language_and(c, invited, nib_pattern_whole(c, nib_chars_of("[\\w$.-]+")));
    return nib_language_and(c, nib_language_and(c, invited, o->names),
                            nib_language_not(c, nib_language_any_of(c, &o->listed)));
}

// Ahead of one member, or of the unlisted ones: `after` follows an earlier member, and a comma leads from there to
// `before`. There is one for each number of members so far, up to the least that the object needs.
typedef struct junction {
    nib_place before, after;
} junction;

static junction *new_junctions(const object *o, nib_extent extent, bool may_close) {
    nib_compiler *c = o->queue->c;
    junction *junctions = NIB_MAKE(c, junction, extent.least + 1);
    for (junction *j = junctions; j <= junctions + extent.least; j++) {
        j->before = nib_new_place(c);
        j->after = nib_new_place(c);
        nib_place comma = nib_then_markup(c, o->notation->comma, nib_then_spacing(c, o->notation, j->before));
        nib_connect(c, j->after, comma)->most =
            extent.most == NIB_UNBOUNDED ? NIB_UNBOUNDED : NIB_MAX(extent.most, 1) - 1;
    }
    if (may_close)
        nib_connect(c, junctions[extent.least].after,
                    nib_then_spacing(c, o->notation, nib_then_markup(c, o->notation->close, NIB_RETURN)));
    return junctions;
}

// The counter is the members so far: one is written only if the `required` that follow it will still fit.
static void connect_member(nib_compiler *c, nib_place from, nib_place member_start, nib_extent extent,
                           uint32_t required) {
    nib_counting *counting = required < extent.most ? nib_connect(c, from, member_start) : NULL;
    if (counting && extent.most != NIB_UNBOUNDED)
        *counting = (nib_counting){.most = extent.most - required - 1, .counts_to = extent.most};
}

// Unlisted names may repeat, so only one of them counts towards the least.
static junction *connect_others(const object *o, nib_extent extent) {
    nib_compiler *c = o->queue->c;
    junction *last = new_junctions(o, extent, true);
    nib_place other = nib_new_place(c);
    if (add_others(o, 0, other_names(o, extent.least), nib_term_true(c), other, last[extent.least].after) &&
        extent.least > o->count + 1)
        nib_compiler_fail(c, NIB_UNSUPPORTED,
                          "has a keyword that cannot be enforced: minProperties, where it needs "
                          "more than one property that has no name in the schema");
    for (uint32_t count = NIB_MAX(extent.least, 1) - 1; count <= extent.least; count++)
        connect_member(c, last[count].before, other, extent, 0);
    return last;
}

nib_place nib_object_rule(nib_rule_queue *queue, const nib_notation *notation, nib_term *whole, const nib_case *one) {
    nib_compiler *c = queue->c;
    object o = {.queue = queue, .notation = notation, .one = one, .names = allowed_names(c, one)};
    list_members(&o, NIB_TERM_PROPERTY);
    list_members(&o, NIB_TERM_REQUIRED);
    if (notation->has_sorted_keys && o.count > 1)
        qsort(o.items, o.count, sizeof *o.items, compare_names);
    nib_extent extent = nib_case_extent(c, one, NIB_IS_OBJECT);
    if (o.required_count > extent.most)
        return nib_new_place(c);
    extent.least = extent.least <= o.required_count ? 0 : (uint32_t)NIB_MIN(extent.least, o.count + 2);
    junction *next = connect_others(&o, extent);
    uint32_t required = 0; // among those that follow
    for (size_t i = o.count; i-- > 0;) {
        const member *m = &o.items[i];
        junction *here = new_junctions(&o, extent, required == 0 && !m->is_required);
        for (uint32_t count = 0; count <= extent.least; count++) {
            nib_place after = next[NIB_MIN(count + 1, extent.least)].after;
            connect_member(c, here[count].before, then_member(&o, whole, m, after), extent, required);
            if (!m->is_required)
                nib_connect(c, here[count].before, next[count].before);
        }
        required += m->is_required;
        next = here;
    }
    nib_place inside = nib_new_place(c);
    nib_connect(c, inside, next[0].before);
    if (required == 0 && extent.least == 0)
        nib_connect(c, inside, nib_then_markup(c, notation->close, NIB_RETURN));
    return nib_then_markup(c, notation->open, nib_then_spacing(c, notation, inside));
}
