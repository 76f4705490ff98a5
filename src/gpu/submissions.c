#include "gpu/submissions.h"

// A hundredth of a watchdog's limit, since other work may run at a tenth of the speed that was seen.
static const double SUBMISSION_SECONDS = 0.02;

static const double MOST_WORK = 2e12; // an H100 gains nothing by more

uint64_t nib_submission_limit(const nib_gpu *gpu) {
    uint64_t proven = gpu->proven_work, assumed = (uint64_t)(1e9 * gpu->tuning.submission_work);
    return NIB_MAX(proven, assumed);
}

bool nib_limit_may_rise(const nib_gpu *gpu) {
    return !gpu->info.is_software && !gpu->has_costly_marks && 2 * (double)nib_submission_limit(gpu) <= MOST_WORK;
}

// Steps are recorded anew when the limit rises, so it at least doubles.
void nib_note_submission(nib_gpu *gpu, double work, double seconds) {
    double possible = seconds > 0 ? NIB_MIN(work / seconds * SUBMISSION_SECONDS, MOST_WORK) : 0;
    if (possible >= 2 * (double)nib_submission_limit(gpu))
        gpu->proven_work = (uint64_t)possible;
}
