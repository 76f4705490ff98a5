#include "gpu/plan.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "gpu/backend.h"

void nib_plan_append(nib_plan *plan, const nib_dispatch *dispatch) {
    if (!NIB_RESERVE(plan->dispatches, plan->capacity, plan->count + 1)) {
        nib_plan_fail(plan, NIB_NO_MEMORY, "out of host memory");
        return;
    }
    plan->dispatches[plan->count] = *dispatch;
    plan->dispatches[plan->count++].stage = plan->stage;
}

void nib_plan_overlap(nib_plan *plan, size_t index) {
    if (index < plan->count)
        plan->dispatches[index].concurrent = true;
}

void nib_plan_clear(nib_plan *plan) {
    plan->count = 0;
    plan->stage = NULL;
    plan->error.status = NIB_OK;
}

void nib_plan_free(nib_plan *plan) {
    free(plan->dispatches);
    *plan = (nib_plan){0};
}

nib_status nib_plan_status(const nib_plan *plan, nib_error *err) {
    if (plan->error.status && err)
        *err = plan->error;
    return plan->error.status;
}

nib_dispatch nib_plan_take(const nib_plan *plan, nib_plan_cursor *cursor, uint32_t *groups) {
    nib_dispatch part = plan->dispatches[cursor->dispatch];
    uint32_t all = nib_dispatch_groups(&part);
    *groups = NIB_MIN(*groups, all - cursor->group);
    if (*groups < all) { // a folded grid could run past the part's end
        *groups = NIB_MIN(*groups, plan->gpu->info.max_workgroups);
        part.params.common.first_group = cursor->group;
        part.groups[0] = *groups;
        part.groups[1] = part.groups[2] = 1;
    }
    cursor->group += *groups;
    if (cursor->group == all)
        *cursor = (nib_plan_cursor){cursor->dispatch + 1};
    return part;
}
