// The cache owns all that layers keep between tokens: keys and values of every token, keys and values of a sliding
// window, and recurrent state. This header sizes and allocates it; sequence_cache.h shares it out.
#ifndef NIB_CACHE_CACHE_H
#define NIB_CACHE_CACHE_H

#include "cache/pages.h"
#include "gpu/buffers.h"

enum {
    // A sequence holds this many tokens before its window too, so that steps which ran past a stop, and the other small
    // cuts, never cost a second run.
    NIB_WINDOW_SLACK = 2 * NIB_PAGE_TOKENS,
    // For the same reason it holds the states after its last three steps, which is how many can be in flight.
    NIB_RECENT_STATES = 3,
    // A step keeps a state after each of so many drafts, which with those around its last token makes two more to hold.
    NIB_STATEFUL_DRAFTS = 3,
    NIB_MOST_RECENT_STATES = NIB_STATEFUL_DRAFTS + 2,
};

// What one layer keeps.
typedef struct nib_layer_keeps {
    uint32_t token_bytes; // of keys and values, in f16
    uint32_t head_bytes;  // of one head's key, or its value; a page has those of its 32 tokens together
    uint32_t window;      // how many of the last tokens it looks at; 0 for all
    uint64_t state_bytes; // for each sequence, whatever its length
} nib_layer_keeps;

typedef struct nib_cache_params {
    const nib_layer_keeps *layers;
    uint32_t layer_count;
    uint32_t tokens, sequences, sequence_tokens, batch; // as in nib_context_options, with no zeros
    bool is_q8;
    bool reuses_prefixes;
    bool ends_steps_at_checkpoints; // since its recurrent shaders keep a state only at a step's end
    bool has_drafts;
} nib_cache_params;

static inline uint32_t nib_recent_states(const nib_cache_params *params) {
    return params->has_drafts ? NIB_MOST_RECENT_STATES : NIB_RECENT_STATES;
}

typedef struct nib_cache {
    nib_cache_params params;
    uint32_t window; // the widest of the layers that use the window pages; 0 if none does
    bool has_states;
    nib_layer_cache *layers;
    nib_pages pages;
    uint32_t unreserved_pages;
} nib_cache;

// In q8, each KV head of a token has a word for the scales of its key and its value.
enum { NIB_Q8_SCALE_BYTES = 4 };

// What a token's keys and values take of a layer in this cache.
static inline uint32_t nib_cached_token_bytes(const nib_cache_params *params, uint32_t layer) {
    const nib_layer_keeps *keeps = &params->layers[layer];
    if (!params->is_q8 || !keeps->token_bytes)
        return keeps->token_bytes;
    return keeps->token_bytes / (2 * keeps->head_bytes) * (keeps->head_bytes + NIB_Q8_SCALE_BYTES);
}

// The first page that a token at `position`, or `slack` before it, has in its window.
static inline uint32_t nib_first_in_window(const nib_cache *cache, uint32_t position, uint32_t slack) {
    return (position - NIB_MIN(position, cache->window - 1 + slack)) / NIB_PAGE_TOKENS;
}

// Adds a cache's buffers to a list with no GPU, for their sizes.
void nib_cache_measure(const nib_cache_params *params, nib_buffers *buffers);

// The buffers stay the list's. Destroy the cache after a failure too.
nib_status nib_cache_create(nib_cache *cache, const nib_cache_params *params, nib_buffers *buffers, nib_error *err);
void nib_cache_destroy(nib_cache *cache);

#endif
