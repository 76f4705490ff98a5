// Jobs start in order, as soon as their prompts fit the cache. If it then fills, the youngest is preempted. It
// starts again later from where it was, which is cheap while its pages are still in the cache.
#include "serve/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct job {
    worker *owner;
    job *next;              // in order of age
    nib_sequence *sequence; // NULL unless it is running
    nib_generate_params params;
    nib_token *tokens;
    nib_logprob *logprobs; // logprob_count for each token from `first_scored` on
    size_t logprob_count;
    // Places in `tokens`, in rising order.
    uint32_t first_scored;
    uint32_t prompt;                              // where the reply begins
    uint32_t taken;                               // how far the connection's thread has read
    uint32_t count;                               // how far the engine has written
    uint32_t most;                                // where the reply has to end
    uint32_t reused;                              // tokens of the prompt that were found in the cache
    draft_counts sequence_drafts, untaken_drafts; // as last seen in `sequence`; and for the next event
    nib_outcome ending;                           // WAITING until it has ended
    nib_error failure;
    job_signal *signal;
    bool was_preempted;
};

struct worker {
    nib_context *context;
    worker_limits limits;
    pthread_t thread;
    pthread_mutex_t lock; // for all that follows, and the jobs
    pthread_cond_t changed;
    job *jobs;              // that have not ended: those that run come first
    nib_sequence **orphans; // of jobs that have left: only the worker's thread may destroy them
    uint32_t orphan_count;
    bool is_crowded; // a job was preempted, so none starts until another has left
    bool has_news;   // there may be a job to start, or a sequence to destroy
    bool stopping;
    worker_state state;
};

static void wake_reader(job *j) {
    if (j->signal->is_awaited && write(j->signal->ends[1], "", 1) == 1)
        j->signal->is_awaited = false;
}

static void remove_job(worker *w, job *j) {
    job **link = &w->jobs;
    while (*link != j)
        link = &(*link)->next;
    *link = j->next;
    if (j->sequence)
        w->orphans[w->orphan_count++] = j->sequence;
    if (j->sequence || j->was_preempted)
        w->is_crowded = false;
    --*(j->sequence ? &w->state.running : &w->state.waiting);
    j->sequence = NULL;
    w->has_news = true;
    pthread_cond_signal(&w->changed);
}

static void end_job(worker *w, job *j, nib_outcome ending) {
    remove_job(w, j);
    j->ending = ending;
    wake_reader(j);
}

static void destroy_orphans(worker *w) {
    while (w->orphan_count)
        nib_sequence_destroy(w->orphans[--w->orphan_count]);
}

static nib_status generate(job *j, nib_error *err) {
    j->params.resumed = j->count - j->prompt;
    j->params.max_tokens = j->most - j->count;
    j->params.prompt_logprobs &= j->count == j->prompt;
    return nib_sequence_generate(j->sequence, &j->params, err);
}

static void start_jobs(worker *w) {
    destroy_orphans(w);
    for (job *j = w->jobs, *next; j && w->state.running + w->orphan_count < w->limits.parallel && !w->is_crowded;
         j = next) {
        nib_error err;
        next = j->next;
        if (j->sequence)
            continue;
        nib_status status = nib_sequence_create(w->context, &j->sequence, &err);
        if (!status)
            status = nib_sequence_append(j->sequence, j->tokens, j->count, &err);
        if (!status)
            status = generate(j, &err);
        if (!status) {
            w->state.waiting--;
            w->state.running++;
            continue;
        }
        nib_sequence_destroy(j->sequence);
        j->sequence = NULL;
        if (status == NIB_CONTEXT_FULL && w->state.running)
            return;
        j->failure = err;
        end_job(w, j, NIB_OUTCOME_IDLE);
    }
}

// A job that starts again finds its own pages, which do not count.
static void count_reused(job *j) {
    if (!j->was_preempted)
        j->reused = (uint32_t)nib_sequence_reused(j->sequence);
}

// Returns false if `j` was itself the youngest.
static bool make_room(worker *w, job *j) {
    job *youngest = j;
    while (youngest->next && youngest->next->sequence)
        youngest = youngest->next;
    count_reused(youngest);
    youngest->was_preempted = true;
    youngest->sequence_drafts = (draft_counts){0};
    nib_sequence_destroy(youngest->sequence);
    youngest->sequence = NULL;
    w->state.running--;
    w->state.waiting++;
    w->state.preemptions++;
    w->is_crowded = w->state.running > 0;
    return youngest != j;
}

static nib_logprob *logprobs_of(const job *j, size_t position) {
    return j->logprobs + (position - j->first_scored) * j->logprob_count;
}

static void add_token(worker *w, job *j, nib_token token) {
    if (j->count == j->prompt) {
        count_reused(j);
        w->state.prompt_tokens += j->prompt;
        w->state.reused_tokens += j->reused;
    }
    for (size_t at = j->count == j->prompt ? j->first_scored : j->count; j->params.logprobs && at <= j->count; at++) {
        size_t count;
        const nib_logprob *logprobs = nib_sequence_logprobs_at(j->sequence, at, &count);
        memcpy(logprobs_of(j, at), logprobs, count * sizeof *logprobs);
    }
    j->tokens[j->count++] = token;
    w->state.generated_tokens++;
    wake_reader(j);
}

static void count_drafts(worker *w, job *j) {
    draft_counts before = j->sequence_drafts, *now = &j->sequence_drafts,
                 *totals[] = {&j->untaken_drafts, &w->state.drafts};
    nib_sequence_count_drafts(j->sequence, &now->accepted, &now->rejected);
    for (size_t i = 0; i < COUNT(totals); i++) {
        totals[i]->accepted += now->accepted - before.accepted;
        totals[i]->rejected += now->rejected - before.rejected;
    }
}

static void collect(worker *w, job *j) {
    count_drafts(w, j);
    for (;;) {
        nib_outcome outcome;
        nib_token token;
        if (nib_sequence_take(j->sequence, &outcome, &token, &j->failure))
            break;
        if (outcome == NIB_OUTCOME_WAITING)
            return;
        if (outcome == NIB_OUTCOME_TOKEN || outcome == NIB_OUTCOME_STOP)
            add_token(w, j, token);
        if (outcome == NIB_OUTCOME_STOP || outcome == NIB_OUTCOME_COMPLETE || outcome == NIB_OUTCOME_LIMIT) {
            end_job(w, j, outcome);
            return;
        }
        if (outcome != NIB_OUTCOME_FULL)
            continue;
        w->has_news = true;
        if (w->orphan_count)
            destroy_orphans(w);
        else if (!make_room(w, j))
            return;
        if (generate(j, &j->failure))
            break;
    }
    end_job(w, j, NIB_OUTCOME_IDLE);
}

static void fail_all(worker *w, const nib_error *err) {
    if (!w->state.failure.status) {
        w->state.failure = *err;
        cli_report(err);
    }
    while (w->jobs) {
        w->jobs->failure = *err;
        end_job(w, w->jobs, NIB_OUTCOME_IDLE);
    }
}

static void *run(void *argument) {
    worker *w = argument;
    bool busy = false;
    pthread_mutex_lock(&w->lock);
    while (!w->stopping) {
        nib_error err;
        if (!busy && !w->has_news) {
            pthread_cond_wait(&w->changed, &w->lock);
            continue;
        }
        w->has_news = false;
        start_jobs(w);
        pthread_mutex_unlock(&w->lock);
        nib_status status = nib_context_wait(w->context, &busy, &err);
        pthread_mutex_lock(&w->lock);
        if (status)
            fail_all(w, &err);
        for (job *j = w->jobs, *next; j && j->sequence; j = next) {
            next = j->next;
            collect(w, j);
        }
    }
    destroy_orphans(w);
    pthread_mutex_unlock(&w->lock);
    return NULL;
}

nib_status worker_start(nib_context *context, worker_limits limits, worker **started, nib_error *err) {
    worker *w = malloc(sizeof *w);
    nib_sequence **orphans = (nib_sequence **)calloc(limits.parallel, sizeof(nib_sequence *));
    if (w)
        *w = (worker){.context = context,
                      .limits = limits,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .changed = PTHREAD_COND_INITIALIZER,
                      .orphans = orphans};
    if (!w || !orphans || pthread_create(&w->thread, NULL, run, w) != 0) {
        free((void *)orphans);
        free(w);
        return cli_fail(err, NIB_NO_MEMORY, "could not start a thread");
    }
    *started = w;
    return NIB_OK;
}

void worker_stop(worker *w) {
    if (!w)
        return;
    pthread_mutex_lock(&w->lock);
    w->stopping = true;
    pthread_cond_signal(&w->changed);
    pthread_mutex_unlock(&w->lock);
    pthread_join(w->thread, NULL);
    free((void *)w->orphans);
    free(w);
}

void worker_fail(worker *w, const nib_error *err) {
    pthread_mutex_lock(&w->lock);
    fail_all(w, err);
    pthread_mutex_unlock(&w->lock);
}

worker_state worker_look(worker *w) {
    pthread_mutex_lock(&w->lock);
    worker_state state = w->state;
    pthread_mutex_unlock(&w->lock);
    return state;
}

static nib_status enqueue(worker *w, job *j, bool has_place, nib_error *err) {
    if (w->state.failure.status) {
        *err = w->state.failure;
        return err->status;
    }
    if (!has_place && w->state.running + w->state.waiting >= (uint64_t)w->limits.parallel + w->limits.queue)
        return cli_fail(err, NIB_CONTEXT_FULL, "the queue is full: %u requests are running and %u waiting",
                        w->state.running, w->state.waiting);
    job **link = &w->jobs;
    while (*link)
        link = &(*link)->next;
    *link = j;
    j->ending = NIB_OUTCOME_WAITING;
    w->state.waiting++;
    w->has_news = true;
    pthread_cond_signal(&w->changed);
    return NIB_OK;
}

nib_status job_signal_open(job_signal *signal, nib_error *err) {
    signal->is_open = pipe(signal->ends) == 0;
    if (!signal->is_open || fcntl(signal->ends[0], F_SETFL, O_NONBLOCK) != 0)
        return cli_fail(err, NIB_NO_MEMORY, "could not take the request: %s", strerror(errno));
    return NIB_OK;
}

void job_signal_clear(const job_signal *signal) {
    for (char byte; read(signal->ends[0], &byte, 1) == 1;) // it does not block
        continue;
}

void job_signal_close(job_signal *signal) {
    for (size_t i = 0; signal->is_open && i < COUNT(signal->ends); i++)
        close(signal->ends[i]);
    signal->is_open = false;
}

nib_status job_submit(worker *w, const job_order *order, job **added, nib_error *err) {
    const nib_generate_params *params = &order->params;
    uint32_t length = (uint32_t)order->count, room = w->limits.context - length;
    job *j = malloc(sizeof *j);
    if (!j)
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    *j = (job){.owner = w,
               .params = *params,
               .logprob_count = params->logprobs ? 1 + params->alternatives : 0,
               .first_scored = params->prompt_logprobs ? 1 : length,
               .prompt = length,
               .count = length,
               .taken = length,
               .most = length + (params->max_tokens < room ? params->max_tokens : room),
               .signal = order->signal};
    j->tokens = calloc(j->most, sizeof *j->tokens);
    j->logprobs =
        calloc(params->logprobs ? j->most - j->first_scored : 1, (1 + params->alternatives) * sizeof *j->logprobs);
    nib_status status;
    if (!j->tokens || !j->logprobs) {
        status = cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    } else {
        memcpy(j->tokens, order->prompt, length * sizeof *j->tokens);
        pthread_mutex_lock(&w->lock);
        status = enqueue(w, j, order->has_place, err);
        pthread_mutex_unlock(&w->lock);
    }
    if (status)
        job_close(j);
    else
        *added = j;
    return status;
}

void job_close(job *j) {
    if (!j)
        return;
    pthread_mutex_lock(&j->owner->lock);
    if (j->ending == NIB_OUTCOME_WAITING)
        remove_job(j->owner, j);
    pthread_mutex_unlock(&j->owner->lock);
    free(j->tokens);
    free(j->logprobs);
    free(j);
}

nib_status job_take(job *j, job_event *event, nib_error *err) {
    nib_status status = NIB_OK;
    pthread_mutex_lock(&j->owner->lock);
    *event = (job_event){.outcome = j->ending, .reused = j->reused};
    if (j->taken < j->count) {
        event->drafts = j->untaken_drafts;
        j->untaken_drafts = (draft_counts){0};
        event->logprob_count = j->logprob_count;
        memcpy(event->logprobs, logprobs_of(j, j->taken), j->logprob_count * sizeof *j->logprobs);
        event->token = j->tokens[j->taken++];
        event->outcome = j->taken == j->count && j->ending == NIB_OUTCOME_STOP ? j->ending : NIB_OUTCOME_TOKEN;
    } else if (j->failure.status) {
        *err = j->failure;
        status = err->status;
    } else if (j->ending == NIB_OUTCOME_WAITING) {
        j->signal->is_awaited = true;
    }
    pthread_mutex_unlock(&j->owner->lock);
    return status;
}

const nib_logprob *job_prompt_logprobs(const job *j, size_t position) {
    return logprobs_of(j, position);
}
