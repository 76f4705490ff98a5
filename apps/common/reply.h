// What `run` and `chat` share: the sampling options, and a reply on its way to standard output.
#ifndef NIB_APPS_COMMON_REPLY_H
#define NIB_APPS_COMMON_REPLY_H

#include <signal.h>
#include <stdio.h>

#include "common/cli.h"

typedef struct replier {
    nib_generate_params params;
    cli_texts stops;
    cli_option table[8];
    cli_session session;
    nib_tokenizer *tokenizer;
    nib_decoder *decoder;
} replier;

// Also sets the defaults. Put REPLY_OPTIONS(&replier) among a command's own.
cli_option *reply_table(replier *r);
#define REPLY_OPTIONS(r) {"", NULL, CLI_GROUP, reply_table(r)}

// Leaves starting the sequence to the caller.
nib_status reply_open(replier *r, const cli_gpu *gpu, const char *model_name, cli_weights weights, nib_error *err);
void reply_close(replier *r);

// Gives the decoder the stop strings. Push a prompt into it first, so that none is found there.
nib_status reply_add_stops(replier *r, nib_error *err);

typedef struct reply {
    const volatile sig_atomic_t *interrupted; // may be NULL
    FILE *copy;                               // also gets the text; may be NULL
    // Results.
    nib_outcome ending; // IDLE if it was interrupted
    uint32_t tokens;
    double first_seconds, later_seconds;
} reply;

// Generates after the sequence's tokens, and prints the text, but no line end after it.
nib_status reply_stream(replier *r, reply *result, nib_error *err);

// Starts a line on stderr, which the caller ends.
void reply_print_speed(const reply *result, size_t prompt_tokens);

#endif
