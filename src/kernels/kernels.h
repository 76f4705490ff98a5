// Two of the public calls as nib_planners, for the calls that wrap them in moves to and from images.
#ifndef NIB_KERNELS_KERNELS_H
#define NIB_KERNELS_KERNELS_H

#include "gpu/plan.h"

nib_status nib_check_and_plan_prepare(nib_plan *plan, const void *params, nib_error *err);
nib_status nib_check_and_plan_linear(nib_plan *plan, const void *params, nib_error *err);

#endif
