// Planning the public kernels. Arguments have been checked, and defaults filled in.
#ifndef NIB_KERNELS_PLANS_H
#define NIB_KERNELS_PLANS_H

#include "gpu/backend.h"

enum { NIB_Q8_1_BLOCK_BYTES = 36 }; // an f16 scale, an f16 sum and 32 int8

void nib_plan_stream(nib_plan *plan, nib_span from, nib_span to);
void nib_plan_quantize(nib_plan *plan, const nib_quantize_params *params);
void nib_plan_prepare(nib_plan *plan, const nib_prepare_job *job);
void nib_plan_linear(nib_plan *plan, const nib_weight_format *format, const nib_linear_params *params); // batch is 1
void nib_plan_strided_matvec(nib_plan *plan, const nib_matvec_params *params);

// ops/kernels.c: two of the public calls, as nib_planners.
nib_status nib_check_and_plan_prepare(nib_plan *plan, const void *params, nib_error *err);
nib_status nib_check_and_plan_linear(nib_plan *plan, const void *params, nib_error *err);

#endif
