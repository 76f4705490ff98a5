// A context, its sequences and its steps in flight.
#ifndef NIB_ENGINE_CONTEXT_H
#define NIB_ENGINE_CONTEXT_H

#include "cache/pages.h"
#include "model/model.h"

enum { NIB_STEPS_IN_FLIGHT = 3, NIB_SLICED_STEPS_IN_FLIGHT = 16, NIB_RECORDINGS = 4, NIB_MAX_STAGES = 16 };

struct nib_sequence {
    nib_context *context;
    bool in_use;
    // Positions, in order: the caller has `length` tokens, the host `known`, and the GPU is sampling `ahead` more.
    nib_token *tokens;
    uint32_t length, known, ahead;
    uint32_t fed;           // positions whose keys and values are in the cache, or will be when the steps in flight end
    uint32_t goal;          // to be fed even if nothing is generated
    uint32_t found, reused; // up to `found` the cache had them, and feeding only enters them in the GPU's tables
    // Pages: it has a right to `reserved`, which are sure to be there, and has taken `held`.
    uint32_t *pages, reserved, held, published;

    uint64_t epoch; // changes when what is in flight is no longer wanted
    nib_generate_params params;
    nib_token *stop_tokens;
    uint32_t first_sampled;
    nib_logprob *logprobs; // 1 + params.alternatives for each token from first_sampled on, or NULL
    uint32_t to_sample;    // tokens not yet submitted
    nib_outcome ending;    // what follows the last token
    bool broken;           // the sampler met a NaN
};

// A step's shape, planned and recorded.
typedef struct nib_recording {
    nib_step_shape shape;
    nib_plan plan;
    nib_cmd **cmds;                 // a submission each, short enough for any watchdog; none in a sliced context
    size_t cmd_count, cmd_capacity; // the array has NULLs, or ones to be used again, up to its capacity
    uint64_t last_used;             // 0 while it holds nothing
} nib_recording;

// Whom a step's output is for.
typedef struct nib_claim {
    nib_sequence *sequence;
    uint64_t epoch;
} nib_claim;

// What one step in flight has to itself.
typedef struct nib_slot {
    nib_buffer *tables, *results, *logprobs;
    nib_step_output *outputs; // these two point into `tables`
    nib_step_row *rows;
    nib_claim *claims;
    nib_recording recordings[NIB_RECORDINGS], *running;
} nib_slot;

struct nib_context {
    const nib_model *model;
    nib_context_options options; // with the values in force
    uint32_t max_outputs;
    nib_step_memory memory;
    nib_span tables;  // the outputs' table, and then the rows'
    nib_span *caches; // one for each layer
    nib_buffers buffers;

    nib_sequence *sequences;
    nib_pages pages;
    uint32_t unreserved_pages;

    nib_slot slots[NIB_SLICED_STEPS_IN_FLIGHT];
    uint32_t slot_count;
    uint64_t submitted, finished; // steps; step n uses slot n % slot_count
    struct nib_slicer *slicer;    // NULL unless it is sliced
    nib_error failure;

    nib_stage stages[NIB_MAX_STAGES];
    size_t stage_count;
};

// steps.c: the slot to fill for the next step, which needs one to be free; starting it, which in a sliced context only
// plans it; and seeing whether the oldest has finished, in which case *slot is that, and otherwise NULL.
nib_slot *nib_next_slot(nib_context *context);
nib_status nib_step_start(nib_context *context, nib_step_shape shape, nib_error *err);
nib_status nib_step_collect(nib_context *context, bool block, nib_slot **slot, nib_error *err);

// slices.c
nib_status nib_slicer_create(nib_context *context, nib_error *err);
void nib_slicer_destroy(struct nib_slicer *slicer);

// schedule.c: filling the next slot, with no rows if there is no work or no slot; handing a finished step's tokens to
// their sequences; and copying the failure that ended the context, if there was one.
nib_step_shape nib_fill_step(nib_context *context);
void nib_deliver_step(const nib_slot *slot);
nib_status nib_context_failure(const nib_context *context, nib_error *err);

// sequence.c
bool nib_sequence_reserve(nib_sequence *sequence, uint32_t length);
void nib_sequence_cut(nib_sequence *sequence, uint32_t known);
void nib_sequence_receive(nib_sequence *sequence, nib_token token, const nib_logprob *logprobs);

// prefixes.c: taking the pages that the cache has of the tokens before `end`; the page for position `fed`; and going
// back, so that tokens are fed again from `position` or a little before.
void nib_sequence_find_prefix(nib_sequence *sequence, uint32_t end);
uint32_t nib_sequence_next_page(nib_sequence *sequence);
void nib_sequence_rewind(nib_sequence *sequence, uint32_t position);

#endif
