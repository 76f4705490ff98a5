#include "common/draft.h"

#include <stdlib.h>
#include <string.h>

#include "common/report.h"

// It has no tokens if the model has no tokenizer that opens.
static size_t encode_sample(const char *path, nib_token **tokens) {
    static const char SAMPLE[] = "Drafts need the same tokens:\n\tif (x >= 12345) { na\u00EFve(\"\u4F60\u597D\"); }";
    nib_tokenizer *tokenizer = NULL;
    size_t count = 0;
    *tokens = NULL;
    bool is_encoded = !nib_tokenizer_open(path, &tokenizer, NULL) &&
                      !nib_encode(tokenizer, SAMPLE, strlen(SAMPLE), 0, tokens, &count, NULL);
    nib_tokenizer_close(tokenizer);
    return is_encoded ? count : 0;
}

// Other tokens would give the right text, but only slow it.
static nib_status compare_tokenizers(const char *path, const char *draft_path, nib_error *err) {
    nib_token *tokens, *draft_tokens;
    size_t count = encode_sample(path, &tokens), draft_count = encode_sample(draft_path, &draft_tokens);
    bool differ = count && draft_count &&
                  (count != draft_count || cli_common_prefix(tokens, count, draft_tokens, draft_count) < count);
    nib_free(tokens);
    nib_free(draft_tokens);
    return differ ? cli_fail(err, NIB_BAD_ARGUMENT, "it has another tokenizer than the model") : NIB_OK;
}

static nib_status open_model(cli_session *session, cli_session *draft, cli_weights given, nib_error *err) {
    cli_needs needs = {.weights.quant = given.quant, .generates = true};
    TRY(cli_find_model(draft, NULL, given.draft, needs, err));
    TRY(compare_tokenizers(session->path, draft->path, err));
    TRY(cli_check_fit(draft, needs, err));
    return cli_load_model(draft, needs.weights, err);
}

nib_status cli_open_draft(cli_session *session, cli_weights weights, nib_error *err) {
    session->draft = cli_draft_of(weights);
    if (!cli_names_draft_model(weights))
        return NIB_OK;
    cli_session draft = {.gpu = session->gpu};
    nib_status status = open_model(session, &draft, weights, err);
    session->draft_model = draft.model;
    free(draft.path);
    return status ? cli_fail(err, status, "--draft %s: %s", weights.draft, err->message) : NIB_OK;
}
