#include "chat/constraint.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "chat/json_text.h"
#include "text/grammar/gbnf.h"
#include "text/schema/keywords.h"
#include "text/schema/values.h"
#include "tokenizer/tokenizer.h"

enum { LONGEST_SOURCE = 4 << 20 };

static const char *const subjects[] = {[NIB_CONSTRAINT_SCHEMA] = "the schema",
                                       [NIB_CONSTRAINT_JSON] = "JSON",
                                       [NIB_CONSTRAINT_REGEX] = "the regular expression",
                                       [NIB_CONSTRAINT_CHOICES] = "the list of choices",
                                       [NIB_CONSTRAINT_GBNF] = "the grammar"};

nib_status nib_constraint_read(nib_constraint_kind kind, const char *text, nib_constraint_source *source,
                               nib_error *err) {
    *source = (nib_constraint_source){.kind = kind};
    if (kind < NIB_CONSTRAINT_SCHEMA || kind > NIB_CONSTRAINT_GBNF)
        return nib_fail(err, NIB_BAD_ARGUMENT, "%d is no kind of constraint", (int)kind);
    if (kind == NIB_CONSTRAINT_JSON)
        return NIB_OK;
    if (!text)
        return nib_fail(err, NIB_BAD_ARGUMENT, "%s is NULL", subjects[kind]);
    source->text = nib_chars_of(text);
    if (source->text.length > LONGEST_SOURCE)
        return nib_fail(err, NIB_UNSUPPORTED, "%s has %zu bytes, and the limit is %d", subjects[kind],
                        source->text.length, LONGEST_SOURCE);
    NIB_TRY(nib_utf8_check(source->text, NIB_BAD_ARGUMENT, subjects[kind], err));
    if (kind != NIB_CONSTRAINT_SCHEMA && kind != NIB_CONSTRAINT_CHOICES)
        return NIB_OK;
    nib_json_budget budget = nib_request_budget();
    return nib_json_text_parse(&budget, source->text, subjects[kind], &source->parsed, &source->json, err);
}

static nib_language *choices_of(nib_compiler *c, const nib_json *array) {
    nib_words texts = {0};
    for (size_t i = 0; nib_json_kind_of(nib_json_at(array, i)) == NIB_JSON_STRING; i++)
        nib_words_add(c, &texts,
                      nib_word_of(nib_language_text(c, nib_json_chars(nib_json_at(array, i)), nib_language_end(c))));
    if (texts.count == 0 || texts.count < nib_json_count(array))
        nib_compiler_fail(c, NIB_BAD_ARGUMENT, "needs to be a JSON array of one or more strings");
    return nib_language_any_of(c, &texts);
}

static nib_place rule_of(nib_compiler *c, const nib_constraint_source *source, nib_language *texts) {
    if (source->barred_start) {
        nib_language *barred = nib_language_markup(c, nib_chars_of(source->barred_start), nib_language_anything(c));
        texts = nib_language_and(c, texts, nib_language_not(c, barred));
    }
    return nib_then_language(c, texts, NIB_LAST_CHARACTER, NIB_RETURN);
}

nib_place nib_constraint_rule(nib_compiler *c, void *user) {
    const nib_constraint_source *source = user;
    c->subject = subjects[source->kind];
    switch (source->kind) {
    case NIB_CONSTRAINT_SCHEMA:
        return nib_value_rule(c, &nib_json_notation, nib_term_of_schema(c, source->json));
    case NIB_CONSTRAINT_REGEX:
        return rule_of(c, source, nib_pattern_whole(c, source->text));
    case NIB_CONSTRAINT_CHOICES:
        return rule_of(c, source, choices_of(c, source->json));
    case NIB_CONSTRAINT_GBNF:
        return nib_gbnf_rule(c, source->text);
    default:
        return nib_value_rule(c, &nib_json_notation, nib_term_true(c));
    }
}

nib_status nib_constraint_build(const nib_tokenizer *tokenizer, nib_grammar_builder *build, void *user,
                                nib_constraint **constraint, nib_error *err) {
    nib_constraint *made = NIB_NEW(nib_constraint, 1);
    if (!made)
        return nib_out_of_memory(err);
    atomic_init(&made->holders, 1);
    nib_status status =
        nib_grammar_compile(&made->grammar, &tokenizer->encoder.vocabulary, "the constraint", build, user, err);
    if (status == NIB_OK)
        status = nib_tokenizer_index(tokenizer, &made->index, err);
    if (status == NIB_OK)
        *constraint = made;
    else
        nib_constraint_destroy(made);
    return status;
}

nib_status nib_constraint_create(const nib_tokenizer *tokenizer, nib_constraint_kind kind, const char *source,
                                 nib_constraint **constraint, nib_error *err) {
    if (constraint)
        *constraint = NULL;
    if (!tokenizer || !constraint)
        return nib_fail(err, NIB_BAD_ARGUMENT,
                        "nib_constraint_create needs a tokenizer and a place for the constraint");
    nib_constraint_source read;
    nib_status status = nib_constraint_read(kind, source, &read, err);
    if (status == NIB_OK)
        status = nib_constraint_build(tokenizer, nib_constraint_rule, &read, constraint, err);
    nib_json_free(read.parsed);
    return status;
}

nib_constraint *nib_constraint_hold(const nib_constraint *constraint) {
    nib_constraint *held = (nib_constraint *)constraint;
    atomic_fetch_add(&held->holders, 1);
    return held;
}

void nib_constraint_destroy(nib_constraint *constraint) {
    if (!constraint || atomic_fetch_sub(&constraint->holders, 1) > 1)
        return;
    nib_grammar_free(&constraint->grammar);
    free(constraint);
}
