// Working out rope's tables of frequencies, for the readers of both containers.
#ifndef NIB_FORMATS_ROPE_H
#define NIB_FORMATS_ROPE_H

#include "formats/settings.h"

// Fills the tables for heads of this size from the bases in settings->rope_source, with no scaling.
void nib_rope_start(nib_settings *settings, uint32_t head_size);

void nib_rope_scale_linear(nib_settings *settings, double factor);

// Yarn slows the pairs that turned fewer than `slow_turns` times in the original context, leaves alone those that
// turned more than `fast_turns` times, and blends those between.
typedef struct nib_yarn {
    double factor, original_context, fast_turns, slow_turns;
    bool whole_pairs; // the blend starts and ends on whole pairs
} nib_yarn;

enum { NIB_YARN_FAST_TURNS = 32, NIB_YARN_SLOW_TURNS = 1 }; // the usual beta_fast and beta_slow

// Scales the frequencies, and returns the usual factor on their sines and cosines.
double nib_rope_scale_yarn(nib_settings *settings, nib_yarn yarn);

// Yarn and longrope multiply the sines and cosines by a factor, which is the same as multiplying the scores by its
// square. This does so in the layers that have the main rope, so they must have been given their ropes.
void nib_rope_scale_scores(nib_settings *settings, double squared_factor);

#endif
