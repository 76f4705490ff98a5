// mask_bench TOKENIZER CASES: times compiling schemas and making masks, on one core. compare_masks.py writes the cases:
// a JSON array of {"schema": text, "replies": [text, ...]}. It prints each reply's tokens, and every time in seconds.
#include <stdio.h>
#include <stdlib.h>

#include "chat/constraint.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/report.h"

// Each reply has a new matcher, as it would in the engine, and a mask's time includes taking the token.
static nib_status follow(const nib_constraint *constraint, const nib_token *tokens, size_t count, json_object *times,
                         nib_error *err) {
    nib_token_matcher *matcher = NULL;
    double start = cli_seconds();
    nib_status status = nib_token_matcher_create(&constraint->grammar, constraint->index, &matcher, err);
    for (size_t i = 0; i < count && !status; i++) {
        const uint32_t *mask;
        status = nib_token_matcher_mask(matcher, &mask, err);
        status = status ? status : nib_token_matcher_take(matcher, tokens[i], err);
        json_append(times, json_real(cli_seconds() - start));
        start = cli_seconds();
    }
    nib_token_matcher_destroy(matcher);
    return status;
}

static nib_status run_reply(const nib_tokenizer *tokenizer, const nib_constraint *constraint, json_object *text,
                            json_object *result, nib_error *err) {
    nib_token *tokens;
    size_t count;
    TRY(nib_encode(tokenizer, json_get_text(text), json_get_length(text), 0, &tokens, &count, err));
    json_object *ids = json_object_new_array();
    for (size_t i = 0; i < count; i++)
        json_append(ids, json_integer(tokens[i]));
    json_append(json_get(result, "tokens"), ids);
    nib_status status = follow(constraint, tokens, count, json_get(result, "masks"), err);
    nib_free(tokens);
    return status;
}

static nib_status run_case(const nib_tokenizer *tokenizer, json_object *given, json_object *result, nib_error *err) {
    nib_constraint *constraint;
    double start = cli_seconds();
    TRY(nib_constraint_create(tokenizer, NIB_CONSTRAINT_SCHEMA, json_get_text(json_get(given, "schema")), &constraint,
                              err));
    JSON_ADD(result, {"compile", json_real(cli_seconds() - start)}, {"masks", json_object_new_array()},
             {"tokens", json_object_new_array()});
    nib_status status = NIB_OK;
    for (size_t i = 0; !status && i < json_count_items(json_get(given, "replies")); i++)
        status = run_reply(tokenizer, constraint, json_get_item(json_get(given, "replies"), i), result, err);
    nib_constraint_destroy(constraint);
    return status;
}

int main(int argc, char **argv) {
    json_object *cases = argc == 3 ? json_parse_file(argv[2], SIZE_MAX) : NULL;
    if (!cases)
        return cli_wrong_call("usage: mask_bench TOKENIZER CASES");
    nib_tokenizer *tokenizer;
    nib_constraint *first = NULL;
    nib_error err;
    nib_status status = nib_tokenizer_open(argv[1], &tokenizer, &err);
    double start = cli_seconds();
    status = status ? status : nib_constraint_create(tokenizer, NIB_CONSTRAINT_JSON, NULL, &first, &err);
    json_object *report = JSON_OBJECT({"index", json_real(cli_seconds() - start)}, {"cases", json_object_new_array()});
    for (size_t i = 0; !status && i < json_count_items(cases); i++) {
        json_object *result = json_object_new_object();
        if (run_case(tokenizer, json_get_item(cases, i), result, &err))
            JSON_ADD(result, {"refusal", json_text(err.message)});
        json_append(json_get(report, "cases"), result);
    }
    if (!status)
        puts(json_print(report, false));
    json_object_put(report);
    json_object_put(cases);
    nib_constraint_destroy(first);
    nib_tokenizer_close(tokenizer);
    return status ? cli_report(&err) : 0;
}
