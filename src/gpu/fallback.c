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

nib_status nib_plan_and_compile(nib_plan *plan, nib_planner *planner, const void *job, nib_error *err) {
    for (nib_gpu *gpu = plan->gpu;;) {
        nib_plan_clear(plan);
        nib_mutex_lock(gpu->planning);
        nib_status status = planner(plan, job, err);
        nib_mutex_unlock(gpu->planning);
        NIB_TRY(status);
        NIB_TRY(nib_plan_status(plan, err));
        nib_error failure;
        if (nib_compile(gpu, plan->dispatches, plan->count, &failure) == NIB_OK)
            return NIB_OK;
        uint32_t suspects = failure.status == NIB_DRIVER_ERROR ? missing_features(plan) : 0;
        if (!suspects)
            return nib_fail(err, failure.status, "%s", failure.message);
        nib_gpu_give_up(gpu, suspects, failure.message);
    }
}

nib_status nib_cmd_run_planner(nib_cmd *cmd, nib_planner *planner, const void *job, nib_error *err) {
    nib_status status = nib_plan_and_compile(&cmd->plan, planner, job, err);
    if (status)
        nib_plan_clear(&cmd->plan);
    return status ? status : nib_cmd_flush_plan(cmd, err);
}
