// nibble chat: a conversation, and the commands that may be typed between its messages.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/lines.h"
#include "common/reply.h"
#include "nibble/state.h"

typedef struct chat {
    const char *model_name, *system;
    cli_weights weights;
    uint32_t context_tokens;
    cli_gpu gpu;

    replier replier;
    line_reader lines;
    bool is_over;
} chat;

static volatile sig_atomic_t interrupted;

static void on_interrupt(int number) {
    interrupted = number;
}

// A person can try something else. A script's later lines would count on this one.
static nib_status refuse(const chat *c, const nib_error *err) {
    if (!c->lines.editor)
        return err->status;
    cli_report(err);
    return NIB_OK;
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
    if (start_reply(c, text, err)) {
        nib_conversation_truncate(conversation, before);
        return refuse(c, err);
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
static nib_status try_prompt(const chat *c, const char *system, nib_error *err) {
    nib_message messages[] = {{sizeof *messages, "system", system}, {sizeof *messages, "user", "Hello"}};
    size_t skipped = !system;
    nib_prompt *prompt;
    TRY(nib_prompt_create(c->replier.tokenizer, messages + skipped, 2 - skipped, &c->replier.options, &prompt, err));
    nib_prompt_destroy(prompt);
    return NIB_OK;
}

// NULL if the conversation has none.
static const char *system_message(const chat *c) {
    const nib_message *first = nib_conversation_message(c->replier.conversation, 0);
    return first && strcmp(first->role, "system") == 0 ? first->content : NULL;
}

static nib_status copy_with_system(const chat *c, const char *system, nib_conversation *copy, nib_error *err) {
    if (system)
        TRY(nib_conversation_add(copy, &(nib_message){sizeof(nib_message), "system", system}, err));
    for (size_t i = system_message(c) != NULL; i < nib_conversation_length(c->replier.conversation); i++)
        TRY(nib_conversation_add(copy, nib_conversation_message(c->replier.conversation, i), err));
    return NIB_OK;
}

static nib_status set_system(chat *c, const char *text, nib_error *err) {
    if (!*text) {
        const char *system = system_message(c);
        fputs(system ? "The system message is: " : "There is no system message.", stderr);
        cli_print_escaped(stderr, system, system ? strlen(system) : 0);
        fputc('\n', stderr);
        return NIB_OK;
    }
    const char *system = strcmp(text, "off") == 0 ? NULL : text;
    nib_conversation *copy;
    TRY(try_prompt(c, system, err));
    TRY(nib_conversation_create(c->replier.session.sequence, c->replier.tokenizer, &copy, err));
    nib_status status = copy_with_system(c, system, copy, err);
    nib_conversation_destroy(status ? copy : c->replier.conversation);
    TRY(status);
    c->replier.conversation = copy;
    fputs(system ? "The system message is set.\n" : "There is now no system message.\n", stderr);
    return NIB_OK;
}

static nib_status set_thinking(chat *c, const char *choice, nib_error *err) {
    static const char *const states[] = {
        [NIB_THINKING_USUAL] = "left to the model", [NIB_THINKING_ON] = "on", [NIB_THINKING_OFF] = "off"};
    nib_thinking *thinking = &c->replier.options.thinking;
    if (strcasecmp(choice, "on") == 0)
        *thinking = NIB_THINKING_ON;
    else if (strcasecmp(choice, "off") == 0)
        *thinking = NIB_THINKING_OFF;
    else if (*choice)
        return cli_fail(err, NIB_BAD_ARGUMENT, "/think needs on or off, not '%s'", choice);
    fprintf(stderr, "Reasoning is %s.\n", states[*thinking]);
    return NIB_OK;
}

static nib_status clear(chat *c, const char *unused, nib_error *err) {
    (void)unused, (void)err;
    nib_conversation_truncate(c->replier.conversation, system_message(c) != NULL);
    return NIB_OK;
}

static nib_status save(chat *c, const char *path, nib_error *err) {
    nib_sequence *sequence = c->replier.session.sequence;
    nib_new_file *file = NULL;
    void *bytes = NULL;
    size_t size = 0;
    if (!*path)
        return cli_fail(err, NIB_BAD_ARGUMENT, "/save needs a file's name");
    bool has_failed =
        cli_create_output(path, &file, err) || nib_model_check_output(c->replier.session.path, file, err) ||
        nib_conversation_save(c->replier.conversation, err) || nib_sequence_finish_transfer(sequence, err) ||
        nib_sequence_take_state(sequence, &bytes, &size, err) || nib_new_file_write(file, bytes, size, err) ||
        nib_new_file_commit(file, err);
    cli_close_output(file);
    nib_free(bytes);
    if (has_failed)
        return err->status;
    cli_print_line(stderr, "Saved %zu messages in %s (%.1f MB).", nib_conversation_length(c->replier.conversation),
                   path, (double)size / 1e6);
    return NIB_OK;
}

static nib_status load(chat *c, const char *path, nib_error *err) {
    char *bytes = NULL;
    size_t size = 0;
    if (!*path || strcmp(path, CLI_STDIN) == 0)
        return cli_fail(err, NIB_BAD_ARGUMENT, "/load needs a file's name");
    nib_status status = cli_read(path, &bytes, &size, err);
    if (!status && (nib_conversation_restore(c->replier.conversation, bytes, size, NULL, err) ||
                    nib_sequence_finish_transfer(c->replier.session.sequence, err)))
        status = cli_fail(err, err->status, "%s: %s%s", path, err->message,
                          err->status == NIB_CONTEXT_FULL ? " (see --ctx)" : "");
    free(bytes);
    if (!status)
        cli_print_line(stderr, "Loaded %zu messages.", nib_conversation_length(c->replier.conversation));
    return status;
}

static nib_status leave(chat *c, const char *unused, nib_error *err) {
    (void)unused, (void)err;
    c->is_over = true;
    return NIB_OK;
}

static nib_status show_help(chat *c, const char *unused, nib_error *err);

static const struct {
    const char *name, *argument; // the second is NULL if it takes none
    nib_status (*run)(chat *c, const char *argument, nib_error *err);
    const char *help; // NULL for another spelling of the one before
} commands[] = {
    {"/system", "[TEXT|off]", set_system, "show, set or remove the system message; the conversation is kept"},
    {"/think", "[on|off]", set_thinking, "show or set whether the model reasons first"},
    {"/clear", NULL, clear, "start over, with the same system message"},
    {"/save", "FILE", save, "save the conversation, with all that the model has worked out of it"},
    {"/load", "FILE", load, "go on from a saved conversation, in place of this one"},
    {"/help", NULL, show_help, "show this list"},
    {"/?", NULL, show_help},
    {"/exit", NULL, leave, "leave, as Ctrl-D does"},
    {"/quit", NULL, leave},
    {"/bye", NULL, leave},
};

static nib_status show_help(chat *c, const char *unused, nib_error *err) {
    (void)c, (void)unused, (void)err;
    enum { HELP_COLUMN = 23 };
    for (size_t i = 0; i < COUNT(commands); i++) {
        if (!commands[i].help)
            continue;
        int width = fprintf(stderr, "  %s %s", commands[i].name, commands[i].argument ? commands[i].argument : "");
        fprintf(stderr, "%*s%s\n", HELP_COLUMN - width, "", commands[i].help);
    }
    fputs("Paste a message of several lines, or put \"\"\" before and after it. Ctrl-C stops a reply.\n", stderr);
    return NIB_OK;
}

static const char BLANKS[] = " \t\n";

// A path such as /usr/bin, or a comment such as /* or //, is the start of a message.
static bool is_command(const char *word) {
    size_t length = strcspn(word, BLANKS);
    return word[0] == '/' && !memchr(word + 1, '/', length - 1) && (word[1] == '?' || !ispunct((unsigned char)word[1]));
}

static nib_status obey(chat *c, char *line, nib_error *err) {
    for (size_t end = strlen(line); strchr(BLANKS, line[end - 1]); end--)
        line[end - 1] = '\0';
    size_t length = strcspn(line, BLANKS);
    const char *argument = line + length + strspn(line + length, BLANKS);
    line[length] = '\0';
    size_t i = 0;
    while (i < COUNT(commands) && strcasecmp(line, commands[i].name) != 0)
        i++;
    if (i == COUNT(commands))
        cli_print_line(stderr, "There is no command %.80s: see /help. To send it to the model, put \"\"\" around it.",
                       line);
    // The lines of a block belong to the command, even to one that is mistyped.
    TRY(lines_read_block(&c->lines, &argument, err));
    if (i == COUNT(commands) || !argument)
        return NIB_OK;
    nib_status status = *argument && !commands[i].argument
                            ? cli_fail(err, NIB_BAD_ARGUMENT, "%s takes nothing after it", commands[i].name)
                            : commands[i].run(c, argument, err);
    return status ? refuse(c, err) : NIB_OK;
}

static nib_status take_line(chat *c, const char *line, nib_error *err) {
    const char *word = line + strspn(line, BLANKS);
    if (is_command(word)) {
        char *copy = strdup(word);
        nib_status status = copy ? obey(c, copy, err) : cli_fail(err, NIB_NO_MEMORY, "out of host memory");
        free(copy);
        return status;
    }
    TRY(lines_read_block(&c->lines, &line, err));
    return line && line[strspn(line, BLANKS)] ? take_turn(c, line, err) : NIB_OK;
}

static nib_status start(chat *c, nib_error *err) {
    cli_needs needs = {.weights = c->weights, .context_tokens = c->context_tokens, .usual_context = CLI_USUAL_CONTEXT};
    TRY(reply_open(&c->replier, &c->gpu, c->model_name, needs, err));
    c->replier.options.inline_reasoning = false;
    TRY(try_prompt(c, c->system, err));
    TRY(reply_load(&c->replier, needs, err));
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
        fputs("/help lists the commands. Ctrl-C stops a reply, and Ctrl-D or /exit leaves.\n", stderr);
    }
    return NIB_OK;
}

static nib_status converse(chat *c, nib_error *err) {
    TRY(start(c, err));
    while (!c->is_over) {
        const char *line;
        interrupted = 0; // not after the line, or a Ctrl-C just behind it would be lost
        TRY(lines_read(&c->lines, &line, err));
        if (!line)
            break;
        TRY(take_line(c, line, err));
    }
    return NIB_OK;
}

int chat_command(int count, char **args) {
    chat c = {0};
    const cli_option options[] = {
        CLI_EXAMPLE("owner/name-GGUF:Q4_K_M --system \"Be brief.\""),
        CLI_MODEL_OPTION(&c.model_name),
        {"--system", "TEXT", CLI_TEXT, &c.system, "a system message"},
        {"-n", "N", CLI_U32, &c.replier.params.max_tokens, "the most tokens in a reply"},
        {"--ctx", "N", CLI_U32, &c.context_tokens, "room for the whole conversation (4096)"},
        REPLY_OPTIONS(&c.replier),
        CLI_DRAFT_OPTION(&c.weights, "auto"),
        CLI_DETERMINISTIC_OPTION(&c.weights),
        CLI_INT8_OPTION(&c.weights),
        CLI_ADAPTER_OPTIONS(&c.weights),
        CLI_KV_OPTION(&c.weights),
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
