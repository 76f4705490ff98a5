#include "cache/cache.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"

typedef struct pool_sizes {
    uint32_t pages, window_pages, states;
    uint32_t window;
} pool_sizes;

// One for each sequence, and one that they share.
static uint64_t room_for_checkpoints(const nib_cache_params *p) {
    return (uint64_t)p->sequences + 1;
}

// What the sequences can hold at once while a step runs, and room for checkpoints.
static uint64_t count_window_pages(const nib_cache_params *p, uint64_t window) {
    enum { PART_PAGES = 2 }; // a run of positions may start inside one page and end inside another
    uint64_t held = NIB_DIV_UP(window + NIB_WINDOW_SLACK, NIB_PAGE_TOKENS) + PART_PAGES;
    return p->sequences * held + NIB_DIV_UP(p->batch, NIB_PAGE_TOKENS) +
           room_for_checkpoints(p) * NIB_DIV_UP(window, NIB_PAGE_TOKENS);
}

static pool_sizes size_pools(const nib_cache_params *p) {
    // Each sequence may leave its last page part empty.
    pool_sizes sizes = {.pages = NIB_DIV_UP(p->tokens, NIB_PAGE_TOKENS) + p->sequences - 1};
    for (const nib_layer_keeps *layer = p->layers; layer < p->layers + p->layer_count; layer++) {
        // A window that is nearly as long as the context would save nothing, so such a layer keeps every token.
        if (layer->window > sizes.window && count_window_pages(p, layer->window) < sizes.pages) {
            sizes.window = layer->window;
            sizes.window_pages = (uint32_t)count_window_pages(p, layer->window);
        }
        // Beside its recent states, a sequence holds the one at the end of its last full page.
        if (layer->state_bytes)
            sizes.states = (uint32_t)(p->sequences * (nib_recent_states(p) + 1) + room_for_checkpoints(p));
    }
    return sizes;
}

static nib_status allocate_layer(const nib_cache_params *params, uint32_t index, const pool_sizes *sizes,
                                 nib_buffers *buffers, nib_layer_cache *layer, nib_error *err) {
    const nib_layer_keeps *keeps = &params->layers[index];
    layer->is_q8 = params->is_q8;
    layer->has_window_pages = keeps->window && keeps->window <= sizes->window;
    uint64_t tokens = (uint64_t)(layer->has_window_pages ? sizes->window_pages : sizes->pages) * NIB_PAGE_TOKENS;
    if (keeps->token_bytes)
        NIB_TRY(nib_buffers_add(buffers, tokens * nib_cached_token_bytes(params, index), &layer->keys_and_values, err));
    if (keeps->state_bytes)
        NIB_TRY(nib_buffers_add(buffers, sizes->states * keeps->state_bytes, &layer->states, err));
    return NIB_OK;
}

void nib_cache_measure(const nib_cache_params *params, nib_buffers *buffers) {
    pool_sizes sizes = size_pools(params);
    for (uint32_t i = 0; i < params->layer_count; i++)
        allocate_layer(params, i, &sizes, buffers, &(nib_layer_cache){0}, NULL);
}

nib_status nib_cache_create(nib_cache *cache, const nib_cache_params *params, nib_buffers *buffers, nib_error *err) {
    pool_sizes sizes = size_pools(params);
    *cache = (nib_cache){
        .params = *params,
        .window = sizes.window,
        .has_states = sizes.states != 0,
        .layers = NIB_NEW(nib_layer_cache, params->layer_count),
        .unreserved_pages = sizes.pages,
    };
    if (!cache->layers || !nib_pages_create(&cache->pages, sizes.pages, sizes.window_pages, sizes.states))
        return nib_out_of_memory(err);
    for (uint32_t i = 0; i < params->layer_count; i++)
        NIB_TRY(allocate_layer(params, i, &sizes, buffers, &cache->layers[i], err));
    return NIB_OK;
}

void nib_cache_destroy(nib_cache *cache) {
    nib_pages_destroy(&cache->pages);
    free(cache->layers);
}
