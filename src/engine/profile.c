#include "engine/profile.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "gpu/backend.h"

// The end of the run of dispatches, from `first` on, that have no barrier between them.
static size_t run_end(const nib_plan *plan, size_t first) {
    size_t end = first + 1;
    while (end < plan->count && plan->dispatches[end].concurrent)
        end++;
    return end;
}

nib_status nib_profile_record(nib_cmd *cmd, const nib_plan *plan, nib_error *err) {
    for (size_t first = 0; first < plan->count; first = run_end(plan, first)) {
        NIB_TRY(nib_cmd_mark(cmd, err));
        NIB_TRY(nib_cmd_barrier(cmd, err));
        NIB_TRY(plan->gpu->ops->cmd_record(cmd, plan->dispatches + first, run_end(plan, first) - first, err));
    }
    return nib_cmd_mark(cmd, err);
}

static nib_stage *stage_named(nib_profile *profile, const char *name) {
    size_t i = 0;
    while (i < profile->count && i < NIB_MAX_STAGES - 1 && strcmp(profile->stages[i].name, name) != 0)
        i++;
    if (i == profile->count)
        profile->stages[profile->count++] = (nib_stage){.name = name};
    return &profile->stages[i];
}

nib_status nib_profile_add(nib_profile *profile, nib_cmd *cmd, const nib_plan *plan, nib_error *err) {
    uint32_t runs = 0;
    for (size_t first = 0; first < plan->count; first = run_end(plan, first))
        runs++;
    double *marks = NIB_NEW(double, runs + 1);
    nib_status status = marks ? nib_cmd_read_marks(cmd, marks, runs + 1, err) : nib_out_of_memory(err);
    for (size_t i = 0, run = 0; i < plan->count && !status; i++) {
        nib_stage *stage = stage_named(profile, plan->dispatches[i].stage);
        stage->dispatches++;
        stage->bytes += plan->dispatches[i].bytes;
        stage->operations += plan->dispatches[i].operations;
        if (!plan->dispatches[i].concurrent) {
            stage->seconds += marks[run + 1] - marks[run];
            run++;
        }
    }
    free(marks);
    return status;
}
