// Working out rope's tables of frequencies, for the readers of both containers.
#ifndef NIB_FORMATS_ROPE_H
#define NIB_FORMATS_ROPE_H

#include "formats/settings.h"

// Fills the tables from the bases in settings->rope_source, with no scaling. The layers have their ropes already.
// Those with the main rope turn `turned` values of each head, or if that is 0 all of them, as the others do.
nib_status nib_rope_start(nib_settings *settings, uint32_t turned, const char *path, nib_error *err);

// The head size of the layers that have the main rope.
uint32_t nib_main_head_size(const nib_settings *settings);

void nib_rope_scale_linear(nib_settings *settings, double factor);

// Yarn slows the pairs that turned fewer than `slow_turns` times in the original context, leaves alone those that
// turned more than `fast_turns` times, and blends those between.
typedef struct nib_yarn {
    double factor, original_context, fast_turns, slow_turns;
    bool whole_pairs; // the blend starts and ends on whole pairs
} nib_yarn;

enum { NIB_YARN_FAST_TURNS = 32, NIB_YARN_SLOW_TURNS = 1 }; // the usual beta_fast and beta_slow

void nib_rope_scale_yarn(nib_settings *settings, nib_yarn yarn);

// The factor on sines and cosines that the authors of yarn give. `weight` is usually 1.
double nib_yarn_gain(double factor, double weight);

// Yarn and longrope multiply the main rope's sines and cosines by a factor.
void nib_rope_amplify(nib_settings *settings, double factor);

#endif
