// Checking a model's settings and giving them to its layers, for the readers of both containers.
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/reader.h"

nib_status nib_take_count(double value, uint32_t limit, const char *name, const char *path, uint32_t *count,
                          nib_error *err) {
    if (isnan(value))
        return nib_fail(err, NIB_BAD_FILE, "%s: %s is missing or not a number", path, name);
    if (value < 1 || value > limit || value != floor(value))
        return nib_fail(err, NIB_BAD_FILE, "%s: %s is %.15g, needs a whole number from 1 to %" PRIu32, path, name,
                        value, limit);
    *count = (uint32_t)value;
    return NIB_OK;
}

nib_status nib_take_count_or_zero(double value, uint32_t limit, const char *name, const char *path, uint32_t *count,
                                  nib_error *err) {
    *count = 0;
    return value == 0 ? NIB_OK : nib_take_count(value, limit, name, path, count, err);
}

nib_status nib_take_positive(double value, const char *name, const char *path, double *number, nib_error *err) {
    if (isnan(value))
        return nib_fail(err, NIB_BAD_FILE, "%s: %s is missing or not a number", path, name);
    if (value < FLT_MIN || value > FLT_MAX)
        return nib_fail(err, NIB_BAD_FILE, "%s: %s is %g, needs a positive 32-bit float", path, name, value);
    *number = value;
    return NIB_OK;
}

nib_status nib_take_window(double tokens, const char *path, uint32_t *window, nib_error *err) {
    *window = 0;
    if (tokens == 0)
        return NIB_OK;
    // Some files switch the window off with a huge number. No context is longer than the limit, so that does as well.
    return nib_take_count(tokens > (double)NIB_MAX_CONTEXT ? (double)NIB_MAX_CONTEXT : tokens, NIB_MAX_CONTEXT,
                          "sliding_window", path, window, err);
}

static nib_status check_attention(const nib_attention_settings *attention, const char *path, nib_error *err) {
    if (attention->heads % attention->kv_heads != 0)
        return nib_fail(err, NIB_BAD_FILE, "%s has %" PRIu32 " heads, which cannot share %" PRIu32 " KV heads evenly",
                        path, attention->heads, attention->kv_heads);
    if (attention->head_size == 0 || attention->head_size % 8 != 0 || attention->head_size > NIB_MAX_HEAD_SIZE)
        return nib_fail(err, NIB_UNSUPPORTED, "%s has heads of size %" PRIu32 "; nibble needs a multiple of 8 up to %d",
                        path, attention->head_size, NIB_MAX_HEAD_SIZE);
    if (attention->gate == NIB_GATE_PER_HEAD && attention->heads % 4 != 0)
        return nib_fail(err, NIB_UNSUPPORTED, "%s has gates for %" PRIu32 " heads; nibble needs a multiple of 4", path,
                        attention->heads);
    return NIB_OK;
}

static bool is_delta_head_size(uint32_t size) {
    return size >= 32 && size <= NIB_MAX_DELTA_HEAD_SIZE && size == nib_pow2_floor(size);
}

static nib_status check_delta(const nib_delta_settings *delta, const char *path, nib_error *err) {
    if (delta->value_heads % delta->key_heads != 0)
        return nib_fail(err, NIB_BAD_FILE,
                        "%s has %" PRIu32 " value heads, which cannot share %" PRIu32 " key heads evenly", path,
                        delta->value_heads, delta->key_heads);
    if (!is_delta_head_size(delta->key_size) || !is_delta_head_size(delta->value_size))
        return nib_fail(err, NIB_UNSUPPORTED,
                        "%s has Gated DeltaNet heads of %" PRIu32 " by %" PRIu32 "; nibble needs 32, 64 or 128", path,
                        delta->key_size, delta->value_size);
    return NIB_OK;
}

static nib_status check_mixer(const nib_mixer_settings *mixer, const char *path, nib_error *err) {
    if (mixer->kind != NIB_MIXER_ATTENTION && mixer->taps < 2)
        return nib_fail(err, NIB_UNSUPPORTED, "%s has a convolution of one tap; nibble needs two or more", path);
    if (mixer->kind == NIB_MIXER_DELTA)
        NIB_TRY(check_delta(&mixer->delta, path, err));
    return check_attention(&mixer->attention, path, err);
}

static nib_status check_feed_forward(uint32_t width, const nib_feed_forward_settings *part, const char *path,
                                     nib_error *err) {
    uint32_t inner = part->dense.width % 4 != 0 || !part->experts.count ? part->dense.width : part->experts.width;
    if (width % 4 != 0 || inner % 4 != 0)
        return nib_fail(err, NIB_UNSUPPORTED,
                        "%s has width %" PRIu32 " and feed-forward width %" PRIu32 "; nibble needs multiples of 4",
                        path, width, inner);
    if (part->experts.count && part->experts.used > part->experts.count)
        return nib_fail(err, NIB_BAD_FILE, "%s uses %" PRIu32 " experts for each token, but has only %" PRIu32, path,
                        part->experts.used, part->experts.count);
    return NIB_OK;
}

nib_status nib_check_layers(const nib_settings *settings, const char *path, nib_error *err) {
    if (settings->per_layer_width % 4 != 0 || (uint64_t)settings->per_layer_width * settings->layers > NIB_MAX_WIDTH)
        return nib_fail(err, NIB_UNSUPPORTED,
                        "%s has embeddings of %" PRIu32 " for each layer; nibble needs a multiple of 4, and %d in all",
                        path, settings->per_layer_width, NIB_MAX_WIDTH);
    for (const nib_layer_settings *layer = settings->layer; layer < settings->layer + settings->layers; layer++) {
        NIB_TRY(check_mixer(&layer->mixer, path, err));
        NIB_TRY(check_feed_forward(settings->width, &layer->feed_forward, path, err));
    }
    return NIB_OK;
}

void nib_reset_layer(nib_layer_settings *layer) {
    nib_attention_settings *attention = &layer->mixer.attention;
    attention->rope = NIB_ROPE_MAIN;
    attention->long_rope = NIB_ROPE_LONG;
    attention->window = 0;
    attention->score_gain = 1;
}

void nib_start_layers(nib_settings *settings, const nib_family *family, nib_layer_settings layer) {
    nib_attention_settings *attention = &layer.mixer.attention;
    if (attention->head_size == 0)
        attention->head_size = settings->width / attention->heads;
    nib_reset_layer(&layer);
    for (uint32_t i = 0; i < settings->layers; i++)
        settings->layer[i] = layer;
    settings->family = family->name;
    settings->embedding_gain = family->scales_embedding ? sqrtf((float)settings->width) : 1;
    settings->residual_gain = settings->logit_divisor = 1;
}

void nib_set_score_scale(nib_settings *settings, double scale) {
    for (uint32_t i = 0; i < settings->layers; i++) {
        nib_attention_settings *attention = &settings->layer[i].mixer.attention;
        attention->score_gain *= scale * sqrt(attention->head_size);
    }
}

void nib_grow_queries(nib_settings *settings, double growth, uint32_t interval) {
    for (uint32_t i = 0; i < settings->layers; i++) {
        settings->layer[i].mixer.attention.query_growth = growth;
        settings->layer[i].mixer.attention.growth_interval = interval;
    }
}

static bool can_share_cache(const nib_attention_settings *a, const nib_attention_settings *b) {
    return a->window == b->window && a->kv_heads == b->kv_heads && a->head_size == b->head_size;
}

nib_status nib_share_caches(nib_settings *settings, uint32_t count, const char *path, nib_error *err) {
    uint32_t owners = settings->layers - NIB_MIN(count, settings->layers);
    for (uint32_t i = owners; i < settings->layers; i++) {
        nib_attention_settings *attention = &settings->layer[i].mixer.attention;
        uint32_t end = owners;
        while (end > 0 && !can_share_cache(&settings->layer[end - 1].mixer.attention, attention))
            end--;
        if (end == 0)
            return nib_fail(err, NIB_BAD_FILE,
                            "%s has layer %" PRIu32 " share its keys and values, but no layer of its kind has its own",
                            path, i);
        attention->shares_cache = true;
        attention->cache_layer = end - 1;
    }
    return NIB_OK;
}

nib_status nib_make_assistant(nib_settings *settings, double width, const char *key, const char *path, nib_error *err) {
    for (uint32_t i = 0; i < settings->layers; i++) {
        nib_attention_settings *attention = &settings->layer[i].mixer.attention;
        attention->shares_cache = true;
        attention->cache_layer = attention->window ? NIB_BACKBONE_WINDOWED : NIB_BACKBONE_FULL;
    }
    return nib_take_count(width, NIB_MAX_WIDTH, key, path, &settings->backbone_width, err);
}

bool nib_is_last_of_each(uint32_t layer, uint32_t interval) {
    return interval != 0 && (layer + 1) % interval == 0;
}

void nib_remove_rope(nib_layer_settings *layer) {
    layer->mixer.attention.rope = layer->mixer.attention.long_rope = NIB_ROPE_NONE;
}

void nib_give_window(nib_layer_settings *layer, const nib_family *family, uint32_t window) {
    nib_attention_settings *attention = &layer->mixer.attention;
    attention->window = window;
    if (window != 0 && family->defaults.rope_local_base_freq != 0)
        attention->rope = attention->long_rope = NIB_ROPE_WINDOWED;
}

void nib_make_encoder(nib_settings *settings, const nib_family *family) {
    for (nib_layer_settings *layer = settings->layer; layer < settings->layer + settings->layers; layer++) {
        nib_attention_settings *attention = &layer->mixer.attention;
        attention->is_two_way = true;
        attention->window = attention->window ? attention->window / 2 + 1 : 0;
        if (family->has_positions)
            nib_remove_rope(layer);
    }
    settings->embedding.pooling = NIB_POOL_MEAN;
    settings->embedding.is_only_use = true;
}

bool nib_can_embed(const nib_settings *settings) {
    for (const nib_layer_settings *layer = settings->layer; layer < settings->layer + settings->layers; layer++)
        if (layer->mixer.kind != NIB_MIXER_ATTENTION || layer->mixer.attention.shares_cache)
            return false;
    return !settings->per_layer_width;
}
