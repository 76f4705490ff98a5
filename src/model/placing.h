// Finding a checkpoint's tensors a place on the GPU: choosing each matrix's type, joining and cutting matrices, and
// packing all vectors into one buffer. Matrices are only listed here, for upload.h to read.
#ifndef NIB_MODEL_PLACING_H
#define NIB_MODEL_PLACING_H

#include "model/model.h"
#include "model/offload.h"
#include "model/upload.h"

// If uploads->vector_image is NULL, it is a dry run, which allocates nothing on the GPU and reads nothing.
typedef struct nib_placer {
    nib_model *model;
    const nib_checkpoint *checkpoint;
    nib_quant quant;
    nib_uploads *uploads;
    nib_offload to_move, movable,
        moved; // how much is to go to host memory; and of what has been placed, how much could and did
    uint64_t vector_bytes;
    const nib_tensor *ordered;                                   // the last matrix that had an order of columns
    nib_column_order order;                                      // and that order
    nib_span codebooks[NIB_LAYOUT_IQ1_M + 1 - NIB_LAYOUT_IQ3_S]; // those that have a place already
} nib_placer;

static inline nib_joined nib_alone(nib_role role, uint32_t layer) {
    return (nib_joined){.layer = layer, .count = 1, .roles = {role}};
}

// Returns where to write its words, or NULL in a dry run.
void *nib_place_words(nib_placer *placer, uint64_t count, nib_span *span);

// As f32, one after another, and then a lone one's bias. A convolution's weights are turned, to [taps][channels]. The
// span stays empty if the layer has none of them.
nib_status nib_place_vectors(nib_placer *placer, nib_joined vectors, nib_span *span, nib_error *err);

// With its bias, if it has one. `matrix` has to be part of the model, which frees its segments.
nib_status nib_place_matrix(nib_placer *p, nib_joined parts, nib_matrix *matrix, nib_error *err);

// Whether two matrices of a layer can share a segment.
bool nib_are_alike(const nib_placer *placer, nib_role first, nib_role second, uint32_t layer);

// The most rows of a role's matrix that one segment can hold.
nib_status nib_segment_capacity(const nib_placer *placer, nib_role role, uint32_t layer, uint64_t *rows,
                                nib_error *err);

#endif
