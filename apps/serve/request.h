// The one type of request, and reading it from the body of a completion or a chat in OpenAI's form. Other protocols
// translate their bodies to that.
#ifndef NIB_APPS_SERVE_REQUEST_H
#define NIB_APPS_SERVE_REQUEST_H

#include "common/cli.h"
#include "nibble/chat.h"
#include "serve/prompt.h"
#include "serve/text_buffer.h"

enum { MAX_STOPS = 16, MAX_STOP_BYTES = 256, MAX_STOP_TOKENS = 256, MAX_BIASES = 512, MAX_CHOICES = 128 };

// It borrows nothing from the body. It starts from zeros, but for the size and the seed of `params`.
typedef struct request {
    bool is_chat, only_counts; // set these before it is read; the second is for a request that gets no reply
    bool streams, streams_usage;
    bool echoes, only_echoes, has_seed;
    token_list prompts[MAX_CHOICES];
    size_t prompt_count;
    uint32_t n; // choices for each prompt
    nib_generate_params params;
    // What `params` points to.
    token_list stop_tokens;
    nib_token *prediction;
    nib_logit_bias biases[NIB_MAX_BIASES];
    nib_prompt *chat;
    nib_constraint *constraint; // a completion's

    text_buffer stops[MAX_STOPS];
    size_t stop_count;
    text_buffer repeated; // a JSON object of members that the protocol's answer repeats
} request;

// Free the request after a failure too.
bool request_read(const served_model *model, json_object *body, request *r, refusal *why);
void request_free(request *r);

// Takes over a chat's body. If that is not whole and *why has no cause, memory ran out.
bool request_read_translated(const served_model *model, json_object *chat, bool is_whole, request *r, refusal *why);

#endif
