// nibble chat: a conversation, a message to a line.
#include <stdlib.h>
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
    nib_message *messages; // their contents are owned
    size_t message_count;
    nib_token *tokens;
    size_t token_count;
} chat;

static volatile sig_atomic_t interrupted;

static void on_interrupt(int number) {
    interrupted = number;
}

static nib_status add_message(chat *c, const char *role, const char *content, nib_error *err) {
    char *copy = content ? strdup(content) : NULL;
    nib_message *grown = copy ? realloc(c->messages, (c->message_count + 1) * sizeof *grown) : NULL;
    if (!grown) {
        free(copy);
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    }
    c->messages = grown;
    grown[c->message_count++] = (nib_message){sizeof *grown, role, copy};
    return NIB_OK;
}

static void keep_messages(chat *c, size_t count) {
    while (c->message_count > count)
        free((char *)c->messages[--c->message_count].content);
}

static nib_status encode_with(chat *c, const char *message, nib_error *err) {
    nib_token *tokens;
    size_t count;
    TRY(add_message(c, "user", message, err));
    TRY(nib_encode_chat(c->replier.tokenizer, c->messages, c->message_count, 0, &tokens, &count, err));
    nib_free(c->tokens);
    c->tokens = tokens;
    c->token_count = count;
    return NIB_OK;
}

// Templates may rewrite earlier turns, and a reply's text may encode to other tokens than were drawn. So the whole
// conversation is encoded anew, and the cache is kept as far as it agrees.
static nib_status update_sequence(chat *c, size_t *kept, nib_error *err) {
    if (c->token_count >= c->context_tokens)
        return cli_fail(err, NIB_CONTEXT_FULL,
                        "the context is full: this message takes the conversation to %zu tokens, which leaves no room "
                        "for a reply in %u (see --ctx, or start over with /clear)",
                        c->token_count, c->context_tokens);
    nib_sequence *sequence = c->replier.session.sequence;
    size_t count;
    const nib_token *cached = nib_sequence_tokens(sequence, &count);
    *kept = cli_common_prefix(cached, count, c->tokens, c->token_count);
    nib_sequence_truncate(sequence, *kept);
    return nib_sequence_append(sequence, c->tokens + *kept, c->token_count - *kept, err);
}

static nib_status add_reply(chat *c, reply *result, nib_error *err) {
    char *text = NULL;
    size_t length;
    result->copy = open_memstream(&text, &length);
    if (!result->copy)
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    nib_status status = reply_stream(&c->replier, result, err);
    fclose(result->copy);
    if (!status)
        status = add_message(c, "assistant", text, err);
    free(text);
    return status;
}

static nib_status take_turn(chat *c, const char *message, nib_error *err) {
    size_t kept = 0, before = c->message_count;
    reply result = {.interrupted = &interrupted};
    interrupted = 0;
    nib_status status = encode_with(c, message, err);
    if (!status)
        status = update_sequence(c, &kept, err);
    if (status) {
        // A person can try another message. A script's later lines would count on this one.
        if (!c->lines.editor)
            return status;
        cli_report(err);
        keep_messages(c, before);
        return NIB_OK;
    }
    TRY(add_reply(c, &result, err));
    putchar('\n');
    TRY(cli_flush_stdout(err));
    if (result.tokens == 0)
        keep_messages(c, before);
    size_t used;
    nib_sequence_tokens(c->replier.session.sequence, &used);
    if (result.ending == NIB_OUTCOME_IDLE)
        fputs("The reply was stopped.\n", stderr);
    if (result.ending == NIB_OUTCOME_FULL)
        fprintf(stderr,
                "The reply was cut short: the context of %zu tokens is full (see --ctx, or start over with /clear).\n",
                used);
    reply_print_speed(&result, c->token_count - kept);
    fprintf(stderr, "; %zu kept; %zu of %u used\n", kept, used, c->context_tokens);
    return NIB_OK;
}

static nib_status start(chat *c, nib_error *err) {
    TRY(reply_open(&c->replier, &c->gpu, c->model_name, c->weights, err));
    TRY(reply_add_stops(&c->replier, err));
    if (c->system)
        TRY(add_message(c, "system", c->system, err));
    // A template that is missing, or that takes no system message, shows before anything is typed.
    TRY(encode_with(c, "Hello", err));
    keep_messages(c, c->system != NULL);
    const nib_model_info *info = nib_model_get_info(c->replier.session.model);
    c->context_tokens = cli_context_tokens(info, c->context_tokens, CLI_USUAL_CONTEXT);
    TRY(cli_start_sequence(&c->replier.session, c->context_tokens, 0, err));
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
            keep_messages(c, c->system != NULL);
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
    keep_messages(&c, 0);
    free(c.messages);
    nib_free(c.tokens);
    reply_close(&c.replier);
    return status;
}
