// Reading the body of a request for a completion or a chat.
#ifndef NIB_APPS_SERVE_REQUEST_H
#define NIB_APPS_SERVE_REQUEST_H

#include <jansson.h>

#include "common/cli.h"

enum { MAX_STOPS = 16, MAX_STOP_BYTES = 256, MAX_JSON_DEPTH = 32, SPARE_JSON_VALUES = 16384 };

typedef struct served_model {
    const char *name;
    const nib_tokenizer *tokenizer; // NULL if it has none: it then takes token ids, and gives them as text
    uint32_t vocabulary, context;
} served_model;

// What is wrong with a request, as the API reports it.
typedef struct refusal {
    unsigned status;  // HTTP's
    const char *code; // may be NULL
    char param[64], message[600];
} refusal;

// Returns false. `param` may be NULL.
bool refuse(refusal *why, unsigned status, const char *param, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

typedef struct request {
    json_t *body;
    bool is_chat, streams, streams_usage;
    nib_token *prompt;
    bool has_own_prompt; // not the library's
    size_t prompt_count;
    nib_generate_params params;
    const char *stops[MAX_STOPS];
    size_t stop_count;
} request;

// `seed` is for a request that gives none. Free the request after a failure too.
bool request_read(const served_model *model, bool is_chat, const char *text, size_t length, uint64_t seed, request *r,
                  refusal *why);
void request_free(request *r);

#endif
