#include "cache/saving.h"

#include <string.h>

#include "base/arith.h"
#include "gpu/plan.h"

static uint64_t page_bytes(const nib_state_layer *layer) {
    return (uint64_t)layer->token_bytes * NIB_PAGE_TOKENS;
}

static uint64_t all_page_bytes(const nib_state_layer *layer, uint32_t length) {
    return (NIB_DIV_UP(length, NIB_PAGE_TOKENS) - layer->first_page) * page_bytes(layer);
}

static uint64_t layer_bytes(const nib_state_layer *layer, uint32_t length) {
    return length ? all_page_bytes(layer, length) + layer->state_bytes : 0;
}

void nib_cache_list_layers(const nib_sequence_cache *own, uint32_t length, nib_state_layer *layers) {
    const nib_cache *cache = own->cache;
    uint32_t window_start = NIB_MAX(own->window_start, nib_first_in_window(cache, length, NIB_WINDOW_SLACK));
    for (uint32_t i = 0; i < cache->params.layer_count; i++)
        layers[i] = (nib_state_layer){.token_bytes = nib_cached_token_bytes(&cache->params, i),
                                      .first_page = cache->layers[i].has_window_pages ? window_start : 0,
                                      .state_bytes = cache->params.layers[i].state_bytes};
}

uint64_t nib_saved_cache_size(const nib_state_layer *layers, uint32_t count, uint32_t length) {
    uint64_t size = 0;
    for (uint32_t i = 0; i < count; i++)
        size += layer_bytes(&layers[i], length);
    return size;
}

bool nib_cache_has_layers(const nib_cache *cache, const nib_state_layer *layers, uint32_t count, uint32_t length) {
    if (count != cache->params.layer_count)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        const nib_layer_keeps *keeps = &cache->params.layers[i];
        if (layers[i].token_bytes != nib_cached_token_bytes(&cache->params, i) ||
            layers[i].state_bytes != keeps->state_bytes || layers[i].first_page > NIB_DIV_UP(length, NIB_PAGE_TOKENS))
            return false;
    }
    return true;
}

bool nib_cache_can_restore(const nib_cache *cache, const nib_state_layer *layers, uint32_t length) {
    for (uint32_t i = 0; i < cache->params.layer_count; i++)
        if (layers[i].first_page > (cache->layers[i].has_window_pages ? nib_first_in_window(cache, length, 0) : 0))
            return false;
    return true;
}

void nib_cache_start_restoring(nib_sequence_cache *own, const nib_state_layer *layers, uint32_t length) {
    uint32_t window_start = nib_first_in_window(own->cache, length, NIB_WINDOW_SLACK);
    for (uint32_t i = 0; i < own->cache->params.layer_count; i++)
        window_start = NIB_MAX(window_start, layers[i].first_page);
    nib_cache_jump(own, length, window_start);
}

// Where one of the sequence's pages is in a layer's buffer.
static uint64_t page_offset(const nib_sequence_cache *own, uint32_t layer, uint32_t index) {
    nib_step_row row;
    nib_cache_locate(own, index * NIB_PAGE_TOKENS, &row, 1);
    uint64_t page = own->cache->layers[layer].has_window_pages ? row.window_page : row.page;
    return page * nib_cached_token_bytes(&own->cache->params, layer) * NIB_PAGE_TOKENS;
}

// From `at` among a layer's saved bytes, as far as its pages are neighbours.
static nib_span find_span(const nib_sequence_cache *own, uint32_t layer, const nib_state_layer *saved, uint64_t at,
                          uint64_t most) {
    const nib_layer_cache *buffers = &own->cache->layers[layer];
    uint64_t pages_end = all_page_bytes(saved, own->length), page = page_bytes(saved);
    if (at >= pages_end)
        return nib_subspan(buffers->states, own->recent_states[0].slot * saved->state_bytes + at - pages_end,
                           NIB_MIN(pages_end + saved->state_bytes - at, most));
    uint32_t index = saved->first_page + (uint32_t)(at / page);
    uint64_t offset = page_offset(own, layer, index) + at % page, size = page - at % page;
    while (size < most && at + size < pages_end && page_offset(own, layer, ++index) == offset + size)
        size += page;
    return nib_subspan(buffers->keys_and_values, offset, NIB_MIN(size, most));
}

nib_extent nib_cache_next_extent(const nib_sequence_cache *own, const nib_state_layer *layers,
                                 nib_extent_cursor *cursor, uint64_t most) {
    for (; cursor->layer < own->cache->params.layer_count; cursor->layer++, cursor->layer_at = cursor->at) {
        const nib_state_layer *saved = &layers[cursor->layer];
        // A state from a context that kept every token has more than the window.
        if (own->cache->layers[cursor->layer].has_window_pages && own->window_start > saved->first_page)
            cursor->at =
                NIB_MAX(cursor->at, cursor->layer_at + (own->window_start - saved->first_page) * page_bytes(saved));
        if (cursor->at - cursor->layer_at == layer_bytes(saved, own->length))
            continue;
        nib_extent extent = {find_span(own, cursor->layer, saved, cursor->at - cursor->layer_at, most), cursor->at};
        cursor->at += extent.span.size;
        return extent;
    }
    return (nib_extent){0};
}

// Clears all but the first `used` of a page's items, and returns their end.
static uint8_t *clear_items(uint8_t *items, size_t size, size_t used) {
    memset(items + used * size, 0, (NIB_PAGE_TOKENS - used) * size);
    return items + NIB_PAGE_TOKENS * size;
}

void nib_cache_clear_unused(const nib_sequence_cache *own, const nib_state_layer *layers, uint8_t *saved) {
    const nib_cache_params *params = &own->cache->params;
    size_t used = own->length % NIB_PAGE_TOKENS;
    for (uint32_t i = 0; used && i < params->layer_count; saved += layer_bytes(&layers[i++], own->length)) {
        size_t size = params->layers[i].head_bytes / (params->is_q8 ? 2 : 1);
        uint8_t *end = saved + all_page_bytes(&layers[i], own->length);
        for (uint8_t *head = end - page_bytes(&layers[i]); head < end;) {
            head = clear_items(head, size, used); // keys
            head = clear_items(head, size, used); // values
            if (params->is_q8)
                head = clear_items(head, NIB_Q8_SCALE_BYTES, used);
        }
    }
}
