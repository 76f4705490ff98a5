// Timing one workload under one tuning, a slice at a time, in a context of its own.
#ifndef NIB_ENGINE_TRIAL_H
#define NIB_ENGINE_TRIAL_H

#include "engine/steps.h"
#include "gpu/knobs.h"

enum { NIB_MAX_TRIAL_SEQUENCES = 8 };

// The likeliest tokens after the same few, in each trial of a workload.
typedef struct nib_trial_answer {
    nib_logprob alternatives[NIB_MAX_ALTERNATIVES];
    size_t count;
} nib_trial_answer;

// Set the first two members, and leave the rest zero.
typedef struct nib_trial {
    const nib_model *model;
    nib_workload workload;

    nib_context *context;
    nib_sequence *sequences[NIB_MAX_TRIAL_SEQUENCES];
    nib_cmd *cmd;
    uint32_t round, laps;
    double round_seconds, seconds;
    bool is_running; // a slice

    double tokens_a_second; // in the best round
    nib_trial_answer answer;
} nib_trial;

const char *nib_workload_name(nib_workload workload);

// Whether it stays within the context that the model was trained on.
bool nib_workload_suits(const nib_model *model, nib_workload workload);

nib_status nib_trial_advance(nib_trial *trial, double budget, bool *finished, nib_error *err);
void nib_trial_close(nib_trial *trial);

// The steps that a workload takes, whatever the tuning.
typedef struct nib_trial_steps {
    nib_step_shape shapes[NIB_KEPT_PLANS];
    size_t count;
} nib_trial_steps;

// Of a trial that has finished, and is not yet closed.
nib_trial_steps nib_trial_steps_taken(const nib_trial *trial);

// For the pipelines that a trial would need under the present tuning.
nib_status nib_queue_trial(const nib_model *model, nib_workload workload, const nib_trial_steps *steps,
                           nib_compile_queue *queue, nib_error *err);

// Whether they are as near as two right variants' roundings leave them.
bool nib_answers_agree(const nib_trial_answer *reference, const nib_trial_answer *answer);

#endif
