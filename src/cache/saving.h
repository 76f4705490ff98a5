// A sequence's cache as the run of bytes that a saved state holds: each layer's pages, and then its recurrent state.
#ifndef NIB_CACHE_SAVING_H
#define NIB_CACHE_SAVING_H

#include "cache/sequence_cache.h"
#include "formats/state.h"

// Sets what each layer will have to save once the sequence, which does not share meanwhile, has grown to `length`.
void nib_cache_list_layers(const nib_sequence_cache *own, uint32_t length, nib_state_layer *layers);

// The bytes of such a cache.
uint64_t nib_saved_cache_size(const nib_state_layer *layers, uint32_t count, uint32_t length);

// Whether these are this cache's layers, and then whether they have all that it keeps of `length` tokens.
bool nib_cache_has_layers(const nib_cache *cache, const nib_state_layer *layers, uint32_t count, uint32_t length);
bool nib_cache_can_restore(const nib_cache *cache, const nib_state_layer *layers, uint32_t length);

// Gives an empty sequence the pages and the state for `length` reserved tokens. Their contents are yet to come.
void nib_cache_start_restoring(nib_sequence_cache *own, const nib_state_layer *layers, uint32_t length);

// Bytes that stand together both on the GPU and in the saved cache.
typedef struct nib_extent {
    nib_span span;
    uint64_t saved_at;
} nib_extent;

typedef struct nib_extent_cursor {
    uint32_t layer;
    uint64_t layer_at, at; // in the saved cache: where the layer starts, and the next byte
} nib_extent_cursor;

// The next extent, of at most `most` bytes, which is a multiple of 16. It is empty if there are no more.
nib_extent nib_cache_next_extent(const nib_sequence_cache *own, const nib_state_layer *layers,
                                 nib_extent_cursor *cursor, uint64_t most);

// The rest of a last page holds what other texts left there, which is not to be given away.
void nib_cache_clear_unused(const nib_sequence_cache *own, const nib_state_layer *layers, uint8_t *saved);

#endif
