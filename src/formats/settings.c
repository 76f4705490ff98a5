// Checking a model's settings and giving them to its layers, for the readers of both containers.
#include <float.h>
#include <inttypes.h>
#include <math.h>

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

static nib_status check_sizes(uint32_t width, const nib_layer_settings *layer, const char *path, nib_error *err) {
    const nib_attention_settings *attention = &layer->mixer.attention;
    if (attention->heads % attention->kv_heads != 0)
        return nib_fail(err, NIB_BAD_FILE, "%s has %" PRIu32 " heads, which cannot share %" PRIu32 " KV heads evenly",
                        path, attention->heads, attention->kv_heads);
    if (attention->head_size == 0 || attention->head_size % 8 != 0 || attention->head_size > NIB_MAX_HEAD_SIZE)
        return nib_fail(err, NIB_UNSUPPORTED, "%s has heads of size %" PRIu32 "; nibble needs a multiple of 8 up to %d",
                        path, attention->head_size, NIB_MAX_HEAD_SIZE);
    if (width % 4 != 0 || layer->feed_forward.dense.width % 4 != 0)
        return nib_fail(err, NIB_UNSUPPORTED,
                        "%s has width %" PRIu32 " and feed-forward width %" PRIu32 "; nibble needs multiples of 4",
                        path, width, layer->feed_forward.dense.width);
    return NIB_OK;
}

void nib_reset_layer(nib_layer_settings *layer) {
    nib_attention_settings *attention = &layer->mixer.attention;
    attention->rope = NIB_ROPE_MAIN;
    attention->long_rope = NIB_ROPE_LONG;
    attention->window = 0;
    attention->score_gain = 1;
}

nib_status nib_start_layers(nib_settings *settings, const nib_family *family, nib_layer_settings layer,
                            const char *path, nib_error *err) {
    nib_attention_settings *attention = &layer.mixer.attention;
    if (attention->head_size == 0)
        attention->head_size = settings->width / attention->heads;
    NIB_TRY(check_sizes(settings->width, &layer, path, err));
    nib_reset_layer(&layer);
    for (uint32_t i = 0; i < settings->layers; i++)
        settings->layer[i] = layer;
    settings->family = family->name;
    settings->embedding_gain = family->scales_embedding ? sqrtf((float)settings->width) : 1;
    return NIB_OK;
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
