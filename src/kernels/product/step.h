// The rows of a step of the engine, which the product that writes the KV cache has to read. Shaders use all of this.
#ifndef NIB_KERNELS_PRODUCT_STEP_H
#define NIB_KERNELS_PRODUCT_STEP_H

#include <stdint.h>

enum { NIB_PAGE_TOKENS = 32 }; // in a page of the KV cache

// In place of a row's token: the one that the sampler left in the history.
#define NIB_SAMPLED_TOKEN 0xFFFFFFFFU

#define NIB_NO_STATE 0xFFFFFFFFU
enum { NIB_RUN_COUNT_UNIT = 1 << 16, NIB_SHORTEST_LONG_RUN = 16 };

// One token of a step.
typedef struct nib_step_row {
    uint32_t token; // or NIB_SAMPLED_TOKEN
    uint32_t position, sequence;
    uint32_t page, window_page; // that hold this position: in layers that keep every token, and in those with a window
    // The slots of its sequence's recurrent state before this step and after it. NIB_NO_STATE stands for no tokens. A
    // long run may pass one checkpoint, at a page's end: the rows up to there have the checkpoint's slot as their
    // second.
    uint32_t state_before, state_after;
    // A run is the rows of one sequence, which stand together. Row i describes the step's i-th run, whatever its own:
    // the first row, plus NIB_RUN_COUNT_UNIT for each row. It is 0 if there are fewer runs.
    uint32_t run;
    uint32_t text_tokens, segment; // for an encoder: how long the row's text is, and which of a pair it is in
    uint32_t adapter;              // its number, or 0 for none
    float strength;
} nib_step_row;

#endif
