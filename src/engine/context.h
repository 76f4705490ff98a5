// A context: the cache, the working memory, the sequences that share them, and the steps in flight.
#ifndef NIB_ENGINE_CONTEXT_H
#define NIB_ENGINE_CONTEXT_H

#include "engine/profile.h"
#include "engine/sequence.h"
#include "engine/texts.h"
#include "model/model.h"

enum {
    // One runs and one waits while the host fills the third, so the GPU never waits for the host.
    NIB_STEPS_IN_FLIGHT = 3,
    NIB_SLICED_STEPS_IN_FLIGHT = 16, // a frame may hold several steps, and several frames are in flight
    NIB_KEPT_PLANS = 16,
};

// A plan as commands for one slot: a submission each, short enough for any watchdog.
typedef struct nib_recording {
    nib_cmd **cmds;
    size_t count, capacity; // past `count`, the array has NULLs, or commands to be used again
    size_t unrestricted;    // how many come before the first that reads the restrictions
    uint64_t limit;         // on the work in each
    double timed_work;      // in the first, if marks time it, and otherwise 0
} nib_recording;

// The plan for a shape of step, which all slots share. A sliced context records it anew for each step.
typedef struct nib_step_plan {
    nib_step_shape shape;
    nib_plan plan;
    // Commands that are running cannot be submitted again, so each slot has its own. Empty until it needs them.
    nib_recording recordings[NIB_STEPS_IN_FLIGHT];
    uint64_t last_used; // 0 while it holds nothing
} nib_step_plan;

// Whom a step's output is for.
typedef struct nib_claim {
    nib_sequence *sequence;
    uint64_t epoch;
    uint32_t position;  // of the token that is sampled
    void *restrictions; // its row, or NULL
} nib_claim;

// What one step in flight has to itself: the buffers through which the host talks to it.
typedef struct nib_slot {
    nib_buffer *tables, *restrictions, *results, *logprobs;
    nib_buffer *fetched;      // or NULL: see nib_step_memory
    nib_step_output *outputs; // these two point into `tables`
    nib_step_row *rows;
    nib_claim *claims; // one for each output; in a transfer or a step of texts, only the first, for its epoch
    const nib_transfer_piece *piece;
    nib_step_shape shape;
    uint32_t runs;       // of rows, each of which is one sequence's
    uint32_t restricted; // outputs
    bool awaits_token;   // a mask needs a token that an earlier step has yet to give
    nib_step_plan *plan;
} nib_slot;

// The scheduler keeps sequences that have one row waiting apart from those that have more.
typedef enum nib_queue { NIB_DECODING, NIB_PREFILLING, NIB_QUEUES } nib_queue;

struct nib_context {
    const nib_model *model;
    nib_context_options options; // with the values in force
    nib_buffers buffers;         // all of its device memory
    nib_cache cache;
    nib_step_memory memory;

    nib_sequence *sequences;
    uint32_t first_in_line[NIB_QUEUES]; // indices of sequences
    bool prefills_first;                // since the last step had no room for any prompt
    bool has_just_scored, has_just_transferred;
    nib_staging staging;
    nib_texts texts;

    nib_step_plan plans[NIB_KEPT_PLANS];
    nib_slot slots[NIB_SLICED_STEPS_IN_FLIGHT];
    uint32_t slot_count;
    uint64_t submitted, finished; // counts of steps
    // The newest step is submitted only up to its sampling, which follows once the step before has given its tokens.
    bool is_holding;
    uint32_t *mask; // room to make one in

    nib_draft_costs draft_costs;
    uint32_t compiled_keys;     // the most for which a lone sequence's steps with drafts have been compiled
    nib_context *draft_context; // the draft model's, or NULL

    struct nib_slicer *slicer; // NULL unless it is sliced
    nib_profile profile;
    nib_error failure; // the first, which ends the context
};

// Steps are numbered from 0 as they are submitted.
static inline nib_slot *nib_slot_of_step(nib_context *context, uint64_t step) {
    return &context->slots[step % context->slot_count];
}

static inline bool nib_has_steps_in_flight(const nib_context *context) {
    return context && context->finished < context->submitted;
}

static inline bool nib_context_is_busy(const nib_context *context) {
    return !context->failure.status &&
           (nib_has_steps_in_flight(context) || nib_has_steps_in_flight(context->draft_context));
}

static inline void nib_count_streams(nib_context *context) {
    context->draft_costs.streams = 0;
    for (uint32_t i = 0; i < context->options.sequences; i++)
        context->draft_costs.streams += context->sequences[i].generation.to_sample != 0;
}

static inline nib_status nib_context_failure(const nib_context *context, nib_error *err) {
    if (context->failure.status && err)
        *err = context->failure;
    return context->failure.status;
}

#endif
