// Speculative decoding: when a generation drafts, from what, and how many tokens.
//
// A step runs a sequence's last token and its drafts, and samples after each of them. A draw depends on the logits, the
// seed and the position alone. So it is the token that a step with no drafts would have drawn, for as long as each draw
// before it equals its draft, and the first that differs ends the run.
//
// Drafting needs every token before it, so it waits for the steps in flight, which plain decoding never does. Whether
// to wait is decided from tokens that are so far back that they have always arrived. So a lone sequence's steps do not
// depend on timing, and nor does its text.
#ifndef NIB_ENGINE_DRAFTS_H
#define NIB_ENGINE_DRAFTS_H

#include "engine/lookup.h"

enum { NIB_MAX_DRAFTS = 15 };

// What a context's generations choose by. Times are in steps of one row.
typedef struct nib_draft_costs {
    float row;           // each further row of a step
    float later_saving;  // by how much less each costs after the first few
    float wait;          // for which the GPU is idle, once for each step with drafts
    float model_step;    // of the draft model, or the draft head
    uint32_t model_most; // tokens that it can draft at a time; 0 if there is none
    bool looks_up;
    uint32_t lag;     // the most steps that are in flight while another is filled
    uint32_t rows;    // the most that a step can sample
    uint32_t streams; // sequences that are generating now
} nib_draft_costs;

// How far the draft model's copy of a sequence has got.
typedef enum nib_mirroring { NIB_MIRROR_STALE, NIB_MIRROR_FOLLOWS, NIB_MIRROR_DRAFTS } nib_mirroring;

// One generation's. It starts from zeros, which never draft.
typedef struct nib_drafts {
    nib_lookup lookup;
    float model_hit_rate;
    uint32_t promising; // bit i: drafting looked worth while i tokens ago
    bool is_drafting;   // it did when the last step was filled, so the next one waits too
    bool are_models;    // those in flight are the draft model's, or the head's
    uint32_t unchecked; // how many are in flight; they stand after the sequence's known tokens
    nib_mirroring mirroring;
    uint32_t from_head;     // how many a draft head has been asked for, until a step takes them
    bool is_head_in_flight; // so only the GPU's history has those, and not yet the sequence's list
} nib_drafts;

// False if memory ran out. Free them then too.
bool nib_drafts_create(nib_drafts *drafts, const nib_lookup_texts *texts);
void nib_drafts_free(nib_drafts *drafts);

// Takes the generation's next token. `draft` is what stood in its place, if any are unchecked.
void nib_drafts_receive(nib_drafts *drafts, const nib_draft_costs *costs, nib_token token, nib_token draft);

// Whether the sequence's next step has to wait for the `ahead` tokens that are being sampled, and may have drafts.
bool nib_drafts_are_due(const nib_drafts *drafts, const nib_draft_costs *costs, uint32_t ahead);

typedef struct nib_draft_choice {
    uint32_t count; // 0 if drafting does not pay
    bool uses_model;
    nib_token tokens[NIB_MAX_DRAFTS]; // unless it does
} nib_draft_choice;

// The drafts that promise the most tokens a second.
nib_draft_choice nib_drafts_choose(const nib_drafts *drafts, const nib_draft_costs *costs);

// The longest draft of at most `most` tokens. A sequence has 1, 2, 4, 8 or 16 rows, so that steps have few shapes.
uint32_t nib_draft_length_within(uint32_t most);

// The longest that all the streams can have in one step.
uint32_t nib_share_of_drafts(const nib_draft_costs *costs);

#endif
