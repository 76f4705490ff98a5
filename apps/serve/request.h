// Reading the body of a request for a completion or a chat.
#ifndef NIB_APPS_SERVE_REQUEST_H
#define NIB_APPS_SERVE_REQUEST_H

#include "common/cli.h"
#include "serve/prompt.h"
#include "serve/text_buffer.h"

enum { MAX_STOPS = 16, MAX_STOP_BYTES = 256, MAX_STOP_TOKENS = 256 };

// It borrows nothing from the body.
typedef struct request {
    bool is_chat, streams, streams_usage;
    token_list prompt;
    token_list stop_tokens; // which `params` points to
    nib_generate_params params;
    text_buffer stops[MAX_STOPS];
    size_t stop_count;
} request;

// May change the body's text. `seed` is for a request that gives none. Free the request after a failure too.
bool request_read(const served_model *model, bool is_chat, text_buffer *body, uint64_t seed, request *r, refusal *why);
void request_free(request *r);

#endif
