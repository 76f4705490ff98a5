// Starting and ending a sequence's transfer.
#include "engine/state.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/checksum.h"
#include "base/error.h"
#include "nibble/state.h"

// The host copies a piece within one call, which in a frame loop has to be short.
enum { PIECE_BYTES = 32 << 20, SLICED_PIECE_BYTES = 2 << 20 };
enum { PIECES_IN_ALL = 16 }; // so that a small context gets small buffers

static nib_state_origin origin_of(const nib_sequence *s) {
    const nib_model *model = s->context->model;
    const nib_rope_source *rope = &model->settings->rope_source;
    const float settings[] = {(float)model->quant, (float)(s->context->options.sequence_tokens > model->short_context),
                              (float)rope->base, (float)rope->factor};
    nib_state_origin origin = {
        .model = model->identity,
        .settings = nib_xxh64(settings, sizeof settings, 0),
        .adapter = s->adapter ? s->adapter->identity : 0,
        .strength = s->strength,
        .cache_format = s->context->options.kv == NIB_KV_Q8 ? NIB_STATE_Q8_CACHE : NIB_STATE_F16_CACHE,
    };
    snprintf(origin.name, sizeof origin.name, "%s with %u layers of %u", model->info.family, model->info.layers,
             model->info.width);
    return origin;
}

static nib_status prepare_staging(nib_context *context, nib_direction direction, nib_error *err) {
    nib_gpu *gpu = context->model->gpu;
    uint64_t size = context->options.is_sliced ? SLICED_PIECE_BYTES : PIECE_BYTES;
    size = NIB_MIN(size, NIB_MIN(context->buffers.bytes / PIECES_IN_ALL, gpu->info.max_buffer_bytes / 2));
    return nib_staging_prepare(&context->staging, gpu, direction, NIB_ROUND_UP(size, NIB_ANY_SPAN_ALIGNMENT), err);
}

// The last token is left out of the cache, since generating has to run it for its logits.
nib_status nib_save_with_messages(nib_sequence *s, const void *messages, size_t size, nib_error *err) {
    uint32_t layer_count = s->context->cache.params.layer_count, cached = s->length - NIB_MIN(s->length, 1);
    NIB_TRY(prepare_staging(s->context, NIB_SAVING, err));
    nib_transfer t = {.layers = NIB_NEW(nib_state_layer, layer_count), .direction = NIB_SAVING, .length = cached};
    if (!t.layers)
        return nib_out_of_memory(err);
    nib_sequence_cut(s, s->length);
    nib_sequence_rewind(s, cached);
    s->appended = cached;
    nib_cache_list_layers(&s->cache, cached, t.layers);
    t.cache_size = nib_saved_cache_size(t.layers, layer_count, cached);
    nib_state state = {.origin = origin_of(s),
                       .token_count = s->length,
                       .cached_count = cached,
                       .layer_count = layer_count,
                       .layers = t.layers,
                       .tokens = s->tokens,
                       .messages = messages,
                       .messages_size = size,
                       .cache_size = t.cache_size};
    nib_status status = nib_state_create(&state, &t.saved, &t.saved_size, err);
    if (!status && !t.cache_size)
        nib_state_seal(t.saved);
    if (status || !t.cache_size) {
        free(t.layers);
        t.layers = NULL;
    }
    free(s->transfer.saved);
    s->transfer = t;
    return status;
}

nib_status nib_sequence_save(nib_sequence *sequence, nib_error *err) {
    return nib_save_with_messages(sequence, NULL, 0, err);
}

static nib_status check_tokens(const nib_sequence *s, const nib_state *state, nib_error *err) {
    nib_state_origin ours = origin_of(s);
    if (state->origin.model != ours.model)
        return nib_fail(err, NIB_BAD_ARGUMENT,
                        "the state was saved with another model: %s (%016" PRIx64 "), and this is %s (%016" PRIx64 ")",
                        state->origin.name, state->origin.model, ours.name, ours.model);
    if (state->token_count > nib_cache_room(&s->cache))
        return nib_fail(err, NIB_CONTEXT_FULL, "the saved state's %u tokens do not fit in a context with room for %u",
                        state->token_count, nib_cache_room(&s->cache));
    for (size_t i = 0; i < state->token_count; i++) {
        nib_token token;
        memcpy(&token, (const uint8_t *)state->tokens + i * sizeof token, sizeof token);
        if (token >= s->context->model->info.vocabulary)
            return nib_fail(err, NIB_BAD_FILE, "the saved state is damaged: token %u is outside the vocabulary", token);
    }
    return NIB_OK;
}

// The state's layers, and then any more that the context has: a draft head's is the last, and either may lack it.
static nib_state_layer *list_layers(const nib_sequence *s, const nib_state *state) {
    const nib_cache_params *params = &s->context->cache.params;
    nib_state_layer *layers = NIB_NEW(nib_state_layer, NIB_MAX(state->layer_count, params->layer_count));
    if (layers) {
        layers[params->layer_count - 1].token_bytes = nib_cached_token_bytes(params, params->layer_count - 1);
        memcpy(layers, state->layers, state->layer_count * sizeof *layers);
    }
    return layers;
}

static bool has_own_layers(const nib_sequence *s, const nib_state *state, const nib_state_layer *layers) {
    const nib_cache *cache = &s->context->cache;
    uint32_t count = s->context->model->info.layers;
    return (state->layer_count == count || state->layer_count == count + 1) &&
           nib_cache_has_layers(cache, layers, cache->params.layer_count, state->cached_count) &&
           nib_saved_cache_size(layers, count, state->cached_count) <= state->cache_size &&
           nib_saved_cache_size(layers, state->layer_count, state->cached_count) == state->cache_size;
}

// Why a state's cache cannot be used, or NULL.
static const char *find_obstacle(const nib_sequence *s, const nib_state *state, const nib_state_layer *layers) {
    nib_state_origin ours = origin_of(s), theirs = state->origin;
    const nib_cache *cache = &s->context->cache;
    if (theirs.adapter != ours.adapter || theirs.strength != ours.strength)
        return "it was saved with another adapter, or another strength";
    if (theirs.settings != ours.settings)
        return "the model was then quantized otherwise as it loaded, or had another rope";
    if (theirs.cache_format != ours.cache_format || !has_own_layers(s, state, layers))
        return "its cache has another format";
    if (!nib_cache_can_restore(cache, layers, state->cached_count))
        return "it has only each sliding window, and a context as small as this keeps every token";
    return NULL;
}

static void warn_of_obstacle(const nib_sequence *s, const char *obstacle) {
    char message[192];
    snprintf(message, sizeof message, "only the saved state's tokens can be used, and are run again: %s", obstacle);
    nib_gpu_warn(s->context->model->gpu, message);
}

nib_status nib_restore_from(nib_sequence *s, const nib_state *state, bool *has_cache, nib_error *err) {
    NIB_TRY(check_tokens(s, state, err));
    NIB_TRY(prepare_staging(s->context, NIB_RESTORING, err));
    nib_state_layer *layers = list_layers(s, state);
    if (!layers)
        return nib_out_of_memory(err);
    const char *obstacle = find_obstacle(s, state, layers);
    if (obstacle)
        warn_of_obstacle(s, obstacle);
    if (has_cache)
        *has_cache = !obstacle;

    nib_sequence_cut(s, 0);
    memcpy(s->tokens, state->tokens, state->token_count * sizeof(nib_token));
    nib_sequence_accept(s, state->token_count);
    if (obstacle || !state->cache_size) {
        free(layers);
        return NIB_OK;
    }
    s->appended = state->cached_count;
    nib_cache_start_restoring(&s->cache, layers, state->cached_count);
    s->transfer = (nib_transfer){
        .layers = layers,
        .direction = NIB_RESTORING,
        .length = state->cached_count,
        .cache_size = nib_saved_cache_size(layers, s->context->cache.params.layer_count, state->cached_count),
        .restored = state->cache,
        .restored_size = state->cache_size,
        .saved = s->transfer.saved,
        .saved_size = s->transfer.saved_size};
    return NIB_OK;
}

nib_status nib_sequence_restore(nib_sequence *sequence, const void *bytes, size_t size, bool *has_cache,
                                nib_error *err) {
    nib_state state;
    NIB_TRY(nib_state_read(bytes, size, &state, err));
    return nib_restore_from(sequence, &state, has_cache, err);
}

bool nib_sequence_is_transferring(const nib_sequence *sequence) {
    return sequence->transfer.layers && !sequence->context->failure.status;
}

nib_status nib_sequence_finish_transfer(nib_sequence *sequence, nib_error *err) {
    while (nib_sequence_is_transferring(sequence))
        NIB_TRY(nib_context_wait(sequence->context, NULL, err));
    return nib_context_failure(sequence->context, err);
}

nib_status nib_sequence_take_state(nib_sequence *sequence, void **bytes, size_t *size, nib_error *err) {
    nib_transfer *t = &sequence->transfer;
    *bytes = NULL;
    *size = 0;
    if (t->layers && t->direction == NIB_SAVING)
        return nib_context_failure(sequence->context, err);
    if (!t->saved)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the sequence was not being saved, or was changed meanwhile");
    *bytes = t->saved;
    *size = t->saved_size;
    t->saved = NULL;
    return NIB_OK;
}

nib_status nib_state_tokens(const void *bytes, size_t size, nib_token **tokens, size_t *count, nib_error *err) {
    nib_state state;
    *tokens = NULL;
    *count = 0;
    NIB_TRY(nib_state_read_head(bytes, size, &state, err));
    *tokens = NIB_NEW(nib_token, state.token_count);
    if (!*tokens)
        return nib_out_of_memory(err);
    *count = state.token_count;
    memcpy(*tokens, state.tokens, *count * sizeof **tokens);
    return NIB_OK;
}
