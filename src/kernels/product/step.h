// The rows of a step of the engine, which the product that writes the KV cache has to read. Shaders use all of this.
#ifndef NIB_KERNELS_PRODUCT_STEP_H
#define NIB_KERNELS_PRODUCT_STEP_H

#include <stdint.h>

enum { NIB_PAGE_TOKENS = 32 }; // in a page of the KV cache

// In place of a row's token: the one that the sampler left in the history.
#define NIB_SAMPLED_TOKEN 0xFFFFFFFFU

// One token of a step.
typedef struct nib_step_row {
    uint32_t token; // or NIB_SAMPLED_TOKEN
    uint32_t position, sequence;
    uint32_t page, window_page; // that hold this position: in layers that keep every token, and in those with a window
    // The slots of its sequence's recurrent state before this step and after it. All ones stands for no tokens yet.
    uint32_t state_before, state_after;
    uint32_t unused;
} nib_step_row;

#endif
