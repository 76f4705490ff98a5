#include "engine/trial.h"

#include <math.h>

#include "base/arith.h"
#include "base/error.h"
#include "model/model.h"

// The first round only fills the cache. The second compiles, lets the slices learn their costs, and gives the answer.
enum { FILLING_ROUND, ANSWERING_ROUND, FIRST_TIMED_ROUND, ROUNDS = FIRST_TIMED_ROUND + 3 };
enum { BATCH = 256 };

// A GPU's clocks fall while pipelines compile, and rise only under load. So a quick one goes through the rounds in
// several laps, until it has worked for this long.
static const double BUSY_SECONDS = 0.2;
enum { MOST_LAPS = 16 };

// A round adds some tokens to each sequence, and has it generate some more.
typedef struct routine {
    const char *name;
    uint32_t sequences, depth, added, generated;
} routine;

static const routine workloads[NIB_WORKLOAD_COUNT] = {
    [NIB_WORKLOAD_DECODING] = {"decoding", .sequences = 1, .depth = 64, .added = 1, .generated = 9},
    [NIB_WORKLOAD_BATCH] = {"8 sequences", .sequences = NIB_MAX_TRIAL_SEQUENCES, .depth = 8, .added = 1,
                            .generated = 6},
    [NIB_WORKLOAD_DEPTH] = {"decoding at depth", .sequences = 1, .depth = 6 * BATCH, .added = 1, .generated = 9},
    [NIB_WORKLOAD_PROMPT] = {"a prompt", .sequences = 1, .added = BATCH - 1, .generated = 1},
};

const char *nib_workload_name(nib_workload workload) {
    return workloads[workload].name;
}

static uint32_t sequence_tokens(const routine *w) {
    return NIB_ROUND_UP(w->depth + (ROUNDS - ANSWERING_ROUND) * (w->added + w->generated), NIB_PAGE_TOKENS);
}

bool nib_workload_suits(const nib_model *model, nib_workload workload) {
    return sequence_tokens(&workloads[workload]) <= model->info.trained_context;
}

// The same scattered tokens in every trial.
static nib_status append(const nib_trial *t, uint32_t sequence, uint32_t count, nib_error *err) {
    enum { LARGE_PRIME = 7919 };
    size_t length;
    nib_sequence_tokens(t->sequences[sequence], &length);
    for (size_t position = length; position < length + count; position++) {
        nib_token token =
            (nib_token)((position * NIB_MAX_TRIAL_SEQUENCES + sequence) * LARGE_PRIME % t->model->info.vocabulary);
        NIB_TRY(nib_sequence_append(t->sequences[sequence], &token, 1, err));
    }
    return NIB_OK;
}

static nib_status start_round(nib_trial *t, nib_error *err) {
    const routine *w = &workloads[t->workload];
    nib_generate_params params = {.struct_size = sizeof params, .max_tokens = w->generated};
    if (t->round == ANSWERING_ROUND) {
        params.logprobs = true;
        params.alternatives = NIB_MAX_ALTERNATIVES;
    }
    t->round_seconds = 0;
    for (uint32_t i = 0; i < w->sequences; i++) {
        if (t->round == FILLING_ROUND)
            nib_sequence_truncate(t->sequences[i], 0);
        NIB_TRY(append(t, i, t->round == FILLING_ROUND ? w->depth : w->added, err));
        if (t->round != FILLING_ROUND)
            NIB_TRY(nib_sequence_generate(t->sequences[i], &params, err));
    }
    return NIB_OK;
}

static nib_status create_context(const nib_model *model, const routine *w, nib_context **context, nib_error *err) {
    nib_context_options options = {.struct_size = sizeof options,
                                   .tokens = w->sequences * sequence_tokens(w),
                                   .sequences = w->sequences,
                                   .batch = BATCH,
                                   .sequence_tokens = sequence_tokens(w),
                                   .is_sliced = true};
    return nib_context_create(model, &options, context, err);
}

static nib_status begin(nib_trial *t, nib_error *err) {
    const routine *w = &workloads[t->workload];
    NIB_TRY(nib_cmd_create(t->model->gpu, &t->cmd, err));
    NIB_TRY(create_context(t->model, w, &t->context, err));
    for (uint32_t i = 0; i < w->sequences; i++)
        NIB_TRY(nib_sequence_create(t->context, &t->sequences[i], err));
    return start_round(t, err);
}

// Only the first token of the answering round follows tokens that are the same in every trial.
static nib_status take_tokens(nib_trial *t, nib_sequence *sequence, nib_error *err) {
    for (;;) {
        nib_outcome outcome;
        nib_token token;
        NIB_TRY(nib_sequence_take(sequence, &outcome, &token, err));
        if (outcome != NIB_OUTCOME_TOKEN)
            return NIB_OK;
        if (t->round != ANSWERING_ROUND || t->answer.count || sequence != t->sequences[0])
            continue;
        size_t count;
        const nib_logprob *logprobs = nib_sequence_logprobs(sequence, &count);
        for (size_t i = 1; i < count; i++)
            t->answer.alternatives[t->answer.count++] = logprobs[i];
    }
}

static nib_status retire_slice(nib_trial *t, nib_error *err) {
    double seconds;
    NIB_TRY(nib_context_retire(t->context, t->cmd, &seconds, err));
    t->round_seconds += seconds;
    t->seconds += seconds;
    t->is_running = false;
    for (uint32_t i = 0; i < workloads[t->workload].sequences; i++)
        NIB_TRY(take_tokens(t, t->sequences[i], err));
    return NIB_OK;
}

static nib_status end_round(nib_trial *t, nib_error *err) {
    const routine *w = &workloads[t->workload];
    if (t->round++ < FIRST_TIMED_ROUND)
        return NIB_OK;
    if (!(t->round_seconds > 0))
        return nib_fail(err, NIB_UNSUPPORTED, "this GPU cannot be tuned: its queue has no clock");
    double tokens = w->sequences * NIB_MAX(w->added, w->generated);
    t->tokens_a_second = NIB_MAX(t->tokens_a_second, tokens / t->round_seconds);
    return NIB_OK;
}

nib_status nib_trial_advance(nib_trial *t, double budget, bool *finished, nib_error *err) {
    *finished = false;
    if (!t->context)
        NIB_TRY(begin(t, err));
    if (t->is_running) {
        bool has_ended;
        NIB_TRY(nib_cmd_poll(t->cmd, &has_ended, err));
        if (!has_ended)
            return NIB_OK;
        NIB_TRY(retire_slice(t, err));
    }
    while (!*finished) {
        NIB_TRY(nib_cmd_reset(t->cmd, err));
        NIB_TRY(nib_context_record(t->context, t->cmd, budget, &t->is_running, err));
        if (t->is_running)
            return nib_cmd_submit(t->cmd, err);
        NIB_TRY(end_round(t, err));
        *finished = t->round == ROUNDS && (++t->laps == MOST_LAPS || t->seconds >= BUSY_SECONDS);
        t->round %= ROUNDS;
        if (!*finished)
            NIB_TRY(start_round(t, err));
    }
    return NIB_OK;
}

void nib_trial_close(nib_trial *t) {
    nib_cmd_destroy(t->cmd); // which waits for its slice
    nib_context_destroy(t->context);
    *t = (nib_trial){0};
}

nib_trial_steps nib_trial_steps_taken(const nib_trial *t) {
    nib_trial_steps steps = {0};
    for (const nib_step_plan *plan = t->context->plans; plan < t->context->plans + NIB_KEPT_PLANS; plan++)
        if (plan->last_used)
            steps.shapes[steps.count++] = plan->shape;
    return steps;
}

nib_status nib_queue_trial(const nib_model *model, nib_workload workload, const nib_trial_steps *steps,
                           nib_compile_queue *queue, nib_error *err) {
    nib_context *context;
    nib_status status = create_context(model, &workloads[workload], &context, err);
    for (size_t i = 0; i < steps->count && !status; i++)
        status = nib_queue_shape(context, queue, steps->shapes[i], err);
    nib_context_destroy(context);
    return status;
}

bool nib_answers_agree(const nib_trial_answer *reference, const nib_trial_answer *answer) {
    enum { COMPARED = 4 };
    const float MOST_NATS = 0.5F; // rounding activations to 8 bits moves a logit by up to a few tenths
    for (size_t i = 0; i < NIB_MIN(reference->count, COMPARED); i++) {
        const nib_logprob *wanted = &reference->alternatives[i], *found = answer->alternatives;
        while (found < answer->alternatives + answer->count && found->token != wanted->token)
            found++;
        if (found == answer->alternatives + answer->count || !(fabsf(found->value - wanted->value) <= MOST_NATS))
            return false;
    }
    return true;
}
