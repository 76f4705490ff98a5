// A sequence: its tokens, how far the GPU has got with them, and what it is generating.
//
// Its counters are positions in one list of tokens. During a generation they stand like this:
//
//   0                        length         known           known + ahead
//   |-- the caller has them --|-- received, --|-- being sampled --|
//                                not taken       by steps in flight
//
// and the GPU's progress through the same list is:
//
//   0                 entered                   cache.length
//   |-- run, or in flight --|-- found in the cache, --|-- waiting for a step
//                              not yet entered in the
//                              GPU's history and page table
//
// Drafts that a step is checking stand in the list from `known` on, and each counts as a token being sampled.
#ifndef NIB_ENGINE_SEQUENCE_H
#define NIB_ENGINE_SEQUENCE_H

#include "base/arith.h"
#include "cache/sequence_cache.h"
#include "engine/drafts.h"
#include "engine/restriction.h"
#include "engine/transfer.h"
#include "model/adapter.h"

typedef struct nib_generation {
    nib_generate_params params;
    nib_token *stop_tokens; // a copy of the caller's
    nib_restriction restriction;
    uint32_t dead_end; // the first position being sampled at which that allows no token, or 0
    nib_drafts drafts;
    uint32_t start;     // the position of its first token
    uint32_t to_sample; // how many tokens no step has been asked for yet
    // 1 + params.alternatives for each token from `first_scored` on, or NULL. Those of `unscored` of the prompt's
    // tokens are yet to come.
    nib_logprob *logprobs;
    uint32_t first_scored, unscored;
    nib_outcome ending; // what follows its last token
    nib_error failure;  // or this does
} nib_generation;

struct nib_sequence {
    nib_context *context; // NULL while it is not in use
    nib_token *tokens;
    uint32_t length, known, ahead, entered;
    uint32_t appended; // the end of the last tokens that were appended, which are run even if nothing is generated
    nib_sequence_cache cache;
    size_t reused; // how many tokens it has found in the cache
    size_t accepted_drafts, rejected_drafts;
    uint64_t epoch;     // changes when what is in flight is no longer wanted
    uint64_t last_step; // the last that ran any of its rows, counting from 1
    nib_generation generation;
    nib_transfer transfer;
    const nib_adapter *adapter; // or NULL, with a strength of 0
    float strength;
};

// How many rows it has waiting for a step.
uint32_t nib_sequence_waiting(const nib_sequence *sequence);

// Takes the `count` tokens that have been written after its own, for which it has room, as appended.
void nib_sequence_accept(nib_sequence *sequence, uint32_t count);

// Ends any generation or transfer, and forgets all but the first `known` tokens.
void nib_sequence_cut(nib_sequence *sequence, uint32_t known);

// Keeps its tokens, but has those from `position` on run again. Where the cache cannot go on from there, more are.
void nib_sequence_rewind(nib_sequence *sequence, uint32_t position);

// Whether its next rows are run for the logprobs of the prompt's tokens.
static inline bool nib_sequence_is_scoring(const nib_sequence *sequence) {
    return sequence->generation.unscored && sequence->entered + 1 < sequence->generation.start;
}

// How many of the tokens before `position` count as generated.
static inline uint32_t nib_generated_before(const nib_generation *g, uint32_t position) {
    return NIB_MIN(g->params.resumed, g->start) + position - g->start;
}

// How to draw the token at `position`, but for the row, the logprobs and the restrictions.
nib_step_output nib_sequence_sampler(const nib_sequence *sequence, uint32_t position);

// Whether its next step may have drafts, once the steps in flight have ended; and whether it may now.
bool nib_sequence_wants_drafts(const nib_sequence *sequence);
bool nib_sequence_can_draft(const nib_sequence *sequence);

// Puts as many of these drafts after its tokens as it can use and has room for, and returns how many.
uint32_t nib_sequence_place_drafts(nib_sequence *sequence, const nib_token *tokens, uint32_t count);

// Writes its restrictions for the token at `position`. If that fails, so does the generation.
void nib_sequence_restrict(nib_sequence *sequence, uint32_t position, void *bytes);

// These take the result of a step.
void nib_sequence_receive_score(nib_sequence *sequence, const nib_logprob *logprobs);
void nib_sequence_receive(nib_sequence *sequence, nib_token token, const nib_logprob *logprobs);

#endif
