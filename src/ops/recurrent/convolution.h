// Planning convolve.comp, which both recurrent mixers use.
#ifndef NIB_OPS_RECURRENT_CONVOLUTION_H
#define NIB_OPS_RECURRENT_CONVOLUTION_H

#include "ops/recurrent/recurrent.h"
#include "ops/recurrent/shaders.h"

// All but where the result goes.
nib_convolve_args nib_convolution_args(const nib_step *step, const nib_mixer_settings *settings,
                                       const nib_recurrent_weights *weights, const nib_layer_cache *cache,
                                       nib_span projected);

void nib_plan_convolution(nib_step *step, const nib_convolve_args *args);

#endif
