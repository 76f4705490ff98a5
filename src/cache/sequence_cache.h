// One sequence's part of the cache. Nothing here waits for the GPU: steps run in order, so what a step writes counts as
// stored from the moment that the step is filled, and a slot that is given up can go to the very next step.
//
// A sequence can go on from a position if the cache has all that the layers need there: the window before it, and the
// recurrent state at it. That always holds for its end, nearly always for a little before, and otherwise at
// checkpoints, which are ends of pages whose attachments are the last to be taken for other use.
#ifndef NIB_CACHE_SEQUENCE_CACHE_H
#define NIB_CACHE_SEQUENCE_CACHE_H

#include "cache/cache.h"

// The recurrent layers' state after `position` tokens. Position 0 needs none, and marks an entry that is not in use.
typedef struct nib_held_state {
    uint32_t position, slot;
} nib_held_state;

// Why a sequence wants a checkpoint.
typedef enum nib_checkpoint_reason {
    NIB_AT_PROMPT_END, // a reply is often dropped or rewritten, and the prompt kept
    NIB_AT_BRANCH,     // another text was the same up to here, so a third may be
    NIB_CHECKPOINT_REASONS,
} nib_checkpoint_reason;

typedef struct nib_sequence_cache {
    nib_cache *cache;
    uint64_t root;         // stands before its text, so that only those with the same adapter share pages
    uint32_t length;       // in tokens
    uint32_t *pages;       // it holds as many as cover `length`
    uint32_t reserved;     // how many pages it has a right to, whether it shares them or not
    uint32_t published;    // how many of its pages are known by their text
    uint32_t window_start; // the first of its pages whose window page it holds; it holds all those after
    nib_held_state recent_states[NIB_MOST_RECENT_STATES]; // the newest first
    nib_held_state page_state;                            // at the end of its last full page
    uint32_t checkpoints[NIB_CHECKPOINT_REASONS];         // positions, or 0
} nib_sequence_cache;

// Close it after a failure too.
bool nib_cache_open(nib_cache *cache, nib_sequence_cache *own);
void nib_cache_close(nib_sequence_cache *own);

// The most tokens that it could reserve now.
uint32_t nib_cache_room(const nib_sequence_cache *own);

// Makes its reservation that for `tokens`, which are at least its length. False, with no change, if there is no room.
bool nib_cache_reserve(nib_sequence_cache *own, uint32_t tokens);

// Asks that a cut to near the end of a prompt of this length stay cheap.
void nib_cache_checkpoint(nib_sequence_cache *own, uint32_t prompt_length);

// Goes back to `position`, or if it cannot go on from there, to the nearest before it from which it can.
void nib_cache_cut(nib_sequence_cache *own, uint32_t position);

// Between steps, for every sequence: publishes the full pages among the first `count` tokens, and lets go of the window
// pages that have slid out of reach.
void nib_cache_settle(nib_sequence_cache *own, const nib_token *tokens, uint32_t count);

// Grows by as many of the first `count` tokens as other sequences have left in the cache, in whole pages.
void nib_cache_share(nib_sequence_cache *own, const nib_token *tokens, uint32_t count);

// How many of its next `count` tokens one step should take. A step keeps a state at its end and, if it is long, at
// one checkpoint on the way.
uint32_t nib_cache_step_limit(const nib_sequence_cache *own, uint32_t count);

// Grows by `count` reserved tokens, at most once in a step, and sets where their rows read and write.
void nib_cache_extend(nib_sequence_cache *own, nib_step_row *rows, uint32_t count);

// The same for a token and its drafts. Up to NIB_STATEFUL_DRAFTS of them, it can then go on from any of these rows.
void nib_cache_extend_with_drafts(nib_sequence_cache *own, nib_step_row *rows, uint32_t count);

// A draft head writes keys for reserved tokens past the sequence's end, and needs them only within that step. This is
// the page after its last, for as long as the step is being filled.
uint32_t nib_cache_borrow_page(nib_sequence_cache *own);
void nib_cache_return_page(nib_sequence_cache *own, uint32_t page);

// Grows from nothing to `length` reserved tokens that are not run, with window pages from `window_start` on.
void nib_cache_jump(nib_sequence_cache *own, uint32_t length, uint32_t window_start);

// Sets the pages in the rows of `count` tokens, from `position` on, that are stored already.
void nib_cache_locate(const nib_sequence_cache *own, uint32_t position, nib_step_row *rows, uint32_t count);

#endif
