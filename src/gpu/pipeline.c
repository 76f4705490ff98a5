#include "gpu/pipeline.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "gpu/backend.h"

void nib_pipelines_close(nib_gpu *gpu) {
    while (gpu->pipelines.first) {
        nib_pipeline *pipeline = gpu->pipelines.first;
        gpu->pipelines.first = pipeline->next;
        if (pipeline->handle && gpu->ops->pipeline_destroy)
            gpu->ops->pipeline_destroy(gpu, pipeline);
        free(pipeline);
    }
    nib_mutex_destroy(gpu->pipelines.lock);
    nib_mutex_destroy(gpu->pipelines.compiling);
}

static bool same_key(const nib_pipeline_key *a, const nib_pipeline_key *b) {
    return a->shader == b->shader && a->variant == b->variant && a->features == b->features &&
           a->checks_bounds == b->checks_bounds && memcmp(a->constants, b->constants, sizeof a->constants) == 0;
}

nib_pipeline *nib_pipeline_for(nib_gpu *gpu, const nib_pipeline_key *key) {
    nib_pipelines *all = &gpu->pipelines;
    nib_mutex_lock(all->lock);
    nib_pipeline *pipeline = all->first;
    while (pipeline && !same_key(&pipeline->key, key))
        pipeline = pipeline->next;
    if (!pipeline) {
        pipeline = NIB_NEW(nib_pipeline, 1);
        if (pipeline) {
            *pipeline = (nib_pipeline){*key, .next = all->first};
            all->first = pipeline;
        }
    }
    nib_mutex_unlock(all->lock);
    return pipeline;
}

// One line for each new pipeline, under the stage of the first dispatch that uses it.
static void log_statistics(const nib_gpu *gpu, const nib_dispatch *dispatches, const nib_pipeline *pipeline) {
    enum { LINE_SIZE = 2048 };
    const nib_pipeline_key *key = &pipeline->key;
    while (dispatches->pipeline != pipeline)
        dispatches++;
    char line[LINE_SIZE];
    snprintf(line, sizeof line, "%s%s%s; threads = %u; subgroup = %u", key->shader->name,
             dispatches->stage ? " for " : "", dispatches->stage ? dispatches->stage : "", key->common.threads,
             key->common.subgroup);
    gpu->ops->statistics(gpu, pipeline, line, sizeof line);
    size_t own_constants = key->shader->constants.size / sizeof(uint32_t);
    for (size_t i = 0; i < own_constants; i++) {
        size_t used = strlen(line);
        snprintf(line + used, sizeof line - used, "%s%u", i ? " " : "; constants = ", key->own[i]);
    }
    gpu->options.log(gpu->options.log_user, NIB_LOG_INFO, line);
}

nib_status nib_compile(nib_gpu *gpu, const nib_dispatch *dispatches, size_t count, nib_error *err) {
    for (; count && dispatches->pipeline->handle; count--)
        dispatches++;
    if (count == 0)
        return NIB_OK;
    nib_pipeline **missing = NULL;
    size_t missing_count = 0, capacity = 0;
    nib_status status = NIB_OK;
    nib_mutex_lock(gpu->pipelines.compiling);
    for (size_t i = 0; i < count && !status; i++) {
        bool known = dispatches[i].pipeline->handle != 0;
        for (size_t j = 0; j < missing_count && !known; j++)
            known = missing[j] == dispatches[i].pipeline;
        if (known)
            continue;
        if (nib_reserve((void *)&missing, &capacity, missing_count + 1, sizeof(nib_pipeline *)))
            missing[missing_count++] = dispatches[i].pipeline;
        else
            status = nib_out_of_memory(err);
    }
    if (!status && missing_count)
        status = gpu->ops->compile(gpu, missing, missing_count, err);
    for (size_t i = 0; i < missing_count && !status && gpu->has_statistics && gpu->options.log; i++)
        log_statistics(gpu, dispatches, missing[i]);
    nib_mutex_unlock(gpu->pipelines.compiling);
    free((void *)missing);
    return status;
}
