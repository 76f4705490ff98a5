#include "gpu/measured.h"

// Under the planning lock. A feature that has been dropped stays so.
static void put_to_use(nib_gpu *gpu, const nib_knob_settings *settings) {
    gpu->tuning = gpu->class_tuning;
    nib_apply_knobs(&gpu->tuning, settings);
    gpu->info.features &= ~gpu->tuning.slow_features;
    if (!(gpu->info.features & NIB_FEATURE_MATRIX))
        gpu->knows_fragments = false;
}

static void use_measured_if_free(nib_gpu *gpu) {
    if (gpu->tuning_holds || !gpu->measured_is_new)
        return;
    put_to_use(gpu, &gpu->measured);
    gpu->measured_is_new = false;
}

void nib_gpu_hold_tuning(nib_gpu *gpu) {
    nib_mutex_lock(gpu->planning);
    gpu->tuning_holds++;
    nib_mutex_unlock(gpu->planning);
}

void nib_gpu_release_tuning(nib_gpu *gpu) {
    nib_mutex_lock(gpu->planning);
    gpu->tuning_holds--;
    use_measured_if_free(gpu);
    nib_mutex_unlock(gpu->planning);
}

void nib_gpu_set_measured(nib_gpu *gpu, const nib_knob_settings *settings) {
    nib_mutex_lock(gpu->planning);
    gpu->measured = *settings;
    gpu->measured_is_new = true;
    use_measured_if_free(gpu);
    nib_mutex_unlock(gpu->planning);
}

nib_knob_settings nib_gpu_measured(const nib_gpu *gpu) {
    nib_mutex_lock(gpu->planning);
    nib_knob_settings settings = gpu->measured;
    nib_mutex_unlock(gpu->planning);
    return settings;
}

nib_planning_state nib_gpu_begin_trial(nib_gpu *gpu, const nib_knob_settings *settings) {
    nib_mutex_lock(gpu->planning);
    nib_planning_state before = {.tuning = gpu->tuning,
                                 .features = gpu->info.features,
                                 .subgroup_size = gpu->info.subgroup_size,
                                 .matrix = gpu->matrix,
                                 .knows_fragments = gpu->knows_fragments,
                                 .has_costly_marks = gpu->has_costly_marks};
    put_to_use(gpu, settings);
    gpu->has_costly_marks = true;
    gpu->tuning_holds++;
    nib_mutex_unlock(gpu->planning);
    return before;
}

bool nib_gpu_end_trial(nib_gpu *gpu, const nib_planning_state *before) {
    nib_mutex_lock(gpu->planning);
    bool all_compiled = gpu->info.features == (before->features & ~gpu->tuning.slow_features);
    gpu->tuning = before->tuning;
    gpu->info.features = before->features;
    gpu->info.subgroup_size = before->subgroup_size;
    gpu->matrix = before->matrix;
    gpu->knows_fragments = before->knows_fragments;
    gpu->has_costly_marks = before->has_costly_marks;
    nib_mutex_unlock(gpu->planning);
    nib_gpu_release_tuning(gpu);
    return all_compiled;
}
