// nibble run: one prompt, and the reply as it comes.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/reply.h"

enum { REPLY_ROOM = 4096 };

typedef struct run {
    const char *model_name, *prompt, *system;
    bool raw;
    uint32_t quant, context_tokens;
    cli_gpu gpu;

    replier replier;
    char *piped_prompt;
    nib_token *tokens;
    size_t token_count;
} run;

static nib_status read_prompt(run *r, nib_error *err) {
    size_t length;
    TRY(cli_read(NULL, &r->piped_prompt, &length, err));
    TRY(cli_clean_text(r->piped_prompt, &length, "the prompt", err));
    // What editors and `echo` put after a message is no part of it.
    while (!r->raw && length > 0 && strchr("\r\n", r->piped_prompt[length - 1]))
        r->piped_prompt[--length] = '\0';
    r->prompt = r->piped_prompt;
    return NIB_OK;
}

static nib_status encode_prompt(run *r, nib_error *err) {
    const nib_tokenizer *tokenizer = r->replier.tokenizer;
    if (!r->raw) {
        nib_message messages[] = {{sizeof *messages, "system", r->system}, {sizeof *messages, "user", r->prompt}};
        size_t skipped = !r->system;
        return nib_encode_chat(tokenizer, messages + skipped, 2 - skipped, 0, &r->tokens, &r->token_count, err);
    }
    TRY(nib_encode(tokenizer, r->prompt, strlen(r->prompt), NIB_ENCODE_ADD_SPECIAL, &r->tokens, &r->token_count, err));
    if (r->token_count == 0)
        return cli_fail(err, NIB_BAD_ARGUMENT, "the prompt is empty, and this model has no token to begin with");
    for (size_t i = 0; i < r->token_count; i++)
        nib_decoder_push(r->replier.decoder, r->tokens[i], NULL);
    return NIB_OK;
}

// Room for the prompt and the reply, within what the model was trained on.
static uint32_t context_tokens(const run *r) {
    uint32_t most = r->replier.params.max_tokens;
    uint64_t wanted = (uint64_t)r->token_count + (most == UINT32_MAX ? REPLY_ROOM : most);
    return cli_context_tokens(nib_model_get_info(r->replier.session.model), r->context_tokens, wanted);
}

static nib_status stream_reply(run *r, nib_error *err) {
    reply result = {0};
    TRY(reply_stream(&r->replier, &result, err));
    if (result.ending == NIB_OUTCOME_FULL && result.tokens == 0)
        return cli_fail(err, NIB_CONTEXT_FULL, "the prompt's %zu tokens leave no room for a reply in a context of %u",
                        r->token_count, context_tokens(r));
    putchar('\n');
    TRY(cli_flush_stdout(err));
    if (result.ending == NIB_OUTCOME_FULL)
        fprintf(stderr, "The reply was cut short: the context of %u tokens is full (see --ctx).\n", context_tokens(r));
    reply_print_speed(&result, r->token_count);
    fprintf(stderr, "; %s\n", nib_gpu_get_info(r->replier.session.gpu)->name);
    return NIB_OK;
}

static nib_status answer(run *r, nib_error *err) {
    if (!r->prompt)
        TRY(read_prompt(r, err));
    TRY(reply_open(&r->replier, &r->gpu, r->model_name, r->quant, err));
    TRY(encode_prompt(r, err));
    TRY(cli_start_sequence(&r->replier.session, context_tokens(r), 0, err));
    TRY(nib_sequence_append(r->replier.session.sequence, r->tokens, r->token_count, err));
    return r->replier.params.max_tokens ? stream_reply(r, err) : NIB_OK;
}

int run_command(int count, char **args) {
    run r = {0};
    const cli_option options[] = {
        CLI_MODEL_OPTION(&r.model_name),
        {"[PROMPT]", NULL, CLI_TEXT, &r.prompt, "read from standard input if it is left out"},
        {"--raw", NULL, CLI_FLAG, &r.raw, "continue the prompt as plain text, with no chat template"},
        {"--system", "TEXT", CLI_TEXT, &r.system, "a system message"},
        {"-n", "N", CLI_U32, &r.replier.params.max_tokens, "the most tokens to generate"},
        {"--ctx", "N", CLI_U32, &r.context_tokens, "room for the prompt and the reply (the prompt plus -n, or 4096)"},
        REPLY_OPTIONS(&r.replier),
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

    nib_error err;
    status = answer(&r, &err) ? cli_report(&err) : 0;
    nib_free(r.tokens);
    reply_close(&r.replier);
    free(r.piped_prompt);
    return status;
}
