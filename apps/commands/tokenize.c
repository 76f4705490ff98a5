// nibble tokenize: text to ids, with nothing added and no control tokens; or a chat request to its prompt's ids.
#include <stdio.h>
#include <stdlib.h>

#include "common/cli.h"
#include "hub/hub.h"
#include "serve/body.h"
#include "serve/chat.h"

enum { MOST_JSON_VALUES = 1 << 20 };

static void print_ids(const nib_token *tokens, size_t count) {
    for (size_t i = 0; i < count; i++)
        printf("%s%u", i ? " " : "", tokens[i]);
    putchar('\n');
}

static nib_status print_text(const nib_tokenizer *tokenizer, const char *text, size_t length, nib_error *err) {
    nib_token *tokens;
    size_t count;
    TRY(nib_encode(tokenizer, text, length, 0, &tokens, &count, err));
    print_ids(tokens, count);
    nib_free(tokens);
    return NIB_OK;
}

static nib_status print_chat(const nib_tokenizer *tokenizer, char *text, size_t length, nib_error *err) {
    json_object *body = NULL;
    nib_prompt *prompt;
    refusal why;
    bool is_read = body_parse(text, length, MOST_JSON_VALUES, &body, &why) &&
                   chat_read(&(served_model){.tokenizer = tokenizer}, body, (nib_chat_options){.only_encodes = true},
                             &prompt, &why);
    json_object_put(body);
    if (!is_read)
        return cli_fail(err, NIB_BAD_ARGUMENT, "%s", why.message);
    size_t count;
    const nib_token *tokens = nib_prompt_tokens(prompt, &count);
    print_ids(tokens, count);
    nib_prompt_destroy(prompt);
    return NIB_OK;
}

int tokenize_command(int count, char **args) {
    const char *model_name = NULL;
    bool is_chat = false;
    const cli_option options[] = {
        CLI_EXAMPLE("model.gguf < notes.txt"),
        CLI_MODEL_OPTION(&model_name),
        {"--chat", NULL, CLI_FLAG, &is_chat, "the input is a chat request's JSON, as the server takes it"},
        {0},
    };
    int status;
    if (!cli_parse(count, args, options, &status))
        return status;

    char *text = NULL;
    hub_model found;
    nib_tokenizer *tokenizer = NULL;
    size_t length;
    nib_error err;
    bool has_failed = !hub_open(model_name, &(hub_options){.need = HUB_TOKENIZER}, &found, &err) ||
                      cli_open_tokenizer(found.path, &tokenizer, &err) || cli_read(CLI_STDIN, &text, &length, &err) ||
                      (is_chat ? print_chat(tokenizer, text, length, &err) : print_text(tokenizer, text, length, &err));
    status = has_failed ? cli_report(&err) : 0;
    nib_tokenizer_close(tokenizer);
    free(text);
    hub_close(&found);
    return status;
}
