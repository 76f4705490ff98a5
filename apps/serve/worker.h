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

typedef struct draft_counts {
    size_t accepted, rejected;
} draft_counts;

typedef struct worker_state {
    nib_error failure;
    uint32_t running, waiting;
    uint64_t prompt_tokens, reused_tokens, generated_tokens, preemptions;
    draft_counts drafts;
} worker_state;

worker_state worker_look(worker *w);

// A pipe that one request's jobs share, so that its thread can wait for a token and for its socket at once.
typedef struct job_signal {
    int ends[2];
    bool is_open, is_awaited;
} job_signal;

// Starts from zeros. After a job has given WAITING, ends[0] becomes readable when any has more; then clear it.
nib_status job_signal_open(job_signal *signal, nib_error *err);
void job_signal_clear(const job_signal *signal);
void job_signal_close(job_signal *signal);

// The prompt is shorter than the context, and params->max_tokens is not 0. What `params` points to has to outlast the
// job. NIB_CONTEXT_FULL if the queue is, unless the job takes the place of one that has ended.
typedef struct job_order {
    const nib_token *prompt;
    size_t count;
    nib_generate_params params;
    job_signal *signal;
    bool has_place;
} job_order;

nib_status job_submit(worker *w, const job_order *order, job **added, nib_error *err);

// Frees its place at once. Accepts NULL.
void job_close(job *j);

typedef struct job_event {
    nib_outcome outcome; // TOKEN or STOP, with a token; LIMIT, COMPLETE or WAITING
    nib_token token;
    uint32_t reused;
    draft_counts drafts; // since the job's last event
    size_t logprob_count;
    nib_logprob logprobs[1 + NIB_MAX_ALTERNATIVES];
} job_event;

nib_status job_take(job *j, job_event *event, nib_error *err);

// With prompt_logprobs, once it has given a token: the entries of the prompt's token at a position from 1.
const nib_logprob *job_prompt_logprobs(const job *j, size_t position);

#endif
