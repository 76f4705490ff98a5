#include "gpu/fallback.h"

#include <stdio.h>

#include "base/arith.h"
#include "base/error.h"
#include "gpu/backend.h"

uint32_t nib_gpu_features(const nib_gpu *gpu) {
    nib_mutex_lock(gpu->planning);
    uint32_t features = gpu->info.features;
    nib_mutex_unlock(gpu->planning);
    return features;
}

void nib_gpu_give_up(nib_gpu *gpu, uint32_t suspects, const char *why) {
    static const struct {
        uint32_t feature;
        const char *name;
    } culprits[] = {{NIB_FEATURE_MATRIX, "cooperative matrices"},
                    {NIB_FEATURE_INTEGER_DOT, "integer dot products"},
                    {NIB_FEATURE_F16, "f16"},
                    {NIB_FEATURE_SUBGROUPS, "subgroups"}};
    size_t i = 0;
    while (i + 1 < NIB_COUNT(culprits) && !(culprits[i].feature & suspects))
        i++;
    nib_mutex_lock(gpu->planning);
    bool was_used = gpu->info.features & culprits[i].feature;
    gpu->info.features &= ~culprits[i].feature;
    if (!(gpu->info.features & NIB_FEATURE_SUBGROUPS)) {
        gpu->info.features &= ~(uint32_t)NIB_FEATURE_MATRIX;
        gpu->info.subgroup_size = 0;
        gpu->matrix = (nib_matrix_shape){0};
    }
    if (!(gpu->info.features & NIB_FEATURE_MATRIX))
        gpu->knows_fragments = false;
    nib_mutex_unlock(gpu->planning);
    char message[sizeof(nib_error) + 64];
    snprintf(message, sizeof message, "going on without %s, more slowly: %s", culprits[i].name, why);
    if (was_used)
        nib_gpu_warn(gpu, message);
}

// Those of the variants that have not been compiled.
static uint32_t missing_features(const nib_plan *plan) {
    uint32_t features = 0;
    for (const nib_dispatch *d = plan->dispatches; d < plan->dispatches + plan->count; d++)
        features |= d->pipeline->handle ? 0 : d->pipeline->key.features;
    return features;
}

static nib_status plan_anew(nib_plan *plan, nib_planner *planner, const void *job, nib_error *err) {
    nib_plan_clear(plan);
    nib_mutex_lock(plan->gpu->planning);
    nib_status status = planner(plan, job, err);
    nib_mutex_unlock(plan->gpu->planning);
    return status ? status : nib_plan_status(plan, err);
}

static nib_status compile_or_give_up(const nib_plan *plan, bool *is_compiled, nib_error *err) {
    nib_error failure;
    *is_compiled = nib_compile(plan->gpu, plan->dispatches, plan->count, &failure) == NIB_OK;
    if (*is_compiled)
        return NIB_OK;
    uint32_t suspects = failure.status == NIB_DRIVER_ERROR ? missing_features(plan) : 0;
    if (!suspects)
        return nib_fail(err, failure.status, "%s", failure.message);
    nib_gpu_give_up(plan->gpu, suspects, failure.message);
    return NIB_OK;
}

nib_status nib_plan_and_compile(nib_plan *plan, nib_planner *planner, const void *job, nib_error *err) {
    for (bool is_compiled = false; !is_compiled;) {
        NIB_TRY(plan_anew(plan, planner, job, err));
        NIB_TRY(compile_or_give_up(plan, &is_compiled, err));
    }
    return NIB_OK;
}

static bool has_pipeline(const nib_plan *plan, const nib_pipeline *pipeline) {
    for (size_t i = 0; i < plan->count; i++)
        if (plan->dispatches[i].pipeline == pipeline)
            return true;
    return false;
}

nib_status nib_queue_pipelines(nib_compile_queue *queue, nib_planner *planner, const void *job, nib_error *err) {
    enum { ENOUGH = 48 }; // several for each thread. Whoever else needs a new pipeline waits for them all
    NIB_TRY(plan_anew(&queue->latest, planner, job, err));
    for (size_t i = 0; i < queue->latest.count; i++) {
        const nib_dispatch *d = &queue->latest.dispatches[i];
        queue->waiting.stage = d->stage;
        if (!d->pipeline->handle && !has_pipeline(&queue->waiting, d->pipeline))
            nib_plan_append(&queue->waiting, d);
    }
    NIB_TRY(nib_plan_status(&queue->waiting, err));
    return queue->waiting.count >= ENOUGH ? nib_compile_queued(queue, err) : NIB_OK;
}

nib_status nib_compile_queued(nib_compile_queue *queue, nib_error *err) {
    nib_status status = compile_or_give_up(&queue->waiting, &(bool){false}, err);
    nib_plan_clear(&queue->waiting);
    return status;
}

nib_status nib_cmd_run_planner(nib_cmd *cmd, nib_planner *planner, const void *job, nib_error *err) {
    nib_status status = nib_plan_and_compile(&cmd->plan, planner, job, err);
    if (status)
        nib_plan_clear(&cmd->plan);
    return status ? status : nib_cmd_flush_plan(cmd, err);
}
