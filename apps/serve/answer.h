// A job's tokens as the API's JSON: one object, or server-sent events.
#ifndef NIB_APPS_SERVE_ANSWER_H
#define NIB_APPS_SERVE_ANSWER_H

#include "serve/logprobs.h"
#include "serve/request.h"

typedef struct answer {
    const served_model *model;
    const request *asked;
    char id[sizeof "chatcmpl-0123456789abcdef"];
    int64_t created;
    reply_text text;
    logprob_lists logprobs;    // those that have not gone into `out`
    uint32_t tokens;           // of the reply
    uint32_t cached_tokens;    // of the prompt
    const char *finish_reason; // NULL until the reply has ended
    text_buffer out;           // for the client
} answer;

// These return false when out of memory.
bool answer_open(answer *a, const served_model *model, const request *asked, uint64_t id);
bool answer_add(answer *a, const job_event *event);
void answer_close(answer *a);

// Writes an error in OpenAI's shape; in a stream, as an event.
bool answer_error(text_buffer *out, const refusal *why, bool as_event);

#endif
