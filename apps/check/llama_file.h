// GGUF files of Llamas with random weights, for the commands that test or time a GPU with no model at hand.
#ifndef NIB_APPS_CHECK_LLAMA_FILE_H
#define NIB_APPS_CHECK_LLAMA_FILE_H

#include <stdio.h>

#include "nibble/nibble.h"

typedef struct llama_shape {
    uint32_t layers, width, ffn_width, heads, kv_heads, vocabulary, context;
} llama_shape;

#define LLAMA_NORM_EPSILON 1e-5F

// After the header come the matrices, in Q4_0: the embedding; each layer's Q, K, V, attention output, gate, up and
// down; and the output. Then come the norms, in f32: two for each layer, and the output's. Returns the matrices' bytes.
uint64_t llama_put_header(FILE *file, const llama_shape *shape);

// Its file is made up as it is read, so it takes next to none of the host's memory.
nib_status llama_open_random(nib_gpu *gpu, const llama_shape *shape, nib_model **model, nib_error *err);

#endif
