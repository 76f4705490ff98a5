// nibble run: one prompt, and the reply as it comes.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/reply.h"

enum { REPLY_ROOM = 4096 };

typedef struct run {
    const char *model_name, *prompt, *system;
    cli_texts files;
    bool raw;
    cli_weights weights;
    uint32_t context_tokens;
    cli_gpu gpu;

    replier replier;
    char *whole_prompt; // the files, and then `prompt`
    nib_message messages[2];
    size_t message_count;
    nib_token *tokens; // of raw text
    size_t token_count;
} run;

// A message has a blank line between its parts. Raw text is joined as it stands.
static void add_part(const run *r, FILE *whole, const char *text, size_t length) {
    if (!r->raw && length > 0 && ftell(whole) > 0)
        fputs("\n\n", whole);
    fwrite(text, 1, length, whole);
}

static nib_status add_file(const run *r, FILE *whole, const char *path, nib_error *err) {
    char *text;
    size_t length;
    nib_status status = cli_read(path, &text, &length, err);
    if (!status)
        status = cli_clean_text(text, &length, path, err);
    // What editors and `echo` put after a message is no part of it.
    while (!status && !r->raw && length > 0 && strchr("\r\n", text[length - 1]))
        length--;
    if (!status)
        add_part(r, whole, text, length);
    free(text);
    return status;
}

static nib_status gather_prompt(run *r, nib_error *err) {
    size_t length;
    FILE *whole = open_memstream(&r->whole_prompt, &length);
    if (!whole)
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    nib_status status = NIB_OK;
    for (size_t i = 0; i < r->files.count && !status; i++)
        status = add_file(r, whole, r->files.items[i], err);
    if (r->prompt)
        add_part(r, whole, r->prompt, strlen(r->prompt));
    bool is_cut = ferror(whole);
    if (fclose(whole) != 0 || is_cut)
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    return status;
}

static nib_status encode_raw(run *r, nib_error *err) {
    TRY(nib_encode(r->replier.tokenizer, r->whole_prompt, strlen(r->whole_prompt), NIB_ENCODE_ADD_SPECIAL, &r->tokens,
                   &r->token_count, err));
    if (r->token_count == 0)
        return cli_fail(err, NIB_BAD_ARGUMENT, "the prompt is empty, and this model has no token to begin with");
    return reply_follow_raw(&r->replier, r->tokens, r->token_count, err);
}

// The context is made to fit, so the tokens are counted before there is a conversation.
static nib_status count_chat(run *r, nib_error *err) {
    if (r->system)
        r->messages[r->message_count++] = (nib_message){sizeof(nib_message), "system", r->system};
    r->messages[r->message_count++] = (nib_message){sizeof(nib_message), "user", r->whole_prompt};
    nib_prompt *prompt;
    TRY(nib_prompt_create(r->replier.tokenizer, r->messages, r->message_count, &r->replier.options, &prompt, err));
    nib_prompt_tokens(prompt, &r->token_count);
    nib_prompt_destroy(prompt);
    return NIB_OK;
}

static nib_status start_reply(run *r, nib_error *err) {
    replier *by = &r->replier;
    if (r->raw) {
        TRY(nib_sequence_append(by->session.sequence, r->tokens, r->token_count, err));
        return nib_sequence_generate(by->session.sequence, &by->params, err);
    }
    TRY(nib_conversation_create(by->session.sequence, by->tokenizer, &by->conversation, err));
    for (size_t i = 0; i < r->message_count; i++)
        TRY(nib_conversation_add(by->conversation, &r->messages[i], err));
    return nib_conversation_reply(by->conversation, &by->options, &by->params, err);
}

static uint64_t room_for_prompt_and_reply(const run *r) {
    uint32_t most = r->replier.params.max_tokens;
    return (uint64_t)r->token_count + (most == UINT32_MAX ? REPLY_ROOM : most);
}

static uint32_t context_tokens(const run *r) {
    return cli_context_tokens(nib_model_get_info(r->replier.session.model), r->context_tokens,
                              room_for_prompt_and_reply(r));
}

static nib_status stream_reply(run *r, nib_error *err) {
    reply result = {0};
    TRY(start_reply(r, err));
    TRY(reply_stream(&r->replier, &result, err));
    if (result.ending == NIB_OUTCOME_FULL && result.tokens == 0)
        return cli_fail(err, NIB_CONTEXT_FULL, "the prompt's %zu tokens leave no room for a reply in a context of %u",
                        r->token_count, context_tokens(r));
    putchar('\n');
    TRY(cli_flush_stdout(err));
    if (result.ending == NIB_OUTCOME_FULL)
        fprintf(stderr, "The reply was cut short: the context of %u tokens is full (see --ctx).\n", context_tokens(r));
    if (r->replier.schema && result.ending == NIB_OUTCOME_LIMIT)
        fputs("The reply was cut short, and is not whole JSON (see -n).\n", stderr);
    reply_print_speed(&result, r->token_count);
    fprintf(stderr, "; %s\n", nib_gpu_get_info(r->replier.session.gpu)->name);
    return NIB_OK;
}

static nib_status answer(run *r, nib_error *err) {
    TRY(gather_prompt(r, err));
    cli_needs needs = {.weights = r->weights, .context_tokens = r->context_tokens};
    TRY(reply_open(&r->replier, &r->gpu, r->model_name, needs, err));
    TRY(r->raw ? encode_raw(r, err) : count_chat(r, err));
    needs.usual_context = room_for_prompt_and_reply(r);
    TRY(reply_load(&r->replier, needs, err));
    if (cli_has_unread_input())
        fputs("Standard input was not read. To put it before the prompt, add -f - (or -f FILE for a file).\n", stderr);
    TRY(cli_start_sequence(&r->replier.session, context_tokens(r), 0, err));
    return r->replier.params.max_tokens ? stream_reply(r, err) : NIB_OK;
}

int run_command(int count, char **args) {
    run r = {0};
    const cli_option options[] = {
        CLI_EXAMPLE("model.gguf \"Name three rivers.\""),
        CLI_EXAMPLE("owner/name-GGUF:Q4_K_M -f notes.txt \"Sum this up.\" --ctx 8k"),
        CLI_MODEL_OPTION(&r.model_name),
        {"[PROMPT]", NULL, CLI_TEXT, &r.prompt, "read from standard input if both it and -f are left out"},
        {"-f", "FILE", CLI_TEXTS, &r.files, "text to put before the prompt; - is standard input; may be repeated"},
        {"--raw", NULL, CLI_FLAG, &r.raw, "continue the prompt as plain text, with no chat template"},
        {"--system", "TEXT", CLI_TEXT, &r.system, "a system message"},
        {"-n", "N", CLI_U32, &r.replier.params.max_tokens, "the most tokens to generate"},
        {"--ctx", "N", CLI_U32, &r.context_tokens, "room for the prompt and the reply (the prompt plus -n, or 4096)"},
        REPLY_OPTIONS(&r.replier),
        CLI_DRAFT_OPTION(&r.weights, "auto"),
        CLI_DETERMINISTIC_OPTION(&r.weights),
        CLI_INT8_OPTION(&r.weights),
        CLI_ADAPTER_OPTIONS(&r.weights),
        CLI_KV_OPTION(&r.weights),
        CLI_WEIGHT_OPTIONS(&r.weights),
        CLI_GPU_OPTIONS(&r.gpu),
        {0},
    };
    int status;
    if (!cli_parse(count, args, options, &status))
        return status;
    if (r.raw && (r.system || r.replier.given.thinking))
        return cli_wrong_call("%s needs the chat template, which --raw leaves out", r.system ? "--system" : "--think");
    if (!r.prompt && r.files.count == 0) {
        if (isatty(STDIN_FILENO))
            return cli_wrong_call("give a prompt after the model, name a file with -f, or pipe one in");
        r.files = (cli_texts){.items = {CLI_STDIN}, .count = 1};
    }

    nib_error err;
    status = answer(&r, &err) ? cli_report(&err) : 0;
    nib_free(r.tokens);
    reply_close(&r.replier);
    free(r.whole_prompt);
    return status;
}
