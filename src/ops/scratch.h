// Scratch memory for the values that ops hand to each other.
//
// A step is a chain of blocks: the embedding, each layer's mixer and feed-forward part, the head and the sampler. The
// blocks take turns with two arenas, so a value lasts to the end of the block after the one that made it.
//
// An arena is a set of buffers and not one buffer, since WebGPU forbids a dispatch to read and write the same one. Its
// sizes come from planning the largest steps. So an op must ask for no more spans, and no larger ones, in a step with
// fewer rows or on a GPU that has given up a feature: it asks for a span even where it turns out not to need it.
#ifndef NIB_OPS_SCRATCH_H
#define NIB_OPS_SCRATCH_H

#include "gpu/buffers.h"
#include "gpu/plan.h"

enum { NIB_ARENA_BUFFERS = 16 };

typedef struct nib_arenas {
    nib_span buffers[2][NIB_ARENA_BUFFERS]; // those that are not needed are empty
} nib_arenas;

// The arenas while one step is being planned.
typedef struct nib_scratch {
    nib_arenas arenas;
    bool grows;     // the plan is only for their sizes, which rise to what is asked
    uint32_t turn;  // the current block's arena
    uint32_t taken; // a bit for each of its buffers
} nib_scratch;

void nib_scratch_next_block(nib_scratch *scratch);

// A whole buffer of at least `size` bytes, which may hold anything. Fails the plan if there is none.
nib_span nib_scratch_take(nib_scratch *scratch, uint64_t size, nib_plan *plan);

// Adds a buffer to the list for each size that the arenas have grown to.
nib_status nib_arenas_allocate(nib_arenas *arenas, nib_buffers *buffers, nib_error *err);

#endif
