// Gemma 4's small models give a token an embedding for each layer, which that layer adds to the residual stream.
#ifndef NIB_OPS_PER_LAYER_H
#define NIB_OPS_PER_LAYER_H

#include "ops/linear.h"

typedef struct nib_per_layer_source {
    uint32_t layers, width;
    nib_matrix embedding;  // [vocabulary][layers * width]; with no rows if the host fetches them
    nib_matrix projection; // [layers * width][the model's width]
    nib_span norm;         // f32 [width]
} nib_per_layer_source;

// On the rows of the embedding.
float nib_per_layer_gain(const nib_per_layer_source *source);

// Fills step->rows.per_layer, from the tokens and from the residual, which is their usual embedding.
void nib_op_embed_per_layer(nib_step *step, const nib_per_layer_source *source);

// activation(gate * input) * the layer's embedding
nib_activations nib_op_gate_per_layer(nib_step *step, uint32_t layer, const nib_matrix *gate, nib_activation activation,
                                      nib_activations input, nib_reader next);

#endif
