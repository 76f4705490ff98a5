// Weights that do not fit the GPU's memory go to the host's, where the GPU reads them across the bus. What a token
// reads least of goes first.
#ifndef NIB_MODEL_OFFLOAD_H
#define NIB_MODEL_OFFLOAD_H

#include "model/model.h"

// Bytes of the two kinds of weights that may move.
typedef struct nib_offload {
    uint64_t tables;  // of embeddings, of which a token reads one row
    uint64_t experts; // of which it reads a few
} nib_offload;

// How much of each kind has to move, for the weights to fit beside `used` bytes and leave `spare` ones. With `spare` 0,
// weights that fit stay, and others leave room for a modest context. Nothing moves if that would not be enough.
nib_offload nib_choose_offload(const nib_gpu *gpu, uint64_t weight_bytes, nib_offload movable, uint64_t used,
                               uint64_t spare);

// Says what has moved, and what that costs.
void nib_warn_of_offload(const nib_model *model, nib_offload moved);

#endif
