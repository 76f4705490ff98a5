#include "text/schema/terms.h"

#include <math.h>

nib_term *nib_term_true(nib_compiler *c) {
    return NIB_INTERN(c, NIB_TERM_ALL);
}

nib_term *nib_term_false(nib_compiler *c) {
    return NIB_INTERN(c, NIB_TERM_ANY);
}

// The parts keep their order, which is the order in which properties are written.
nib_term *nib_term_of(nib_compiler *c, nib_term_kind kind, const nib_words *parts) {
    nib_word *words = NIB_MAKE(c, nib_word, 1 + parts->count);
    size_t count = 0;
    words[count++] = kind;
    for (size_t i = 0; i < parts->count; i++) {
        nib_term *part = nib_pointer_in(parts->items[i]);
        bool is_true = part->count == 1 && nib_kind_of_term(part) == NIB_TERM_ALL;
        bool is_false = part->count == 1 && nib_kind_of_term(part) == NIB_TERM_ANY;
        if ((kind == NIB_TERM_ALL && is_false) || (kind == NIB_TERM_ANY && is_true))
            return part;
        if (kind == NIB_TERM_ALL ? !is_true : !is_false)
            words[count++] = parts->items[i];
    }
    if (count == 1 && kind == NIB_TERM_ONE)
        return nib_term_false(c);
    return count == 2 ? nib_pointer_in(words[1]) : nib_intern(c, words, count);
}

nib_term *nib_term_and(nib_compiler *c, nib_term *a, nib_term *b) {
    return nib_term_of(c, NIB_TERM_ALL, &(nib_words){(nib_word[]){nib_word_of(a), nib_word_of(b)}, 2});
}

nib_term *nib_term_or(nib_compiler *c, nib_term *a, nib_term *b) {
    return nib_term_of(c, NIB_TERM_ANY, &(nib_words){(nib_word[]){nib_word_of(a), nib_word_of(b)}, 2});
}

nib_term *nib_term_not(nib_compiler *c, nib_term *term) {
    nib_term_kind kind = nib_kind_of_term(term);
    if (term->count == 1 && (kind == NIB_TERM_ALL || kind == NIB_TERM_ANY))
        return kind == NIB_TERM_ALL ? nib_term_false(c) : nib_term_true(c);
    return kind == NIB_TERM_NOT ? nib_term_part(term, 0) : NIB_INTERN(c, NIB_TERM_NOT, nib_word_of(term));
}

nib_term *nib_term_types(nib_compiler *c, unsigned types) {
    return NIB_INTERN(c, NIB_TERM_TYPES, types & NIB_IS_ANYTHING);
}

nib_term *nib_term_string(nib_compiler *c, nib_language *surely, nib_language *maybe) {
    return NIB_INTERN(c, NIB_TERM_STRING, nib_word_of(surely), nib_word_of(maybe));
}

nib_term *nib_term_items(nib_compiler *c, uint32_t first, uint32_t end, nib_term *term) {
    return NIB_INTERN(c, NIB_TERM_ITEMS, first, end, nib_word_of(term));
}

nib_term *nib_term_property(nib_compiler *c, nib_interned *name, nib_term *term) {
    return NIB_INTERN(c, NIB_TERM_PROPERTY, nib_word_of(name), nib_word_of(term));
}

nib_term *nib_term_required(nib_compiler *c, nib_interned *name) {
    return NIB_INTERN(c, NIB_TERM_REQUIRED, nib_word_of(name));
}

nib_term *nib_term_keys(nib_compiler *c, nib_language *surely, nib_language *maybe, nib_term *term) {
    return NIB_INTERN(c, NIB_TERM_KEYS, nib_word_of(surely), nib_word_of(maybe), nib_word_of(term));
}

nib_term *nib_term_refused(nib_compiler *c, unsigned types, const char *keyword) {
    return NIB_INTERN(c, NIB_TERM_REFUSED, types, nib_word_of(keyword));
}

nib_bound nib_bound_at(const nib_json *number) {
    nib_bound bound = {0};
    nib_json_number(number, &bound.value);
    bound.is_integer = nib_json_integer(number, &bound.integer);
    if (!bound.is_integer && fabs(bound.value) < 0x1p63 && bound.value == trunc(bound.value)) {
        bound.is_integer = true;
        bound.integer = (int64_t)bound.value;
    }
    if (bound.is_integer)
        bound.value = (double)bound.integer; // not -0
    return bound;
}

nib_term *nib_term_bound(nib_compiler *c, nib_bound bound) {
    nib_word bits;
    memcpy(&bits, &bound.value, sizeof bits);
    return NIB_INTERN(c, NIB_TERM_BOUND, bits, (nib_word)bound.integer, bound.is_integer, bound.is_upper,
                      bound.is_exclusive);
}

nib_bound nib_bound_of(const nib_term *term) {
    nib_bound bound = {.integer = (int64_t)nib_term_number(term, 1),
                       .is_integer = nib_term_number(term, 2),
                       .is_upper = nib_term_number(term, 3),
                       .is_exclusive = nib_term_number(term, 4)};
    memcpy(&bound.value, &term->words[1], sizeof bound.value);
    return bound;
}

nib_term *nib_term_equal_number(nib_compiler *c, nib_bound number) {
    nib_term *lower = nib_term_bound(c, number);
    number.is_upper = true;
    return nib_term_and(c, nib_term_types(c, number.is_integer ? NIB_IS_INTEGER : NIB_IS_NUMBER),
                        nib_term_and(c, lower, nib_term_bound(c, number)));
}

nib_term *nib_term_among(nib_compiler *c, nib_language *strings) {
    return nib_term_and(c, nib_term_types(c, NIB_IS_STRING), nib_term_string(c, strings, strings));
}

static nib_term *equal_array(nib_compiler *c, const nib_json *array) {
    uint32_t count = (uint32_t)nib_json_count(array);
    nib_words parts = {0};
    nib_words_add(c, &parts, nib_word_of(nib_term_types(c, NIB_IS_ARRAY)));
    nib_words_add(c, &parts, nib_word_of(NIB_INTERN(c, NIB_TERM_LEAST, NIB_IS_ARRAY, count)));
    nib_words_add(c, &parts, nib_word_of(NIB_INTERN(c, NIB_TERM_MOST, NIB_IS_ARRAY, count)));
    for (uint32_t i = 0; i < count; i++)
        nib_words_add(c, &parts, nib_word_of(nib_term_items(c, i, i + 1, nib_term_equal(c, nib_json_at(array, i)))));
    return nib_term_of(c, NIB_TERM_ALL, &parts);
}

static nib_term *equal_object(nib_compiler *c, const nib_json *object) {
    nib_words parts = {0}, names = {0};
    nib_words_add(c, &parts, nib_word_of(nib_term_types(c, NIB_IS_OBJECT)));
    for (nib_json_member m = {0}; nib_json_next(object, &m);) {
        nib_interned *name = nib_intern_text(c, (nib_chars){m.key, m.key_length});
        nib_words_add(c, &parts, nib_word_of(nib_term_property(c, name, nib_term_equal(c, m.value))));
        nib_words_add(c, &parts, nib_word_of(nib_term_required(c, name)));
        nib_words_add(c, &names, nib_word_of(nib_language_text(c, nib_interned_text(name), nib_language_end(c))));
    }
    nib_language *others = nib_language_not(c, nib_language_any_of(c, &names));
    nib_words_add(c, &parts, nib_word_of(nib_term_keys(c, others, others, nib_term_false(c))));
    return nib_term_of(c, NIB_TERM_ALL, &parts);
}

nib_term *nib_term_equal(nib_compiler *c, const nib_json *value) {
    switch (nib_json_kind_of(value)) {
    case NIB_JSON_NULL:
        return nib_term_types(c, NIB_IS_NULL);
    case NIB_JSON_BOOL:
        return nib_term_types(c, nib_json_is_true(value) ? NIB_IS_TRUE : NIB_IS_FALSE);
    case NIB_JSON_NUMBER:
        return isnan(nib_bound_at(value).value) ? nib_term_false(c) : nib_term_equal_number(c, nib_bound_at(value));
    case NIB_JSON_STRING:
        return nib_term_among(c, nib_language_text(c, nib_json_chars(value), nib_language_end(c)));
    case NIB_JSON_ARRAY:
        return equal_array(c, value);
    default:
        return equal_object(c, value);
    }
}
