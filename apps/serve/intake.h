// Taking in requests' bodies within a bound on memory that does not grow with the number of clients. Any thread may
// call these.
#ifndef NIB_APPS_SERVE_INTAKE_H
#define NIB_APPS_SERVE_INTAKE_H

#include <pthread.h>
#include <stdatomic.h>

#include "serve/protocol.h"

typedef struct intake {
    uint64_t budget;       // for the bytes of all large bodies together
    _Atomic uint64_t held; // of the budget
    // Parsing and tokenizing take many times a body's size, so bodies take turns. Small ones have a turn of their own,
    // so that an ordinary request never waits behind a large one.
    pthread_mutex_t small_turn, large_turn;
} intake;

void intake_open(intake *in, uint32_t max_body);

// Adds a piece to a body, which starts from zeros. Refuses with a 429 if the budget has no room for it.
bool intake_append(intake *in, text_buffer *body, const char *piece, size_t size, refusal *why);

// Waits for the body's turn, has the protocol read it, and releases the body.
bool intake_read(intake *in, const served_model *model, const protocol *spoken, text_buffer *body, request *r,
                 refusal *why);

// Waits for the body's turn, and parses it. The body stays in the budget, and stands there for what was parsed.
bool intake_parse(intake *in, text_buffer *body, json_object **parsed, refusal *why);

// Frees a body, and leaves it as it started.
void intake_release(intake *in, text_buffer *body);

#endif
