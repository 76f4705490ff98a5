// The thread that runs the engine, and the queue of jobs for it. Any thread may call these.
#ifndef NIB_APPS_SERVE_WORKER_H
#define NIB_APPS_SERVE_WORKER_H

#include "common/cli.h"

typedef struct worker worker;
typedef struct job job;

typedef struct worker_limits {
    uint32_t parallel, queue; // jobs that run, and that wait
    uint32_t context;         // tokens in a job, its prompt included
} worker_limits;

// `context` is the worker's until it is stopped, when no job may be left.
nib_status worker_start(nib_context *context, worker_limits limits, worker **started, nib_error *err);
void worker_stop(worker *w);

// Ends every job, and refuses new ones, with this error.
void worker_fail(worker *w, const nib_error *err);

typedef struct worker_state {
    nib_error failure;
    uint32_t running, waiting;
    uint64_t prompt_tokens, reused_tokens, generated_tokens, preemptions;
} worker_state;

worker_state worker_look(worker *w);

// The prompt is shorter than the context, and params->max_tokens is not 0. Its stop tokens have to outlast the job.
// NIB_CONTEXT_FULL if the queue is.
nib_status job_submit(worker *w, const nib_token *prompt, size_t count, const nib_generate_params *params, job **added,
                      nib_error *err);

// Frees its place at once. Accepts NULL.
void job_close(job *j);

typedef struct job_event {
    nib_outcome outcome; // TOKEN or STOP, with a token; LIMIT; WAITING
    nib_token token;
    uint32_t reused;
    size_t logprob_count;
    nib_logprob logprobs[1 + NIB_MAX_ALTERNATIVES];
} job_event;

// After WAITING, job_signal becomes readable when there is more.
nib_status job_take(job *j, job_event *event, nib_error *err);
int job_signal(const job *j);

#endif
