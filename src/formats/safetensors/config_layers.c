// What differs between layers in config.json: which have no rope, and which have a sliding window.
#include <inttypes.h>

#include "base/error.h"
#include "formats/safetensors/config.h"

static nib_status read_unroped(const nib_keys *config, const nib_family *family, nib_settings *settings,
                               nib_error *err) {
    const nib_json *listed = nib_key(config, "no_rope_layers"); // despite its name, 1 means rope
    uint32_t interval = family->defaults.no_rope_layer_interval;
    if (interval == 0)
        return NIB_OK;
    NIB_TRY(nib_key_count(config, "no_rope_layer_interval", interval, NIB_MAX_LAYERS, &interval, err));
    for (uint32_t i = 0; i < settings->layers; i++) {
        double has_rope = !nib_is_last_of_each(i, interval);
        if (listed && !nib_json_number(nib_json_at(listed, i), &has_rope))
            return nib_fail(err, NIB_BAD_FILE, "%s: no_rope_layers needs a number for each layer", config->path);
        if (has_rope == 0)
            nib_remove_rope(&settings->layer[i]);
    }
    return NIB_OK;
}

// Leaves 0 for none. A missing key means the family's window, and a null means none.
static nib_status read_window_size(const nib_keys *config, const nib_family *family, uint32_t *window, nib_error *err) {
    bool is_missing = !nib_json_get(config->object, "sliding_window");
    double tokens = nib_number_or(config, "sliding_window", is_missing ? family->defaults.sliding_window : 0);
    return nib_take_window(tokens, config->path, window, err);
}

static nib_status follow_rule(const nib_keys *config, const nib_family *family, const nib_settings *settings,
                              uint32_t layer, bool *is_windowed, nib_error *err) {
    const nib_config_defaults *defaults = &family->defaults;
    uint32_t count = 0;
    switch (family->window_rule) {
    case NIB_WINDOW_NEVER:
    case NIB_WINDOW_IN_ALL_LAYERS:
        *is_windowed = family->window_rule == NIB_WINDOW_IN_ALL_LAYERS;
        break;
    case NIB_WINDOW_BY_PATTERN:
        NIB_TRY(nib_key_count(config, "sliding_window_pattern", defaults->sliding_window_pattern, NIB_MAX_LAYERS,
                              &count, err));
        *is_windowed = !nib_is_last_of_each(layer, count);
        break;
    case NIB_WINDOW_IN_LATER_LAYERS:
        if (nib_number_or(config, "max_window_layers", defaults->max_window_layers) != 0)
            NIB_TRY(nib_key_count(config, "max_window_layers", defaults->max_window_layers, UINT32_MAX, &count, err));
        *is_windowed = layer >= count;
        break;
    case NIB_WINDOW_IN_UNROPED_LAYERS:
        *is_windowed = nib_flag_or(config, "use_sliding_window", false) &&
                       settings->layer[layer].mixer.attention.rope == NIB_ROPE_NONE;
        break;
    }
    return NIB_OK;
}

static nib_status follow_list(const nib_keys *config, const nib_json *types, uint32_t layer, uint32_t window,
                              bool *is_windowed, nib_error *err) {
    const nib_json *type = nib_json_at(types, layer);
    *is_windowed = nib_json_equals(type, "sliding_attention");
    bool is_full = nib_json_equals(type, "full_attention") || nib_json_equals(type, "attention"); // an older name
    if (!*is_windowed && !is_full)
        return nib_fail(err, NIB_UNSUPPORTED,
                        "%s gives layer %" PRIu32 " the type \"%.64s\", which nibble does not run", config->path, layer,
                        nib_spelling(type));
    if (*is_windowed && window == 0)
        return nib_fail(err, NIB_BAD_FILE,
                        "%s gives layer %" PRIu32 " the type \"sliding_attention\", but has no sliding_window",
                        config->path, layer);
    return NIB_OK;
}

static nib_status read_windows(const nib_keys *config, const nib_family *family, nib_settings *settings,
                               nib_error *err) {
    if (family->window_rule == NIB_WINDOW_NEVER ||
        (family->window_rule == NIB_WINDOW_IN_LATER_LAYERS && !nib_flag_or(config, "use_sliding_window", false)))
        return NIB_OK;
    uint32_t window;
    NIB_TRY(read_window_size(config, family, &window, err));
    const nib_json *types = family->obeys.layer_types ? nib_key(config, "layer_types") : NULL;
    if (types && nib_json_count(types) != settings->layers)
        return nib_fail(err, NIB_BAD_FILE, "%s has %" PRIu32 " layers, but layer_types lists %zu", config->path,
                        settings->layers, nib_json_count(types));
    for (uint32_t i = 0; i < settings->layers; i++) {
        bool is_windowed = false;
        NIB_TRY(types ? follow_list(config, types, i, window, &is_windowed, err)
                      : follow_rule(config, family, settings, i, &is_windowed, err));
        if (is_windowed)
            nib_give_window(&settings->layer[i], family, window);
    }
    return NIB_OK;
}

nib_status nib_read_config_layers(const nib_keys *config, const nib_family *family, nib_settings *settings,
                                  nib_error *err) {
    NIB_TRY(read_unroped(config, family, settings, err));
    return read_windows(config, family, settings, err);
}
