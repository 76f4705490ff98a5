// A model that embeds or scores texts for the connections' threads. It has no thread of its own: the first request that
// finds it idle runs all those that are waiting, in one batch.
#ifndef NIB_APPS_SERVE_EMBEDDER_H
#define NIB_APPS_SERVE_EMBEDDER_H

#include <pthread.h>
#include <stdatomic.h>

#include "nibble/embed.h"
#include "serve/refusal.h"

// One request's texts.
typedef struct embedding_job {
    const char *member; // of the request, for a refusal
    nib_embed_input *inputs;
    size_t count, dimensions;
    float *values; // [count][dimensions]
    size_t tokens;

    refusal *why;
    size_t added;
    bool is_done;
    struct embedding_job *next;
} embedding_job;

typedef struct embedder {
    const char *name;
    const nib_model_info *info;
    const nib_tokenizer *tokenizer;
    nib_context *context; // NULL if the server has no such model
    uint32_t most_waiting;

    pthread_mutex_t list_lock, turn;
    embedding_job *first, *last;
    uint32_t waiting;
    atomic_bool is_running;
    atomic_bool is_ending; // once it is set, jobs are refused after the step under way
} embedder;

// `e` has its name, its tokenizer and `most_waiting`. This also builds the commonest pipelines. Stop it after a failure
// too.
nib_status embedder_start(embedder *e, const nib_model *model, nib_error *err);
void embedder_stop(embedder *e);

// Blocks until the job's values have been written.
bool embedder_run(embedder *e, embedding_job *job, refusal *why);

#endif
