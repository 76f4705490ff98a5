// Putting measured settings to use. A context's memory and the bits of its results depend on the tuning, so that
// changes only while nothing holds it.
#ifndef NIB_GPU_MEASURED_H
#define NIB_GPU_MEASURED_H

#include "gpu/backend.h"

// Each context holds it for as long as it lasts.
void nib_gpu_hold_tuning(nib_gpu *gpu);
void nib_gpu_release_tuning(nib_gpu *gpu);

// They take effect at once, or else when the last hold ends.
void nib_gpu_set_measured(nib_gpu *gpu, const nib_knob_settings *settings);
nib_knob_settings nib_gpu_measured(const nib_gpu *gpu);

// What a trial changes in a nib_gpu.
typedef struct nib_planning_state {
    nib_tuning tuning;
    uint32_t features, subgroup_size;
    nib_matrix_shape matrix;
    bool knows_fragments, has_costly_marks;
} nib_planning_state;

// Plans by other settings, whatever holds the tuning, and with only two marks in a slice, until the trial ends. No
// other thread may use the GPU meanwhile. Ending gives false if a variant did not compile, which costs the GPU no
// feature.
nib_planning_state nib_gpu_begin_trial(nib_gpu *gpu, const nib_knob_settings *settings);
bool nib_gpu_end_trial(nib_gpu *gpu, const nib_planning_state *before);

#endif
