// The search: each value of each knob in turn, on top of the best settings so far.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "engine/trial.h"
#include "gpu/measured.h"
#include "model/model.h"
#include "nibble/tune.h"

// A smaller gain may be noise.
static const double LEAST_GAIN = 1.015;

enum { EVERY_WORKLOAD = (1 << NIB_WORKLOAD_COUNT) - 1 };

typedef struct contender {
    nib_knob_settings settings;
    double speeds[NIB_WORKLOAD_COUNT]; // in tokens a second; 0 until it has been timed
    const char *fault;                 // which puts it out
} contender;

struct nib_tuner {
    const nib_model *model;
    uint32_t workloads; // a bit for each that can run
    // The untuned GPU gives the answers, and warms up meanwhile. It is timed again at the end.
    contender untuned, best, candidate;
    nib_trial_answer answers[NIB_WORKLOAD_COUNT];
    nib_trial_steps steps[NIB_WORKLOAD_COUNT];
    uint32_t knob, choice; // of the candidate; the choice is 0 before the first
    uint32_t knobs_begun;  // the end of the search counts as one more
    bool has_won_once;
    contender *running; // in the trial, or NULL
    nib_trial trial;
    bool is_finished;
    nib_error failure;
};

nib_status nib_tuner_create(const nib_model *model, nib_tuner **tuner, nib_error *err) {
    *tuner = NULL;
    if (!model->info.generates || !nib_workload_suits(model, NIB_WORKLOAD_DECODING))
        return nib_fail(err, NIB_UNSUPPORTED,
                        "tuning needs a model that generates, in a context of 128 tokens or more");
    *tuner = NIB_NEW(nib_tuner, 1);
    if (!*tuner)
        return nib_out_of_memory(err);
    (*tuner)->model = model;
    for (nib_workload w = 0; w < NIB_WORKLOAD_COUNT; w++)
        (*tuner)->workloads |= (uint32_t)nib_workload_suits(model, w) << w;
    // What an earlier result dropped cannot be tried again, so it stays dropped.
    nib_knob_settings earlier = nib_gpu_measured(model->gpu);
    for (size_t i = 0; i < NIB_KNOB_COUNT; i++) {
        nib_knob_settings alone = {0};
        nib_tuning tuning = model->gpu->class_tuning;
        alone.choices[i] = earlier.choices[i];
        nib_apply_knobs(&tuning, &alone);
        (*tuner)->best.settings.choices[i] = tuning.slow_features ? earlier.choices[i] : 0;
    }
    (*tuner)->untuned = (*tuner)->best;
    return NIB_OK;
}

void nib_tuner_destroy(nib_tuner *tuner) {
    if (tuner)
        nib_trial_close(&tuner->trial);
    free(tuner);
}

static void say(const nib_tuner *t, const char *line) {
    const nib_gpu_options *options = &t->model->gpu->options;
    if (options->log)
        options->log(options->log_user, NIB_LOG_INFO, line);
}

// Starts the first of some workloads that the contender has not run. False if there is none.
static bool start_trial(nib_tuner *t, contender *c, uint32_t workloads) {
    for (nib_workload w = 0; w < NIB_WORKLOAD_COUNT && !c->fault; w++) {
        if ((workloads & t->workloads) >> w & 1 && c->speeds[w] == 0) {
            t->running = c;
            t->trial = (nib_trial){.model = t->model, .workload = w};
            return true;
        }
    }
    return false;
}

// Tunings are copied as bytes, so that they can be compared so.
static bool changes_anything(const nib_gpu *gpu, const nib_knob_settings *from, const nib_knob_settings *to) {
    nib_tuning before, after;
    nib_apply_knobs(memcpy(&before, &gpu->class_tuning, sizeof before), from);
    nib_apply_knobs(memcpy(&after, &gpu->class_tuning, sizeof after), to);
    before.slow_features &= gpu->info.features;
    after.slow_features &= gpu->info.features;
    return memcmp((const char *)&before, (const char *)&after, sizeof before) != 0;
}

static void choose_next_candidate(nib_tuner *t) {
    while (t->knob < NIB_KNOB_COUNT) {
        const nib_knob *knob = nib_knob_at(t->knob);
        if (t->choice == NIB_MAX_KNOB_VALUES || !knob->values[t->choice] || !(knob->workloads & t->workloads)) {
            t->knob++;
            t->choice = 0;
            continue;
        }
        t->candidate = (contender){.settings = t->best.settings};
        t->candidate.settings.choices[t->knob] = (uint8_t)++t->choice;
        if (changes_anything(t->model->gpu, &t->best.settings, &t->candidate.settings))
            return;
    }
}

// Compiling is most of the time, and a trial alone has too few pipelines for many cores. So all of a knob's values are
// compiled together. Whatever fails here fails again in its trial, which then tells of it.
static void compile_ahead(nib_tuner *t) {
    nib_gpu *gpu = t->model->gpu;
    const nib_knob *knob = nib_knob_at(t->knob);
    nib_compile_queue queue = {.latest.gpu = gpu, .waiting.gpu = gpu};
    nib_knob_settings settings = t->best.settings;
    for (uint32_t i = 0; i < NIB_MAX_KNOB_VALUES && knob->values[i]; i++) {
        settings.choices[t->knob] = (uint8_t)(i + 1);
        nib_planning_state before = nib_gpu_begin_trial(gpu, &settings);
        for (nib_workload w = 0; w < NIB_WORKLOAD_COUNT; w++)
            if ((knob->workloads & t->workloads) >> w & 1)
                nib_queue_trial(t->model, w, &t->steps[w], &queue, NULL);
        nib_gpu_end_trial(gpu, &before);
    }
    nib_compile(gpu, queue.waiting.dispatches, queue.waiting.count, NULL);
    nib_plan_free(&queue.latest);
    nib_plan_free(&queue.waiting);
}

// A candidate may lose on one workload if it gains more on another. It has to win twice, with both timed anew, or one
// lucky time would beat all that come after it. Returns whether the matter is settled.
static bool judge_candidate(nib_tuner *t) {
    const nib_knob *knob = nib_knob_at(t->knob);
    double gain = 1;
    for (nib_workload w = 0; w < NIB_WORKLOAD_COUNT; w++)
        gain *= t->candidate.speeds[w] > 0 ? t->candidate.speeds[w] / t->best.speeds[w] : 1;
    bool wins = !t->candidate.fault && gain >= LEAST_GAIN;
    t->has_won_once = wins && !t->has_won_once;
    if (t->has_won_once) {
        memset(t->best.speeds, 0, sizeof t->best.speeds);
        memset(t->candidate.speeds, 0, sizeof t->candidate.speeds);
        return false;
    }
    char value[16] = "", line[2 * sizeof(nib_error)];
    if (knob->values[1])
        snprintf(value, sizeof value, " = %u", knob->values[t->choice - 1]);
    if (t->candidate.fault)
        snprintf(line, sizeof line, "%s%s: %s", knob->name, value, t->candidate.fault);
    else
        snprintf(line, sizeof line, "%s%s: %+.1f%%%s", knob->name, value, 100 * (gain - 1), wins ? ", kept" : "");
    say(t, line);
    if (wins)
        t->best = t->candidate;
    return true;
}

static void finish(nib_tuner *t) {
    if (t->best.fault) {
        nib_gpu_warn(t->model->gpu, "nothing is gained: the quickest settings failed on another workload");
        t->best = t->untuned;
    }
    for (nib_workload w = 0; w < NIB_WORKLOAD_COUNT; w++) {
        char line[128];
        snprintf(line, sizeof line, "%s: %.1f tokens/s, from %.1f", nib_workload_name(w), t->best.speeds[w],
                 t->untuned.speeds[w]);
        if (t->workloads >> w & 1)
            say(t, line);
    }
    nib_gpu_set_measured(t->model->gpu, &t->best.settings);
    t->is_finished = true;
}

// A GPU's speed drifts with its heat and with other programs, so old times are not compared with new ones.
static void begin_knob(nib_tuner *t) {
    t->knobs_begun = t->knob + 1;
    memset(t->best.speeds, 0, sizeof t->best.speeds);
    if (t->knob < NIB_KNOB_COUNT)
        compile_ahead(t);
    else
        memset(t->untuned.speeds, 0, sizeof t->untuned.speeds);
}

// At the end the best settings run every workload, since a knob may bear on more of them than it was judged by.
static void start_next_trial(nib_tuner *t) {
    for (;;) {
        if (start_trial(t, &t->untuned, EVERY_WORKLOAD))
            return;
        if (t->knob == 0 && t->choice == 0)
            choose_next_candidate(t);
        if (t->knobs_begun <= t->knob) {
            begin_knob(t);
            continue;
        }
        if (t->knob == NIB_KNOB_COUNT || t->best.fault)
            break;
        uint32_t workloads = nib_knob_at(t->knob)->workloads;
        if (start_trial(t, &t->best, workloads) || start_trial(t, &t->candidate, workloads))
            return;
        if (judge_candidate(t))
            choose_next_candidate(t);
    }
    if (!start_trial(t, &t->best, EVERY_WORKLOAD))
        finish(t);
}

static void take_result(nib_tuner *t) {
    nib_workload w = t->trial.workload;
    if (t->running == &t->untuned) {
        t->answers[w] = t->trial.answer;
        t->steps[w] = nib_trial_steps_taken(&t->trial);
    }
    if (!nib_answers_agree(&t->answers[w], &t->trial.answer))
        t->running->fault = "its answer is wrong";
    t->running->speeds[w] = t->trial.tokens_a_second;
}

// Only a lost device, or the untuned GPU's failure to decode, ends the search.
static nib_status take_failure(nib_tuner *t, const nib_error *why, nib_error *err) {
    bool is_untuned = t->running == &t->untuned;
    if (is_untuned && why->status == NIB_NO_MEMORY && t->trial.workload != NIB_WORKLOAD_DECODING)
        t->workloads &= ~(1U << t->trial.workload);
    else if (is_untuned || why->status == NIB_DEVICE_LOST)
        return nib_fail(err, why->status, "%s", why->message);
    else
        t->running->fault = why->status == NIB_NO_MEMORY ? "it does not fit" : "it does not run";
    return NIB_OK;
}

static nib_status advance(nib_tuner *t, double budget, nib_error *err) {
    if (!t->running)
        start_next_trial(t);
    if (t->is_finished)
        return NIB_OK;
    bool has_ended = false;
    nib_error why = {0};
    nib_planning_state before = nib_gpu_begin_trial(t->model->gpu, &t->running->settings);
    nib_trial_advance(&t->trial, budget, &has_ended, &why);
    if (!nib_gpu_end_trial(t->model->gpu, &before))
        nib_error_set(&why, NIB_DRIVER_ERROR, "a variant does not compile: switch its feature off, and tune again");
    if (!has_ended && !why.status)
        return NIB_OK;
    nib_status status = why.status ? take_failure(t, &why, err) : NIB_OK;
    if (!why.status)
        take_result(t);
    nib_trial_close(&t->trial);
    t->running = NULL;
    return status;
}

nib_status nib_tuner_poll(nib_tuner *tuner, double budget, float *share, bool *finished, nib_error *err) {
    if (!(budget > 0))
        return nib_fail(err, NIB_BAD_ARGUMENT, "the budget is %g seconds, needs more than 0", budget);
    if (!tuner->failure.status && !tuner->is_finished)
        advance(tuner, budget, &tuner->failure);
    if (share)
        *share = tuner->is_finished ? 1 : (float)tuner->knob / (NIB_KNOB_COUNT + 1);
    *finished = tuner->is_finished;
    if (tuner->failure.status && err)
        *err = tuner->failure;
    return tuner->failure.status;
}
