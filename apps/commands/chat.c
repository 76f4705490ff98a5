// nibble chat: a conversation, a message to a line.
#include <string.h>

#include "common/lines.h"
#include "common/reply.h"

typedef struct chat {
    const char *model_name, *system;
    cli_weights weights;
    uint32_t context_tokens;
    cli_gpu gpu;

    replier replier;
    line_reader lines;
} chat;

static volatile sig_atomic_t interrupted;

static void on_interrupt(int number) {
    interrupted = number;
}

static nib_status start_reply(chat *c, const char *text, nib_error *err) {
    replier *r = &c->replier;
    TRY(nib_conversation_add(r->conversation, &(nib_message){sizeof(nib_message), "user", text}, err));
    nib_status status = nib_conversation_reply(r->conversation, &r->options, &r->params, err);
    if (status == NIB_CONTEXT_FULL)
        return cli_fail(err, status, "the context is full: %s (see --ctx, or start over with /clear)", err->message);
    return status;
}

static nib_status take_turn(chat *c, const char *text, nib_error *err) {
    nib_conversation *conversation = c->replier.conversation;
    size_t before = nib_conversation_length(conversation);
    reply result = {.interrupted = &interrupted};
    interrupted = 0;
    nib_status status = start_reply(c, text, err);
    if (status) {
        // A person can try another message. A script's later lines would count on this one.
        if (!c->lines.editor)
            return status;
        cli_report(err);
        nib_conversation_truncate(conversation, before);
        return NIB_OK;
    }
    TRY(reply_stream(&c->replier, &result, err));
    putchar('\n');
    TRY(cli_flush_stdout(err));
    if (result.tokens == 0)
        nib_conversation_truncate(conversation, before);
    size_t used;
    nib_sequence_tokens(c->replier.session.sequence, &used);
    if (result.ending == NIB_OUTCOME_IDLE)
        fputs("The reply was stopped.\n", stderr);
    if (result.ending == NIB_OUTCOME_FULL)
        fprintf(stderr,
                "The reply was cut short: the context of %zu tokens is full (see --ctx, or start over with /clear).\n",
                used);
    const nib_turn *turn = nib_conversation_turn(conversation);
    reply_print_speed(&result, turn->prompt_tokens - turn->kept_tokens);
    fprintf(stderr, "; %zu kept; %zu of %u used\n", turn->kept_tokens, used, c->context_tokens);
    return NIB_OK;
}

// A template that is missing or takes no system message, and a bad schema, show before anything is typed.
static nib_status try_prompt(const chat *c, nib_error *err) {
    nib_message messages[] = {{sizeof *messages, "system", c->system}, {sizeof *messages, "user", "Hello"}};
    size_t skipped = !c->system;
    nib_prompt *prompt;
    TRY(nib_prompt_create(c->replier.tokenizer, messages + skipped, 2 - skipped, &c->replier.options, &prompt, err));
    nib_prompt_destroy(prompt);
    return NIB_OK;
}

static nib_status start(chat *c, nib_error *err) {
    TRY(reply_open(&c->replier, &c->gpu, c->model_name, c->weights, err));
    TRY(try_prompt(c, err));
    const nib_model_info *info = nib_model_get_info(c->replier.session.model);
    c->context_tokens = cli_context_tokens(info, c->context_tokens, CLI_USUAL_CONTEXT);
    TRY(cli_start_sequence(&c->replier.session, c->context_tokens, 0, err));
    TRY(nib_conversation_create(c->replier.session.sequence, c->replier.tokenizer, &c->replier.conversation, err));
    if (c->system)
        TRY(nib_conversation_add(c->replier.conversation, &(nib_message){sizeof(nib_message), "system", c->system},
                                 err));
    TRY(lines_open(&c->lines, err));
    if (c->lines.editor) {
        sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART}, NULL);
        fputs("Ctrl-C stops a reply, /clear starts over, and Ctrl-D or /exit leaves.\n", stderr);
    }
    return NIB_OK;
}

static nib_status converse(chat *c, nib_error *err) {
    TRY(start(c, err));
    for (const char *line;;) {
        TRY(lines_read(&c->lines, &line, err));
        if (!line || strcmp(line, "/exit") == 0)
            return NIB_OK;
        if (strcmp(line, "/clear") == 0)
            nib_conversation_truncate(c->replier.conversation, c->system != NULL);
        else if (line[strspn(line, " \t")])
            TRY(take_turn(c, line, err));
    }
}

int chat_command(int count, char **args) {
    chat c = {0};
    const cli_option options[] = {
        CLI_MODEL_OPTION(&c.model_name),
        {"--system", "TEXT", CLI_TEXT, &c.system, "a system message"},
        {"-n", "N", CLI_U32, &c.replier.params.max_tokens, "the most tokens in a reply"},
        {"--ctx", "N", CLI_U32, &c.context_tokens, "room for the whole conversation (4096)"},
        REPLY_OPTIONS(&c.replier),
        CLI_WEIGHT_OPTIONS(&c.weights),
        CLI_GPU_OPTIONS(&c.gpu),
        {0},
    };
    int status;
    if (!cli_parse(count, args, options, &status))
        return status;
    if (c.replier.params.max_tokens == 0)
        return cli_wrong_call("-n is 0, which leaves no room for a reply");

    nib_error err;
    status = converse(&c, &err) ? cli_report(&err) : 0;
    lines_close(&c.lines);
    reply_close(&c.replier);
    return status;
}
