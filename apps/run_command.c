// nibble run: one prompt, and the reply as it comes.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cli.h"

enum { REPLY_ROOM = 4096 };

typedef struct run {
    const char *model_name, *prompt, *system;
    bool raw;
    uint32_t quant, context_tokens, max_tokens;
    cli_gpu gpu;
    nib_generate_params params;

    cli_session session;
    char *piped_prompt;
    nib_tokenizer *tokenizer;
    nib_decoder *decoder;
    nib_token *tokens;
    size_t token_count;
} run;

static nib_status read_prompt(run *r, nib_error *err) {
    size_t length;
    TRY(cli_read_stdin(&r->piped_prompt, &length, err));
    if (strlen(r->piped_prompt) != length)
        return cli_fail(err, NIB_BAD_ARGUMENT, "the prompt holds a NUL byte: it needs to be UTF-8 text");
    // What editors and `echo` put around a message is no part of it.
    while (!r->raw && length > 0 && strchr("\r\n", r->piped_prompt[length - 1]))
        r->piped_prompt[--length] = '\0';
    r->prompt = r->piped_prompt + (strncmp(r->piped_prompt, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0);
    return NIB_OK;
}

static nib_status encode_prompt(run *r, nib_error *err) {
    TRY(nib_tokenizer_open(r->session.path, &r->tokenizer, err));
    TRY(nib_decoder_create(r->tokenizer, &r->decoder, err));
    if (!r->raw) {
        nib_message messages[] = {{sizeof *messages, "system", r->system}, {sizeof *messages, "user", r->prompt}};
        size_t skipped = !r->system;
        return nib_encode_chat(r->tokenizer, messages + skipped, 2 - skipped, 0, &r->tokens, &r->token_count, err);
    }
    TRY(nib_encode(r->tokenizer, r->prompt, strlen(r->prompt), NIB_ENCODE_ADD_SPECIAL, &r->tokens, &r->token_count,
                   err));
    if (r->token_count == 0)
        return cli_fail(err, NIB_BAD_ARGUMENT, "the prompt is empty, and this model has no token to begin with");
    for (size_t i = 0; i < r->token_count; i++)
        nib_decoder_push(r->decoder, r->tokens[i], NULL);
    return NIB_OK;
}

// Room for the prompt and the reply, within what the model was trained on.
static uint32_t context_tokens(const run *r) {
    uint64_t wanted = (uint64_t)r->token_count + (r->max_tokens == UINT32_MAX ? REPLY_ROOM : r->max_tokens);
    uint32_t trained = nib_model_get_info(r->session.model)->trained_context;
    return r->context_tokens ? r->context_tokens : wanted < trained ? (uint32_t)wanted : trained;
}

// A model's text is not trusted with a terminal's control codes.
static nib_status print_text(const char *text, size_t length, nib_error *err) {
    bool terminal = isatty(STDOUT_FILENO);
    for (const unsigned char *c = (const unsigned char *)text; c < (const unsigned char *)text + length; c++) {
        bool two_bytes = c[0] == 0xC2 && c[1] < 0xA0;
        if (terminal && (two_bytes || *c == 0x7F || (*c < 0x20 && *c != '\n' && *c != '\t'))) {
            fputs(*c == '\r' ? "" : "\xEF\xBF\xBD", stdout);
            c += two_bytes;
        } else {
            putchar(*c);
        }
    }
    return cli_flush_stdout(err);
}

static nib_status stream_reply(run *r, nib_error *err) {
    size_t stop_count, length;
    r->params.stop_tokens = nib_tokenizer_end_tokens(r->tokenizer, &stop_count);
    r->params.stop_count = (uint32_t)stop_count;
    r->params.max_tokens = r->max_tokens;
    double start = cli_seconds(), first = start;
    TRY(nib_sequence_generate(r->session.sequence, &r->params, err));

    uint32_t count = 0;
    nib_outcome outcome;
    for (nib_token token;; count++) {
        TRY(nib_sequence_next(r->session.sequence, &outcome, &token, err));
        first = count ? first : cli_seconds();
        if (outcome != NIB_OUTCOME_TOKEN)
            break;
        const char *text = nib_decoder_push(r->decoder, token, &length);
        TRY(print_text(text, length, err));
    }
    if (outcome == NIB_OUTCOME_FULL && count == 0)
        return cli_fail(err, NIB_CONTEXT_FULL, "the prompt's %zu tokens leave no room for a reply in a context of %u",
                        r->token_count, context_tokens(r));
    const char *rest = nib_decoder_flush(r->decoder, &length);
    TRY(print_text(rest, length, err));
    TRY(print_text("\n", 1, err));

    if (outcome == NIB_OUTCOME_FULL)
        fprintf(stderr, "The reply was cut short: the context of %u tokens is full (see --ctx).\n", context_tokens(r));
    count += outcome == NIB_OUTCOME_STOP;
    fprintf(stderr, "%zu prompt tokens in %.2f s; %u new tokens", r->token_count, first - start, count);
    if (count > 1)
        fprintf(stderr, " at %.1f a second", (count - 1) / (cli_seconds() - first));
    fprintf(stderr, "; %s\n", nib_gpu_get_info(r->session.gpu)->name);
    return NIB_OK;
}

static nib_status answer(run *r, nib_error *err) {
    if (!r->prompt)
        TRY(read_prompt(r, err));
    TRY(cli_find_model(&r->session, &r->gpu, r->model_name, err));
    // The model comes first: its complaints say more about a wrong file than the tokenizer's.
    TRY(cli_load_model(&r->session, r->quant, err));
    TRY(encode_prompt(r, err));
    TRY(cli_start_sequence(&r->session, context_tokens(r), 0, err));
    TRY(nib_sequence_append(r->session.sequence, r->tokens, r->token_count, err));
    return r->max_tokens ? stream_reply(r, err) : NIB_OK;
}

int run_command(int count, char **args) {
    run r = {.max_tokens = UINT32_MAX,
             .params = {sizeof r.params, .repeat_penalty = 1, .temperature = 0.7F, .top_k = 40, .top_p = 0.95F,
                        .seed = (uint64_t)time(NULL) << 32 ^ (uint64_t)(cli_seconds() * 1e9)}};
    const cli_option options[] = {
        CLI_MODEL_OPTION(&r.model_name),
        {"[PROMPT]", NULL, CLI_TEXT, &r.prompt, "read from standard input if it is left out"},
        {"--raw", NULL, CLI_FLAG, &r.raw, "continue the prompt as plain text, with no chat template"},
        {"--system", "TEXT", CLI_TEXT, &r.system, "a system message"},
        {"-n", "N", CLI_U32, &r.max_tokens, "the most tokens to generate"},
        {"--ctx", "N", CLI_U32, &r.context_tokens, "room for the prompt and the reply (the prompt plus -n, or 4096)"},
        {"--temp", "T", CLI_FLOAT, &r.params.temperature, "0 always takes the best token (0.7)"},
        {"--top-k", "K", CLI_U32, &r.params.top_k, "0 keeps all (40)"},
        {"--top-p", "P", CLI_SHARE, &r.params.top_p, "1 keeps all (0.95)"},
        {"--min-p", "P", CLI_SHARE, &r.params.min_p, "as a share of the best token's probability (0)"},
        {"--repeat-penalty", "R", CLI_FLOAT, &r.params.repeat_penalty, "on the last 64 tokens (1)"},
        {"--seed", "N", CLI_U64, &r.params.seed, "the same seed gives the same text (random)"},
        CLI_QUANT_OPTION(&r.quant),
        CLI_GPU_OPTIONS(&r.gpu),
        {0},
    };
    int status;
    if (!cli_parse(count, args, options, &status))
        return status;
    if (r.raw && r.system)
        return cli_wrong_call("--system needs the chat template, which --raw leaves out");
    if (!r.prompt && isatty(STDIN_FILENO))
        return cli_wrong_call("give a prompt after the model, or pipe one in");
    if (r.params.top_p == 0) // keeps only the best token, where the library's 0 would keep all
        r.params.temperature = 0;

    nib_error err;
    status = answer(&r, &err) ? cli_report(&err) : 0;
    nib_free(r.tokens);
    nib_decoder_destroy(r.decoder);
    nib_tokenizer_close(r.tokenizer);
    cli_close(&r.session);
    free(r.piped_prompt);
    return status;
}
