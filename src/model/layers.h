// Which of a layer's tensors become which of its ops' weights.
#ifndef NIB_MODEL_LAYERS_H
#define NIB_MODEL_LAYERS_H

#include "model/placing.h"

// Fills in the model's layer, and what it keeps. `ropes` has a table for each nib_rope.
nib_status nib_place_layer(nib_placer *placer, uint32_t index, const nib_span *ropes, nib_error *err);

#endif
