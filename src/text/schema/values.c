#include "text/schema/values.h"

#include "base/arith.h"
#include "text/schema/arrays.h"
#include "text/schema/numbers.h"
#include "text/schema/objects.h"
#include "text/schema/strings.h"

const nib_notation nib_json_notation = {.open = "{",
                                        .close = "}",
                                        .comma = ",",
                                        .before_key = "",
                                        .after_key = ":",
                                        .after_value = "",
                                        .quotes = {"\""},
                                        .has_escapes = true,
                                        .is_spaced = true};

static void add_words(nib_compiler *c, const nib_pending_rule *rule, unsigned types) {
    static const struct {
        nib_types type;
        const char *json, *python;
    } words[] = {{NIB_IS_NULL, "null", "None"}, {NIB_IS_TRUE, "true", "True"}, {NIB_IS_FALSE, "false", "False"}};
    for (size_t i = 0; i < NIB_COUNT(words); i++) {
        if (types & words[i].type)
            nib_connect(c, rule->start, nib_then_markup(c, words[i].json, NIB_RETURN));
        if (types & words[i].type && rule->notation->has_python_words)
            nib_connect(c, rule->start, nib_then_markup(c, words[i].python, NIB_RETURN));
    }
}

static nib_place number_rule(nib_compiler *c, const nib_case *one) {
    nib_words key = {0};
    nib_words_add(c, &key, NIB_TAG_NUMBER_RULE);
    nib_words_add(c, &key, one->types & NIB_IS_NUMBER);
    for (size_t i = 0; i < one->fact_count; i++)
        if (nib_kind_of_term(one->facts[i]) == NIB_TERM_BOUND || nib_kind_of_term(one->facts[i]) == NIB_TERM_MULTIPLE)
            nib_words_add(c, &key, nib_word_of(one->facts[i]));
    nib_place *rule = nib_memo(c, nib_intern(c, key.items, key.count));
    if (!*rule)
        *rule = nib_then_language(c, nib_case_numbers(c, one), NIB_LAST_CHARACTER, NIB_RETURN);
    return *rule;
}

// The texts that, with no quotes around them, might be read as a value of one of `types`.
static nib_language *lookalikes(nib_compiler *c, unsigned types) {
    static const struct {
        unsigned types;
        const char *pattern;
    } patterns[] = {{NIB_IS_NULL, "null|None"},
                    {NIB_IS_BOOLEAN, "[tT]rue|[fF]alse"},
                    {NIB_IS_NUMBER, "-?\\d[\\d.eE+-]*"},
                    {NIB_IS_ARRAY, "\\[[\\s\\S]*"},
                    {NIB_IS_OBJECT, "\\{[\\s\\S]*"}};
    nib_language *texts = nib_language_nothing(c);
    for (size_t i = 0; i < NIB_COUNT(patterns); i++)
        if (types & patterns[i].types)
            texts = nib_language_or(c, texts, nib_pattern_whole(c, nib_chars_of(patterns[i].pattern)));
    return texts;
}

static void add_case(nib_rule_queue *queue, const nib_pending_rule *rule, const nib_case *one) {
    nib_compiler *c = queue->c;
    nib_case_check(c, one);
    add_words(c, rule, one->types);
    if (one->types & NIB_IS_NUMBER)
        nib_connect(c, rule->start, number_rule(c, one));
    if (one->types & NIB_IS_STRING) {
        nib_language *strings = nib_language_and(c, nib_case_strings(c, one, NIB_SURELY),
                                                 nib_language_not(c, lookalikes(c, rule->rival_types)));
        nib_connect(c, rule->start,
                    nib_string_rule(c, rule->notation, strings, nib_case_extent(c, one, NIB_IS_STRING)));
    }
    const nib_notation *notation = rule->is_member && rule->notation->nested ? rule->notation->nested : rule->notation;
    if (one->types & NIB_IS_ARRAY)
        nib_connect(c, rule->start, nib_array_rule(queue, notation, one));
    if (one->types & NIB_IS_OBJECT)
        nib_connect(c, rule->start, nib_object_rule(queue, notation, rule->term, one));
}

nib_place nib_value_rule(nib_compiler *c, const nib_notation *notation, nib_term *term) {
    nib_rule_queue queue = {.c = c};
    nib_place start = nib_queue_rule(&queue, (nib_pending_rule){.notation = notation, .term = term});
    for (size_t done = 0; done < queue.count; done++) {
        nib_pending_rule rule = queue.items[done];
        nib_cases cases = nib_cases_of(c, rule.term);
        for (size_t i = 0; i < cases.count; i++)
            add_case(&queue, &rule, &cases.items[i]);
    }
    return start;
}
