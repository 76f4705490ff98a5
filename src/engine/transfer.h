// Moving a sequence's cache between the GPU and a saved state, a piece in each of some steps that do nothing else.
#ifndef NIB_ENGINE_TRANSFER_H
#define NIB_ENGINE_TRANSFER_H

#include "cache/saving.h"
#include "gpu/plan.h"

typedef enum nib_direction { NIB_SAVING, NIB_RESTORING, NIB_DIRECTIONS } nib_direction;

typedef struct nib_transfer {
    nib_state_layer *layers; // NULL unless one is under way
    nib_direction direction;
    uint32_t length; // that the sequence's cache has, or has yet to grow to
    nib_extent_cursor cursor;
    uint64_t cache_size, moved; // the second counts what has been saved
    const uint8_t *restored;    // the caller's saved cache
    uint64_t restored_size;     // if that is less than cache_size, a draft head's pages are missing, and get zeros
    uint8_t *saved;             // the whole state, which stays until it is taken
    size_t saved_size;
} nib_transfer;

enum { NIB_PIECES_IN_FLIGHT = 3, NIB_MOST_EXTENTS = 128 };

// What one step moves, through a buffer that the host can see.
typedef struct nib_transfer_piece {
    nib_buffer *buffers[NIB_DIRECTIONS]; // NULL until they are needed
    nib_direction direction;
    nib_extent extents[NIB_MOST_EXTENTS];
    uint64_t offsets[NIB_MOST_EXTENTS]; // in the buffer
    size_t count;
} nib_transfer_piece;

// A context's pieces, which take turns.
typedef struct nib_staging {
    nib_transfer_piece pieces[NIB_PIECES_IN_FLIGHT];
    uint64_t filled, finished;
} nib_staging;

nib_status nib_staging_prepare(nib_staging *staging, nib_gpu *gpu, nib_direction direction, uint64_t piece_bytes,
                               nib_error *err);
void nib_staging_free(nib_staging *staging);

static inline bool nib_is_restoring(const nib_transfer *transfer) {
    return transfer->layers && transfer->direction == NIB_RESTORING;
}

// Drops one that is under way. A state that has been saved whole stays.
void nib_transfer_abandon(nib_transfer *transfer, nib_sequence_cache *cache);

// The transfer's next piece, or NULL if it has none ready, or all are in flight. Restoring ends with the last one's
// filling, since later steps come after it.
nib_transfer_piece *nib_transfer_fill(nib_transfer *transfer, const nib_sequence_cache *cache, nib_staging *staging);

void nib_transfer_plan(const nib_transfer_piece *piece, nib_plan *plan);

// Takes a piece that has been saved.
void nib_transfer_receive(nib_transfer *transfer, const nib_sequence_cache *cache, const nib_transfer_piece *piece);

#endif
