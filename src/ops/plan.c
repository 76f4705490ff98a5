#include "ops/plan.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/error.h"

void nib_plan_append(nib_plan *plan, const nib_dispatch *dispatch) {
    if (!NIB_RESERVE(plan->dispatches, plan->capacity, plan->count + 1)) {
        nib_plan_fail(plan, NIB_NO_MEMORY, "out of host memory");
        return;
    }
    plan->dispatches[plan->count] = *dispatch;
    plan->dispatches[plan->count++].stage = plan->stage;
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
