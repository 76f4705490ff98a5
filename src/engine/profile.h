// Timing each stage of a context's steps.
#ifndef NIB_ENGINE_PROFILE_H
#define NIB_ENGINE_PROFILE_H

#include "gpu/plan.h"
#include "nibble/nibble.h"

enum { NIB_MAX_STAGES = 32 }; // the last takes any further names too

typedef struct nib_profile {
    nib_stage stages[NIB_MAX_STAGES];
    size_t count;
} nib_profile;

// Records a plan with a timestamp at each of its barriers.
nib_status nib_profile_record(nib_cmd *cmd, const nib_plan *plan, nib_error *err);

// Adds a finished run of such a recording to the totals.
nib_status nib_profile_add(nib_profile *profile, nib_cmd *cmd, const nib_plan *plan, nib_error *err);

#endif
