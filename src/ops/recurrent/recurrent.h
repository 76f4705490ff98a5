// The mixers that keep a state in place of keys and values: LFM's short convolution, and Gated DeltaNet.
#ifndef NIB_OPS_RECURRENT_RECURRENT_H
#define NIB_OPS_RECURRENT_RECURRENT_H

#include "formats/settings.h"
#include "ops/activations.h"

typedef struct nib_recurrent_weights {
    nib_matrix input; // whose result is the source in shaders.h
    nib_span vectors; // the weights in shaders.h
} nib_recurrent_weights;

// What a sequence keeps for one such layer, in a model of this width.
uint64_t nib_recurrent_state_bytes(const nib_mixer_settings *settings, uint32_t width);

// Each takes the result of the input matrix, and moves the rows' sequences on to their next states.
nib_activations nib_op_convolve(nib_step *step, const nib_mixer_settings *settings,
                                const nib_recurrent_weights *weights, const nib_layer_cache *cache, nib_span projected,
                                nib_reader next);
nib_activations nib_op_delta(nib_step *step, const nib_mixer_settings *settings, const nib_recurrent_weights *weights,
                             const nib_layer_cache *cache, nib_span projected, nib_reader next);

#endif
