// Measuring a GPU, to find the variants and the sizes of workgroups with which it runs a model most quickly.
//
// A tuner tries one change at a time on the model's real steps. It keeps a change that is quicker by the GPU's clock,
// and whose log-probabilities agree with those from before. Its result is part of what nib_gpu_save_cache gives, and
// takes effect once the GPU has no context: so a context's results never change in the course of its life.
#ifndef NIBBLE_TUNE_H
#define NIBBLE_TUNE_H

#include "nibble.h"

typedef struct nib_tuner nib_tuner;

// The model has to generate, and to outlast the tuner, which takes the memory of one small context at a time.
NIB_API nib_status nib_tuner_create(const nib_model *model, nib_tuner **tuner, nib_error *err);

// Submits about `budget` seconds of work, if the last has finished. It does not wait for the GPU, but some calls
// compile. No other thread may use the GPU during a call, and other work on it disturbs the times. Sets *share, which
// may be NULL, to how much is done, from 0 to 1. Each trial is logged as NIB_LOG_INFO. After a failure it can only be
// destroyed.
NIB_API nib_status nib_tuner_poll(nib_tuner *tuner, double budget, float *share, bool *finished, nib_error *err);

// Before it has finished, this cancels it, and nothing changes. It waits for the work that is running.
NIB_API void nib_tuner_destroy(nib_tuner *tuner);

#endif
