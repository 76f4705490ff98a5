// How much work one submission may have. A class of tuning has to suit its slowest GPU, for a watchdog's sake, and a
// quick one loses much by so many short submissions. So the limit rises with the speed that a GPU has shown.
#ifndef NIB_GPU_SUBMISSIONS_H
#define NIB_GPU_SUBMISSIONS_H

#include "gpu/backend.h"

// In units of nib_dispatch_work.
uint64_t nib_submission_limit(const nib_gpu *gpu);

// Whether timing a submission could raise it.
bool nib_limit_may_rise(const nib_gpu *gpu);

void nib_note_submission(nib_gpu *gpu, double work, double seconds);

#endif
