// A job's tokens as the API's JSON: one object, or server-sent events.
#ifndef NIB_APPS_SERVE_ANSWER_H
#define NIB_APPS_SERVE_ANSWER_H

#include "serve/request.h"
#include "serve/worker.h"

// Ends in NUL once it has anything.
typedef struct text_buffer {
    char *bytes;
    size_t length, capacity;
} text_buffer;

bool text_append(text_buffer *text, const char *bytes, size_t length);

typedef struct answer {
    const served_model *model;
    const request *asked;
    char id[32];
    int64_t created;
    nib_decoder *decoder;
    text_buffer text;
    size_t sent;       // of the text's bytes
    size_t characters; // in it, and for a completion in the prompt
    json_t *logprobs;  // that are not sent yet
    uint32_t tokens, reused;
    const char *finish_reason; // NULL until it has ended
    text_buffer out;           // for the client
} answer;

// These return false when out of memory.
bool answer_open(answer *a, const served_model *model, const request *asked, uint64_t id);
bool answer_add(answer *a, const job_event *event);
void answer_close(answer *a);

// Writes an error in OpenAI's shape; in a stream, as an event.
bool answer_error(text_buffer *out, const refusal *why, bool as_event);

#endif
