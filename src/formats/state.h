// A saved sequence as bytes. docs/state.md specifies them, and every later release has to read them.
#ifndef NIB_FORMATS_STATE_H
#define NIB_FORMATS_STATE_H

#include "nibble/text.h"

enum { NIB_STATE_VERSION = 1, NIB_STATE_NAME_BYTES = 64 };
enum { NIB_STATE_F16_CACHE = 1, NIB_STATE_Q8_CACHE = 2 };

// What a cache was computed with.
typedef struct nib_state_origin {
    uint64_t model, settings, adapter; // hashes; the last is 0 for none
    float strength;                    // the adapter's
    uint32_t cache_format;
    char name[NIB_STATE_NAME_BYTES]; // the model's, for messages; padded with NULs
} nib_state_origin;

// What the cache holds of one layer: its pages from `first_page` on, and then its recurrent state.
typedef struct nib_state_layer {
    uint32_t token_bytes, first_page;
    uint64_t state_bytes;
} nib_state_layer;

// The arrays of a state that has been read lie in the caller's bytes, and need not be aligned.
typedef struct nib_state {
    nib_state_origin origin;
    uint32_t token_count, cached_count; // the cache is of the first so many tokens
    uint32_t layer_count;
    const void *layers, *tokens, *messages, *cache; // nib_state_layer; nib_token; a conversation's, if it is one
    uint64_t messages_size, cache_size;
} nib_state;

// Checks all but the cache, of which it does not even need the bytes.
nib_status nib_state_read_head(const void *bytes, size_t size, nib_state *state, nib_error *err);
nib_status nib_state_read(const void *bytes, size_t size, nib_state *state, nib_error *err);

// Allocates a state whose cache, which is its last bytes, is zeros. Seal it once that has been filled in.
nib_status nib_state_create(const nib_state *state, uint8_t **bytes, size_t *size, nib_error *err);
void nib_state_seal(uint8_t *bytes);

#endif
