#include "serve/embedder.h"

#include "common/report.h"

enum { MOST_BATCH_TEXTS = 4096 }; // of several requests together

nib_status embedder_start(embedder *e, const nib_model *model, nib_error *err) {
    e->info = nib_model_get_info(model);
    pthread_mutex_init(&e->list_lock, NULL);
    pthread_mutex_init(&e->turn, NULL);
    TRY(nib_context_create(model, &(nib_context_options){sizeof(nib_context_options), .embeds = true}, &e->context,
                           err));
    static const nib_token sentence[32];
    nib_embed_input input = {sizeof input, .tokens = sentence, .token_count = COUNT(sentence), .cuts = true};
    TRY(nib_embed_add(e->context, NULL, &input, NULL, err));
    return nib_embed_next(e->context, &(float){0}, 1, err);
}

void embedder_stop(embedder *e) {
    nib_context_destroy(e->context);
    e->context = NULL;
}

static bool join_list(embedder *e, embedding_job *job) {
    pthread_mutex_lock(&e->list_lock);
    bool has_room = e->waiting < e->most_waiting;
    if (has_room) {
        *(e->first ? &e->last->next : &e->first) = job;
        e->last = job;
        e->waiting++;
    }
    pthread_mutex_unlock(&e->list_lock);
    return has_room;
}

// The oldest jobs, of which there is at least one.
static embedding_job *take_batch(embedder *e) {
    pthread_mutex_lock(&e->list_lock);
    embedding_job *first = e->first, *last = first;
    e->waiting--;
    for (size_t texts = first->count; last->next && texts + last->next->count <= MOST_BATCH_TEXTS; e->waiting--) {
        last = last->next;
        texts += last->count;
    }
    e->first = last->next;
    last->next = NULL;
    pthread_mutex_unlock(&e->list_lock);
    return first;
}

static void add_texts(const embedder *e, embedding_job *job) {
    for (size_t tokens; job->added < job->count && !e->is_ending; job->added++, job->tokens += tokens) {
        nib_error err;
        if (!nib_embed_add(e->context, e->tokenizer, &job->inputs[job->added], &tokens, &err))
            continue;
        refuse(job->why, err.status == NIB_NO_MEMORY ? SERVER_ERROR : BAD_REQUEST, job->member, "%s[%zu]: %s%s",
               job->member, job->added, err.message, err.status == NIB_CONTEXT_FULL ? " (see 'truncate')" : "");
        job->why->code = err.status == NIB_CONTEXT_FULL ? "context_length_exceeded" : NULL;
        return;
    }
}

// The texts that a refused job had added are taken too, to keep the order.
static void take_values(const embedder *e, embedding_job *job) {
    for (size_t i = 0; i < job->added && !e->is_ending; i++) {
        nib_error err;
        if (nib_embed_next(e->context, job->values + i * job->dimensions, job->dimensions, &err) && !job->why->status)
            refuse(job->why, err.status == NIB_DEVICE_LOST ? UNAVAILABLE : SERVER_ERROR, NULL, "%s", err.message);
    }
    if (e->is_ending && !job->why->status)
        refuse(job->why, UNAVAILABLE, NULL, "the server was stopped");
}

bool embedder_run(embedder *e, embedding_job *job, refusal *why) {
    job->why = why;
    if (!join_list(e, job))
        return refuse(why, TOO_MANY_REQUESTS, NULL, "%u requests are waiting for this model", e->most_waiting);
    pthread_mutex_lock(&e->turn);
    e->is_running = true;
    while (!job->is_done) {
        embedding_job *batch = take_batch(e);
        for (embedding_job *each = batch; each; each = each->next)
            add_texts(e, each);
        for (embedding_job *each = batch; each; each = each->next) {
            take_values(e, each);
            each->is_done = true;
        }
        nib_embed_clear(e->context); // a context that has failed keeps its texts
    }
    e->is_running = false;
    pthread_mutex_unlock(&e->turn);
    return !why->status;
}
