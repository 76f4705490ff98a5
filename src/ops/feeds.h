// What the planners of model_ops.h share: the scratch, and the feeds that one op leaves for the next.
#ifndef NIB_OPS_FEEDS_H
#define NIB_OPS_FEEDS_H

#include "kernels/product/matrices.h"
#include "ops/ops.h"

// nib_step_memory's scratch spans.
enum {
    NIB_SCRATCH_FEED_A, // an op reads one feed and writes the other
    NIB_SCRATCH_FEED_B,
    NIB_SCRATCH_QUERIES, // f32 [rows][heads * head_size]
    NIB_SCRATCH_HIDDEN,  // f32 rows on their way to a feed
    NIB_SCRATCH_PARTS,
    NIB_SCRATCH_SCORES,
    NIB_SCRATCH_LIST,
    NIB_SCRATCH_SAMPLER_STATE,
};

// The format in which the dispatch that computes `tokens` rows can write them for `reader`. NONE if it has to leave
// that to nib_stage_feed. It has to scatter them if the reader has an order.
nib_activation_format nib_feed_for(const nib_step *step, nib_reader reader, uint32_t tokens);

// Notes that the next dispatches write a feed, and returns where.
nib_span nib_begin_feed(nib_step *step, nib_reader reader, nib_activation_format format, bool owes_norm);

// Makes a feed of the step's rows in `source`, by a dispatch of its own.
void nib_stage_feed(nib_step *step, nib_span source, nib_reader reader);

uint64_t nib_parts_size(nib_gpu *gpu, const nib_dimensions *dims);
uint64_t nib_sampler_state_size(uint32_t vocabulary);

#endif
