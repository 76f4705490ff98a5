// What `run` and `chat` share: the sampling options, and a reply on its way to standard output.
#ifndef NIB_APPS_COMMON_REPLY_H
#define NIB_APPS_COMMON_REPLY_H

#include <signal.h>
#include <stdio.h>

#include "common/cli.h"
#include "common/draft.h"
#include "nibble/conversation.h"

typedef struct replier {
    nib_generate_params params;
    nib_logit_bias biases[NIB_MAX_BIASES];
    nib_chat_options options;
    // As the command line gives them.
    struct {
        float temperature, top_p, min_p, repeat_penalty; // negative if left out
        uint32_t top_k, thinking;
        cli_texts stops;
        const char *schema_path;
    } given;
    cli_option table[10];
    char *schema;
    cli_session session;
    nib_tokenizer *tokenizer;
    bool has_replied;
    // A reply comes through the first, or for raw text through the other two.
    nib_conversation *conversation;
    nib_decoder *decoder;
    nib_constraint *constraint;
} replier;

// Also sets the defaults. Put REPLY_OPTIONS(&replier) among a command's own.
cli_option *reply_table(replier *r);
#define REPLY_OPTIONS(r) {"", NULL, CLI_GROUP, reply_table(r)}

// The first opens the tokenizer, so that the second can be told how large the context will be. Starting the sequence is
// left to the caller.
nib_status reply_open(replier *r, const cli_gpu *gpu, const char *model_name, cli_needs needs, nib_error *err);
nib_status reply_load(replier *r, cli_needs needs, nib_error *err);
void reply_close(replier *r);

// For raw text: readies the decoder and the constraint for what follows these tokens.
nib_status reply_follow_raw(replier *r, const nib_token *prompt, size_t count, nib_error *err);

typedef struct reply {
    const volatile sig_atomic_t *interrupted; // may be NULL
    // Results.
    nib_outcome ending; // IDLE if it was interrupted
    uint32_t tokens;
    size_t accepted_drafts, rejected_drafts;
    double first_seconds, later_seconds;
} reply;

// Prints the reply that has been started, but no line end after it. Reasoning that is apart goes to stderr.
nib_status reply_stream(replier *r, reply *result, nib_error *err);

// Starts a line on stderr, which the caller ends.
void reply_print_speed(const reply *result, size_t prompt_tokens);

#endif
