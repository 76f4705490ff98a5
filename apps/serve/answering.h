// Running a request's choices as jobs, and handing their tokens to its protocol.
#ifndef NIB_APPS_SERVE_ANSWERING_H
#define NIB_APPS_SERVE_ANSWERING_H

#include "serve/protocol.h"

// Starts from zeros but for `spoken`, `worker`, `parallel`, and the answer's model, request, id and time.
typedef struct answering {
    const protocol *spoken;
    worker *worker;
    uint32_t parallel; // the most jobs that it has at once
    answer answer;
    job_signal signal;
    choice *choices;
    size_t count, started, running, turn;
    bool has_ended;
} answering;

// These set *why on a failure. A request that generates nothing has ended once it is started.
bool answering_start(answering *run, refusal *why);

// Takes one event of one choice. If *is_waiting then there is none: wait for the signal, and clear it.
bool answering_advance(answering *run, bool *is_waiting, refusal *why);

// The first frees its places at once. The second frees the rest too.
void answering_stop(answering *run);
void answering_free(answering *run);

#endif
