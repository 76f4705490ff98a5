// Giving up a fast variant. Plans are made under a lock, so each sees one set of features, and stays valid.
#ifndef NIB_GPU_FALLBACK_H
#define NIB_GPU_FALLBACK_H

#include "gpu/plan.h"

// Checks a job and appends its dispatches.
typedef nib_status nib_planner(nib_plan *plan, const void *job, nib_error *err);

// Makes a plan anew and compiles it. While the driver cannot compile a fast variant, gives that up and plans again.
nib_status nib_plan_and_compile(nib_plan *plan, nib_planner *planner, const void *job, nib_error *err);

// The same in cmd->plan, which is then recorded.
nib_status nib_cmd_run_planner(nib_cmd *cmd, nib_planner *planner, const void *job, nib_error *err);

// Gathers the new pipelines of many plans, since one plan has too few to keep the compiling threads busy. Start with
// zeros but for the plans' `gpu`, and free both plans.
typedef struct nib_compile_queue {
    nib_plan latest;
    nib_plan waiting; // a dispatch for each pipeline
} nib_compile_queue;

// The first compiles only when enough are waiting. Either may give up a fast variant, and does not plan again.
nib_status nib_queue_pipelines(nib_compile_queue *queue, nib_planner *planner, const void *job, nib_error *err);
nib_status nib_compile_queued(nib_compile_queue *queue, nib_error *err);

// Stops using the likeliest culprit among some nib_feature bits, with a warning that ends in `why`.
void nib_gpu_give_up(nib_gpu *gpu, uint32_t suspects, const char *why);

uint32_t nib_gpu_features(const nib_gpu *gpu);

#endif
