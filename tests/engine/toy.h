// A toy model on the back end that runs nothing. A key, a value and a recurrent state are each a hash of the tokens up
// to their position. As a step "runs", every one that its rows read is checked against the sequence's history, so a
// page or a state that is stale, or another sequence's, fails the test at once.
#ifndef NIB_TESTS_ENGINE_TOY_H
#define NIB_TESTS_ENGINE_TOY_H

#include "engine/context.h"
#include "unit.h"

enum { TOY_TOKENS = 16 }; // that it generates; so few that stops come soon

// Its first layer keeps every token.
typedef struct toy_layers {
    uint32_t window; // of the second; 0 for none
    bool has_state;  // the third is recurrent; otherwise it has half that window
    // If not 0, a second toy with the same layers is its draft model, and gives another token one time in so many.
    uint32_t drafts_per_error;
    bool has_head; // those drafts come from a head of its own, with a cache like the first layer's
} toy_layers;

typedef struct toy {
    nib_gpu *gpu;
    nib_model *model;
    nib_context *context;
    uint64_t seed;                // for when the GPU finishes things
    uint64_t rows_run, steps_run; // by the layers, so far
    uint32_t entered_rows;        // of the step that is running, until its layers have run
    uint64_t *residual;           // a hash for each row
    uint32_t *masks;              // for each output
    uint32_t tokens_per_error;    // 0 unless it is a draft model, or has a head
    bool is_head_running;         // the step is one in which that drafts
    uint64_t *kept_hidden;        // as in nib_step_memory, but hashes
    struct toy *drafter;          // or NULL
    struct toy *running;          // of the two
} toy;

// `path` is any model of three layers, whose plans it uses.
toy *toy_open(const char *path, toy_layers layers, nib_context_options options, uint64_t seed);

// Also checks that no page or state is held once the sequences are gone, and that no GPU memory is.
void toy_close(toy *t);

// The token that it generates after these, and the first of their logits.
nib_token toy_next(const nib_token *tokens, size_t count);
nib_token toy_next_among(const nib_token *tokens, size_t count, uint32_t mask);
float toy_logit(const nib_token *tokens, size_t count);

// It allows so many tokens, from the lower half and from the upper in turn. So a mask that is a token late is wrong.
enum { TOY_CONSTRAINED_TOKENS = 40 };
const nib_constraint *toy_constraint(void);

static inline uint32_t toy_mask(size_t generated) {
    return generated % 2 ? 0xFF00 : 0x00FF;
}

// Checks each sequence's counters, and recounts who holds each page and state.
void toy_check(const toy *t);

#endif
