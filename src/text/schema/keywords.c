#include "text/schema/keywords.h"

#include <math.h>

#include "base/arith.h"
#include "text/grammar/grammar.h"
#include "text/schema/document.h"
#include "text/schema/string_formats.h"

typedef struct keyword keyword;

// One keyword of one schema.
typedef struct reading {
    nib_compiler *c;
    const nib_document *document;
    const nib_json *schema, *value;
    const keyword *keyword;
} reading;

enum { UPPER = 1, EXCLUSIVE = 2 };

struct keyword {
    const char *name;
    nib_term *(*read)(const reading *r);
    unsigned detail; // types, a kind of term, or UPPER and EXCLUSIVE
};

static void need(const reading *r, bool is_met, const char *what) {
    if (!is_met)
        nib_compiler_fail(r->c, NIB_BAD_ARGUMENT, "has a bad \"%s\": it needs %s", r->keyword->name, what);
}

static bool is(const nib_json *value, nib_json_kind kind) {
    return nib_json_kind_of(value) == kind;
}

static void add(const reading *r, nib_words *parts, nib_interned *part) {
    nib_words_add(r->c, parts, nib_word_of(part));
}

static nib_interned *name_of(const reading *r, const nib_json_member *member) {
    return nib_intern_text(r->c, (nib_chars){member->key, member->key_length});
}

static nib_term *subschema(const reading *r, const nib_json *value) {
    if (is(value, NIB_JSON_BOOL))
        return nib_json_is_true(value) ? nib_term_true(r->c) : nib_term_false(r->c);
    need(r, is(value, NIB_JSON_OBJECT), "schemas, which are objects, true or false");
    return NIB_INTERN(r->c, NIB_TERM_SCHEMA, nib_word_of(value), nib_word_of(r->document));
}

static nib_term *sibling_schema(const reading *r, const char *name) {
    const nib_json *value = nib_json_get(r->schema, name);
    return value ? subschema(r, value) : nib_term_true(r->c);
}

static unsigned types_named(const reading *r, const nib_json *name) {
    static const struct {
        const char *name;
        unsigned types;
    } known[] = {{"null", NIB_IS_NULL},     {"boolean", NIB_IS_BOOLEAN}, {"integer", NIB_IS_INTEGER},
                 {"number", NIB_IS_NUMBER}, {"string", NIB_IS_STRING},   {"array", NIB_IS_ARRAY},
                 {"object", NIB_IS_OBJECT}};
    unsigned types = 0;
    for (size_t i = 0; i < NIB_COUNT(known); i++)
        types |= nib_json_equals(name, known[i].name) ? known[i].types : 0;
    need(r, types != 0, "null, boolean, integer, number, string, array or object");
    return types;
}

static nib_term *read_type(const reading *r) {
    if (!is(r->value, NIB_JSON_ARRAY))
        return nib_term_types(r->c, types_named(r, r->value));
    unsigned types = 0;
    for (size_t i = 0; i < nib_json_count(r->value); i++)
        types |= types_named(r, nib_json_at(r->value, i));
    return nib_term_types(r->c, types);
}

static nib_term *read_const(const reading *r) {
    return nib_term_equal(r->c, r->value);
}

// Its strings make one language, however many they are.
static nib_term *read_enum(const reading *r) {
    need(r, is(r->value, NIB_JSON_ARRAY), "an array");
    nib_words parts = {0}, strings = {0};
    for (size_t i = 0; i < nib_json_count(r->value); i++) {
        const nib_json *value = nib_json_at(r->value, i);
        if (is(value, NIB_JSON_STRING))
            add(r, &strings, nib_language_text(r->c, nib_json_chars(value), nib_language_end(r->c)));
        else
            add(r, &parts, nib_term_equal(r->c, value));
    }
    if (strings.count)
        add(r, &parts, nib_term_among(r->c, nib_language_any_of(r->c, &strings)));
    return nib_term_of(r->c, NIB_TERM_ANY, &parts);
}

static nib_term *read_ref(const reading *r) {
    need(r, is(r->value, NIB_JSON_STRING), "a string");
    return subschema(r, nib_document_find(r->c, r->document, r->schema, nib_json_chars(r->value)));
}

// A long oneOf is usually a list of strings with their titles, and then no two need to be told apart.
static bool are_different_strings(const reading *r) {
    nib_words strings = {0};
    for (size_t i = 0; i < nib_json_count(r->value); i++) {
        const nib_json *branch = nib_json_at(r->value, i), *value = nib_json_get(branch, "const");
        if (!is(value, NIB_JSON_STRING) || nib_json_get(branch, "$ref"))
            return false;
        add(r, &strings, nib_intern_text(r->c, nib_json_chars(value)));
    }
    nib_words_sort(r->c, &strings);
    return strings.count == nib_json_count(r->value);
}

static nib_term *read_combination(const reading *r) {
    need(r, is(r->value, NIB_JSON_ARRAY), "an array of schemas");
    nib_words parts = {0};
    for (size_t i = 0; i < nib_json_count(r->value); i++)
        add(r, &parts, subschema(r, nib_json_at(r->value, i)));
    nib_term_kind kind = (nib_term_kind)r->keyword->detail;
    return nib_term_of(r->c, kind == NIB_TERM_ONE && are_different_strings(r) ? NIB_TERM_ANY : kind, &parts);
}

static nib_term *read_not(const reading *r) {
    return nib_term_not(r->c, subschema(r, r->value));
}

static nib_term *read_if(const reading *r) {
    if (!nib_json_get(r->schema, "then") && !nib_json_get(r->schema, "else"))
        return nib_term_true(r->c);
    nib_term *condition = subschema(r, r->value);
    return nib_term_or(r->c, nib_term_and(r->c, condition, sibling_schema(r, "then")),
                       nib_term_and(r->c, nib_term_not(r->c, condition), sibling_schema(r, "else")));
}

// In draft 4, exclusiveMinimum and exclusiveMaximum are flags.
static nib_term *read_bound(const reading *r) {
    if (r->keyword->detail & EXCLUSIVE && is(r->value, NIB_JSON_BOOL))
        return nib_term_true(r->c);
    nib_bound bound = nib_bound_at(r->value);
    need(r, is(r->value, NIB_JSON_NUMBER) && !isnan(bound.value), "a number");
    bound.is_upper = r->keyword->detail & UPPER;
    bound.is_exclusive =
        r->keyword->detail & EXCLUSIVE ||
        nib_json_is_true(nib_json_get(r->schema, bound.is_upper ? "exclusiveMaximum" : "exclusiveMinimum"));
    return nib_term_bound(r->c, bound);
}

static nib_term *read_multiple(const reading *r) {
    double factor = nib_bound_at(r->value).value;
    need(r, factor > 0, "a number above 0");
    nib_word bits;
    memcpy(&bits, &factor, sizeof bits);
    return NIB_INTERN(r->c, NIB_TERM_MULTIPLE, bits);
}

// No reply comes near this, so a larger count means the same.
static uint32_t read_count(const reading *r) {
    double count = nib_bound_at(r->value).value;
    need(r, is(r->value, NIB_JSON_NUMBER) && count >= 0 && count == trunc(count),
         "a whole number that is not negative");
    return (uint32_t)fmin(count, (double)NIB_LARGEST_COUNT);
}

static nib_term *read_least(const reading *r) {
    return NIB_INTERN(r->c, NIB_TERM_LEAST, r->keyword->detail, read_count(r));
}

static nib_term *read_most(const reading *r) {
    return NIB_INTERN(r->c, NIB_TERM_MOST, r->keyword->detail, read_count(r));
}

static nib_term *read_pattern(const reading *r) {
    need(r, is(r->value, NIB_JSON_STRING), "a string");
    return nib_term_string(r->c, nib_pattern_within(r->c, nib_json_chars(r->value), NIB_SURELY),
                           nib_pattern_within(r->c, nib_json_chars(r->value), NIB_MAYBE));
}

// A validator need not check formats, so any string may pass for one.
static nib_term *read_format(const reading *r) {
    nib_language *language = nib_string_format(r->c, nib_json_chars(r->value));
    return language ? nib_term_string(r->c, language, nib_language_anything(r->c)) : nib_term_true(r->c);
}

static nib_term *read_prefix_items(const reading *r) {
    need(r, is(r->value, NIB_JSON_ARRAY), "an array of schemas");
    nib_words parts = {0};
    for (uint32_t i = 0; i < nib_json_count(r->value); i++)
        add(r, &parts, nib_term_items(r->c, i, i + 1, subschema(r, nib_json_at(r->value, i))));
    return nib_term_of(r->c, NIB_TERM_ALL, &parts);
}

static nib_term *items_after(const reading *r, const nib_json *prefix, nib_term *term) {
    return nib_term_items(r->c, (uint32_t)nib_json_count(prefix), NIB_UNBOUNDED, term);
}

static nib_term *read_items(const reading *r) {
    if (is(r->value, NIB_JSON_ARRAY))
        return nib_term_and(r->c, read_prefix_items(r), items_after(r, r->value, sibling_schema(r, "additionalItems")));
    return items_after(r, nib_json_get(r->schema, "prefixItems"), subschema(r, r->value));
}

static nib_term *read_unique(const reading *r) {
    need(r, is(r->value, NIB_JSON_BOOL), "true or false");
    return nib_json_is_true(r->value) ? NIB_INTERN(r->c, NIB_TERM_UNIQUE) : nib_term_true(r->c);
}

static nib_term *read_properties(const reading *r) {
    need(r, is(r->value, NIB_JSON_OBJECT), "an object of schemas");
    nib_words parts = {0};
    for (nib_json_member m = {0}; nib_json_next(r->value, &m);)
        add(r, &parts, nib_term_property(r->c, name_of(r, &m), subschema(r, m.value)));
    return nib_term_of(r->c, NIB_TERM_ALL, &parts);
}

static nib_term *read_pattern_properties(const reading *r) {
    need(r, is(r->value, NIB_JSON_OBJECT), "an object of schemas");
    nib_words parts = {0};
    for (nib_json_member m = {0}; nib_json_next(r->value, &m);) {
        nib_chars pattern = {m.key, m.key_length};
        add(r, &parts,
            nib_term_keys(r->c, nib_pattern_within(r->c, pattern, NIB_SURELY),
                          nib_pattern_within(r->c, pattern, NIB_MAYBE), subschema(r, m.value)));
    }
    return nib_term_of(r->c, NIB_TERM_ALL, &parts);
}

static nib_language *other_names(const reading *r, nib_reading reading_of_patterns) {
    nib_words known = {0};
    for (nib_json_member m = {0}; nib_json_next(nib_json_get(r->schema, "properties"), &m);)
        add(r, &known, nib_language_text(r->c, (nib_chars){m.key, m.key_length}, nib_language_end(r->c)));
    for (nib_json_member m = {0}; nib_json_next(nib_json_get(r->schema, "patternProperties"), &m);)
        add(r, &known, nib_pattern_within(r->c, (nib_chars){m.key, m.key_length}, reading_of_patterns));
    return nib_language_not(r->c, nib_language_any_of(r->c, &known));
}

static nib_term *read_additional_properties(const reading *r) {
    return nib_term_keys(r->c, other_names(r, NIB_MAYBE), other_names(r, NIB_SURELY), subschema(r, r->value));
}

static nib_term *read_property_names(const reading *r) {
    return NIB_INTERN(r->c, NIB_TERM_NAMES, nib_word_of(subschema(r, r->value)));
}

static nib_term *all_required(const reading *r, const nib_json *names) {
    need(r, is(names, NIB_JSON_ARRAY), "an array of names");
    nib_words parts = {0};
    for (size_t i = 0; i < nib_json_count(names); i++) {
        need(r, is(nib_json_at(names, i), NIB_JSON_STRING), "an array of names");
        add(r, &parts, nib_term_required(r->c, nib_intern_text(r->c, nib_json_chars(nib_json_at(names, i)))));
    }
    return nib_term_of(r->c, NIB_TERM_ALL, &parts);
}

static nib_term *read_required(const reading *r) {
    return all_required(r, r->value);
}

static nib_term *read_dependencies(const reading *r) {
    need(r, is(r->value, NIB_JSON_OBJECT), "an object");
    nib_words parts = {0};
    for (nib_json_member m = {0}; nib_json_next(r->value, &m);) {
        nib_term *follows = is(m.value, NIB_JSON_ARRAY) ? all_required(r, m.value) : subschema(r, m.value);
        add(r, &parts,
            nib_term_or(r->c, nib_term_property(r->c, name_of(r, &m), nib_term_false(r->c)),
                        nib_term_and(r->c, nib_term_required(r->c, name_of(r, &m)), follows)));
    }
    return nib_term_of(r->c, NIB_TERM_ALL, &parts);
}

static nib_term *refuse(const reading *r) {
    return nib_term_refused(r->c, r->keyword->detail, r->keyword->name);
}

static nib_term *read_unevaluated(const reading *r) {
    return nib_json_is_true(r->value) ? nib_term_true(r->c) : refuse(r);
}

// Any other is an annotation, or is read with one of these.
static const keyword keywords[] = {
    {"type", read_type},
    {"const", read_const},
    {"enum", read_enum},
    {"$ref", read_ref},
    {"allOf", read_combination, NIB_TERM_ALL},
    {"anyOf", read_combination, NIB_TERM_ANY},
    {"oneOf", read_combination, NIB_TERM_ONE},
    {"not", read_not},
    {"if", read_if},
    {"minimum", read_bound},
    {"maximum", read_bound, UPPER},
    {"exclusiveMinimum", read_bound, EXCLUSIVE},
    {"exclusiveMaximum", read_bound, UPPER | EXCLUSIVE},
    {"multipleOf", read_multiple},
    {"minLength", read_least, NIB_IS_STRING},
    {"maxLength", read_most, NIB_IS_STRING},
    {"pattern", read_pattern},
    {"format", read_format},
    {"minItems", read_least, NIB_IS_ARRAY},
    {"maxItems", read_most, NIB_IS_ARRAY},
    {"prefixItems", read_prefix_items},
    {"items", read_items},
    {"uniqueItems", read_unique},
    {"minProperties", read_least, NIB_IS_OBJECT},
    {"maxProperties", read_most, NIB_IS_OBJECT},
    {"properties", read_properties},
    {"patternProperties", read_pattern_properties},
    {"additionalProperties", read_additional_properties},
    {"propertyNames", read_property_names},
    {"required", read_required},
    {"dependencies", read_dependencies},
    {"dependentRequired", read_dependencies},
    {"dependentSchemas", read_dependencies},
    {"unevaluatedItems", read_unevaluated, NIB_IS_ARRAY},
    {"unevaluatedProperties", read_unevaluated, NIB_IS_OBJECT},
    {"contains", refuse, NIB_IS_ARRAY},
    {"divisibleBy", refuse, NIB_IS_NUMBER},
    {"$dynamicRef", refuse, NIB_IS_ANYTHING},
    {"$recursiveRef", refuse, NIB_IS_ANYTHING},
    {"extends", refuse, NIB_IS_ANYTHING},
    {"disallow", refuse, NIB_IS_ANYTHING},
};

nib_term *nib_term_read(nib_compiler *c, nib_term *schema) {
    if (schema->note)
        return schema->note;
    reading r = {.c = c,
                 .schema = nib_pointer_in(nib_term_number(schema, 0)),
                 .document = nib_pointer_in(nib_term_number(schema, 1))};
    bool only_ref = r.document->ref_stands_alone && nib_json_get(r.schema, "$ref");
    nib_words parts = {0};
    for (nib_json_member m = {0}; nib_json_next(r.schema, &m);) {
        nib_compiler_spend(c, NIB_COUNT(keywords));
        r.value = m.value;
        for (r.keyword = keywords; r.keyword < keywords + NIB_COUNT(keywords); r.keyword++)
            if (nib_chars_are((nib_chars){m.key, m.key_length}, r.keyword->name) &&
                (!only_ref || r.keyword->read == read_ref))
                add(&r, &parts, r.keyword->read(&r));
    }
    return schema->note = nib_term_of(c, NIB_TERM_ALL, &parts);
}

nib_term *nib_term_of_schema(nib_compiler *c, const nib_json *root) {
    if (!is(root, NIB_JSON_OBJECT) && !is(root, NIB_JSON_BOOL))
        nib_compiler_fail(c, NIB_BAD_ARGUMENT, "needs to be a JSON object");
    return subschema(&(reading){.c = c, .document = nib_document_open(c, root), .keyword = keywords}, root);
}
