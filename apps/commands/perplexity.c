// nibble perplexity: how well a model predicts a text.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/cli.h"

enum { PIECE_TOKENS = 256 };

typedef struct scoring {
    const char *model_name, *text_path;
    bool step;
    cli_weights weights;
    uint32_t context_tokens;
    cli_gpu gpu;

    cli_session session;
    nib_tokenizer *tokenizer;
    char *text;
    size_t length;
    nib_token *tokens, *around; // the first has `lead` beginning tokens, and then `count` of the text
    size_t lead, count;
    float *logits;
    double loss;
    size_t scored;
} scoring;

static nib_status encode(scoring *s, nib_error *err) {
    size_t total, added;
    TRY(cli_open_tokenizer(s->session.path, &s->tokenizer, err));
    TRY(nib_encode(s->tokenizer, s->text, s->length, NIB_ENCODE_ADD_SPECIAL, &s->tokens, &total, err));
    TRY(nib_encode(s->tokenizer, "", 0, NIB_ENCODE_ADD_SPECIAL, &s->around, &added, err));
    s->lead = cli_common_prefix(s->tokens, total, s->around, added);
    s->count = total - added;
    if (s->count < 2)
        return cli_fail(err, NIB_BAD_ARGUMENT, "the text is too short: it needs 2 tokens or more, and has %zu",
                        s->count);
    return NIB_OK;
}

static nib_status score_token(scoring *s, const float *logits, size_t vocabulary, nib_token token, nib_error *err) {
    if (token >= vocabulary)
        return cli_fail(err, NIB_BAD_FILE, "token %u is outside the model's vocabulary of %zu", token, vocabulary);
    float best = logits[0];
    for (size_t i = 1; i < vocabulary; i++)
        best = logits[i] > best ? logits[i] : best;
    double sum = 0;
    for (size_t i = 0; i < vocabulary; i++)
        sum += expf(logits[i] - best);
    s->loss += log(sum) + best - logits[token];
    s->scored++;
    return isfinite(s->loss) ? NIB_OK
                             : cli_fail(err, NIB_BAD_FILE, "the logits are not finite: the weights may be damaged");
}

// Feeds `count` of the text's tokens from `start` on, after the beginning tokens, and scores the token after each.
static nib_status score_window(scoring *s, size_t start, size_t count, nib_error *err) {
    nib_sequence *sequence = s->session.sequence;
    size_t vocabulary = nib_model_get_info(s->session.model)->vocabulary, end = s->lead + count;
    nib_sequence_truncate(sequence, s->lead);
    TRY(nib_sequence_append(sequence, s->tokens + s->lead + start, count, err));
    // Only the text's first token really follows the beginning tokens.
    for (size_t row = s->lead - (s->lead > 0 && start == 0), rows; row < end; row += rows) {
        rows = end - row < PIECE_TOKENS ? end - row : PIECE_TOKENS;
        TRY(nib_sequence_logits(sequence, row, rows, s->logits, err));
        for (size_t i = 0; i < rows; i++)
            TRY(score_token(s, s->logits + i * vocabulary, vocabulary, s->tokens[start + row + i + 1], err));
    }
    return NIB_OK;
}

static nib_status score(scoring *s, nib_error *err) {
    TRY(cli_read(s->text_path, &s->text, &s->length, err));
    TRY(cli_clean_text(s->text, &s->length, s->text_path, err));
    TRY(cli_find_model(&s->session, &s->gpu, s->model_name,
                       (cli_needs){.weights = s->weights, .tokenizer = true, .generates = true}, err));
    TRY(cli_load_model(&s->session, s->weights, err));
    TRY(encode(s, err));
    if (cli_has_unread_input())
        fputs("Standard input was not read, since a FILE was named.\n", stderr);
    const nib_model_info *info = nib_model_get_info(s->session.model);
    size_t fed = s->count - 1, context = cli_context_tokens(info, s->context_tokens, CLI_USUAL_CONTEXT);
    if (context <= s->lead)
        return cli_fail(err, NIB_CONTEXT_FULL, "a context of %zu has no room after the model's beginning token",
                        context);
    size_t window = context - s->lead < fed ? context - s->lead : fed;
    TRY(cli_start_sequence(&s->session, (uint32_t)(s->lead + window), s->step ? 1 : PIECE_TOKENS, err));
    TRY(nib_sequence_append(s->session.sequence, s->tokens, s->lead, err));
    s->logits = calloc(PIECE_TOKENS, info->vocabulary * sizeof(float));
    if (!s->logits)
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    for (size_t start = 0; start < fed; start += window) {
        if (start && isatty(STDERR_FILENO))
            fprintf(stderr, "%.4f after %zu of %zu tokens\n", exp(s->loss / (double)s->scored), start, s->count);
        TRY(score_window(s, start, fed - start < window ? fed - start : window, err));
    }
    printf("perplexity %.4f over %zu tokens, in a context of %zu\n", exp(s->loss / (double)s->scored), s->scored,
           s->lead + window);
    return NIB_OK;
}

int perplexity_command(int count, char **args) {
    scoring s = {0};
    const cli_option options[] = {
        CLI_EXAMPLE("model.gguf book.txt"),
        CLI_MODEL_OPTION(&s.model_name),
        {"[FILE]", NULL, CLI_TEXT, &s.text_path, "UTF-8 text, read from standard input if it is - or left out"},
        {"--ctx", "N", CLI_U32, &s.context_tokens, "a longer text is scored in windows of this many tokens (4096)"},
        {"--step", NULL, CLI_FLAG, &s.step, "feed one token at a time, as decoding does"},
        CLI_ADAPTER_OPTIONS(&s.weights),
        CLI_INT8_OPTION(&s.weights),
        CLI_KV_OPTION(&s.weights),
        CLI_WEIGHT_OPTIONS(&s.weights),
        CLI_GPU_OPTIONS(&s.gpu),
        {0},
    };
    int status;
    if (!cli_parse(count, args, options, &status))
        return status;
    if (!s.text_path && isatty(STDIN_FILENO))
        return cli_wrong_call("name a text file after the model, or pipe a text in");
    s.text_path = s.text_path ? s.text_path : CLI_STDIN;

    nib_error err;
    status = score(&s, &err) ? cli_report(&err) : 0;
    free(s.logits);
    nib_free(s.around);
    nib_free(s.tokens);
    nib_tokenizer_close(s.tokenizer);
    cli_close(&s.session);
    free(s.text);
    return status;
}
