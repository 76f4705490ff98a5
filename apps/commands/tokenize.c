// nibble tokenize: text to ids, with nothing added and no control tokens.
#include <stdio.h>
#include <stdlib.h>

#include "common/cli.h"
#include "hub/hub.h"

int tokenize_command(int count, char **args) {
    const char *model_name = NULL;
    int status;
    if (!cli_parse(count, args, (const cli_option[]){CLI_MODEL_OPTION(&model_name), {0}}, &status))
        return status;

    char *path = NULL, *text = NULL;
    nib_tokenizer *tokenizer = NULL;
    nib_token *tokens = NULL;
    size_t length, token_count;
    nib_error err;
    if (!hub_resolve(model_name, false, &path, &err) || cli_open_tokenizer(path, &tokenizer, &err) ||
        cli_read(CLI_STDIN, &text, &length, &err) ||
        nib_encode(tokenizer, text, length, 0, &tokens, &token_count, &err)) {
        status = cli_report(&err);
    } else {
        for (size_t i = 0; i < token_count; i++)
            printf("%s%u", i ? " " : "", tokens[i]);
        putchar('\n');
        status = 0;
    }
    nib_free(tokens);
    nib_tokenizer_close(tokenizer);
    free(text);
    free(path);
    return status;
}
