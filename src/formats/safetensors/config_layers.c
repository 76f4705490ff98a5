// What differs between layers in config.json: their mixers, rope, windows and sizes.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "formats/safetensors/config.h"

static nib_status read_unroped(const nib_keys *config, const nib_family *family, nib_settings *settings,
                               nib_error *err) {
    const nib_json *listed = nib_key(config, "no_rope_layers"); // despite its name, 1 means rope
    uint32_t interval = family->defaults.no_rope_layer_interval;
    if (family->keys.has_rope && !nib_json_equals(nib_key(config, family->keys.has_rope), "rope"))
        for (uint32_t i = 0; i < settings->layers; i++)
            nib_remove_rope(&settings->layer[i]);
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

// Leaves 0 for none.
static nib_status read_window_size(const nib_keys *config, const nib_family *family, uint32_t *window, nib_error *err) {
    nib_window_rule rule = family->window_rule;
    bool has_switch = rule == NIB_WINDOW_IN_LATER_LAYERS || rule == NIB_WINDOW_IF_SWITCHED_ON;
    *window = 0;
    if (rule == NIB_WINDOW_NEVER || (has_switch && !nib_flag_or(config, "use_sliding_window", false)))
        return NIB_OK;
    return nib_take_window(nib_number_or_none(config, "sliding_window", family->defaults.sliding_window), config->path,
                           window, err);
}

typedef enum layer_type { FULL, WINDOWED, RECURRENT } layer_type;

static nib_status follow_window_rule(const nib_keys *config, const nib_family *family, const nib_settings *settings,
                                     uint32_t layer, bool *is_windowed, nib_error *err) {
    const nib_config_defaults *defaults = &family->defaults;
    uint32_t count = 0;
    switch (family->window_rule) {
    case NIB_WINDOW_NEVER:
    case NIB_WINDOW_IN_ALL_LAYERS:
    case NIB_WINDOW_IF_SWITCHED_ON:
        *is_windowed = true; // if there is a window at all
        break;
    case NIB_WINDOW_BY_PATTERN:
        NIB_TRY(nib_key_count(config, "sliding_window_pattern", defaults->sliding_window_pattern, NIB_MAX_LAYERS,
                              &count, err));
        *is_windowed = !nib_is_last_of_each(layer, count);
        break;
    case NIB_WINDOW_BY_FIXED_PATTERN:
        *is_windowed = !nib_is_last_of_each(layer, defaults->sliding_window_pattern);
        break;
    case NIB_WINDOW_IN_LATER_LAYERS:
        NIB_TRY(
            nib_key_count_or_zero(config, "max_window_layers", defaults->max_window_layers, UINT32_MAX, &count, err));
        *is_windowed = layer >= count;
        break;
    case NIB_WINDOW_IN_UNROPED_LAYERS:
        *is_windowed = nib_flag_or(config, "use_sliding_window", false) &&
                       settings->layer[layer].mixer.attention.rope == NIB_ROPE_NONE;
        break;
    }
    return NIB_OK;
}

static nib_status follow_rule(const nib_keys *config, const nib_family *family, const nib_settings *settings,
                              uint32_t layer, layer_type *type, nib_error *err) {
    const nib_json *attending = nib_key(config, "full_attn_idxs");
    uint32_t interval = family->defaults.full_attention_interval;
    bool is_windowed = false;
    if (family->keys.has_rope)
        return nib_fail(err, NIB_UNSUPPORTED,
                        "%s has no layer_types, so its layers are Mamba, which nibble does not run", config->path);
    if (interval)
        NIB_TRY(nib_key_count(config, "full_attention_interval", interval, NIB_MAX_LAYERS, &interval, err));
    NIB_TRY(follow_window_rule(config, family, settings, layer, &is_windowed, err));
    bool is_recurrent = interval
                            ? !nib_is_last_of_each(layer, interval)
                            : family->recurrent == NIB_MIXER_CONVOLUTION && attending && !nib_lists(attending, layer);
    *type = is_recurrent ? RECURRENT : is_windowed ? WINDOWED : FULL;
    return NIB_OK;
}

static nib_status follow_list(const nib_keys *config, const nib_family *family, const nib_json *name, uint32_t layer,
                              layer_type *type, nib_error *err) {
    // "attention" and "mamba" are older names.
    bool is_linear = nib_json_equals(name, "linear_attention") || nib_json_equals(name, "mamba");
    if (nib_json_equals(name, "full_attention") || nib_json_equals(name, "attention"))
        *type = FULL;
    else if (nib_json_equals(name, "sliding_attention"))
        *type = WINDOWED;
    else if (is_linear ? family->recurrent == NIB_MIXER_DELTA
                       : family->recurrent == NIB_MIXER_CONVOLUTION && nib_json_equals(name, "conv"))
        *type = RECURRENT;
    else
        return nib_fail(err, NIB_UNSUPPORTED,
                        "%s gives layer %" PRIu32 " the type \"%.64s\"%s, which nibble does not run", config->path,
                        layer, nib_spelling(name), is_linear ? " (Mamba)" : "");
    return NIB_OK;
}

static nib_status read_types(const nib_keys *config, const nib_family *family, nib_settings *settings, nib_error *err) {
    uint32_t window;
    NIB_TRY(read_window_size(config, family, &window, err));
    bool is_switched_off =
        family->window_rule == NIB_WINDOW_IN_LATER_LAYERS && !nib_flag_or(config, "use_sliding_window", false);
    const nib_json *names = family->obeys.layer_types && !is_switched_off ? nib_key(config, "layer_types") : NULL;
    if (names && nib_json_count(names) != settings->layers)
        return nib_fail(err, NIB_BAD_FILE, "%s has %" PRIu32 " layers, but layer_types lists %zu", config->path,
                        settings->layers, nib_json_count(names));
    for (uint32_t i = 0; i < settings->layers; i++) {
        layer_type type = FULL;
        NIB_TRY(names ? follow_list(config, family, nib_json_at(names, i), i, &type, err)
                      : follow_rule(config, family, settings, i, &type, err));
        if (names && type == WINDOWED && window == 0)
            return nib_fail(err, NIB_BAD_FILE,
                            "%s gives layer %" PRIu32 " the type \"sliding_attention\", but has no sliding_window",
                            config->path, i);
        bool must_be_full = family->defaults.global_head_dim && i + 1 == settings->layers;
        if (type == RECURRENT)
            settings->layer[i].mixer.kind = family->recurrent;
        else if (type == WINDOWED && !must_be_full)
            nib_give_window(&settings->layer[i], family, window);
    }
    return NIB_OK;
}

static nib_status read_own_sizes(const nib_keys *own, nib_attention_settings *attention, nib_error *err) {
    for (nib_json_member member = {0}; nib_json_next(own->object, &member);)
        if (strcmp(member.key, "head_dim") != 0 && strcmp(member.key, "num_key_value_heads") != 0)
            return nib_fail(err, NIB_UNSUPPORTED, "%s sets %.64s in per_layer_config, which nibble does not run",
                            own->path, member.key);
    NIB_TRY(nib_key_count(own, "head_dim", attention->head_size, NIB_MAX_WIDTH, &attention->head_size, err));
    return nib_key_count(own, "num_key_value_heads", attention->kv_heads, NIB_MAX_HEADS, &attention->kv_heads, err);
}

// transformers writes per_layer_config in place of the published files' keys for the layers with no window.
static nib_status read_listed_sizes(const nib_keys *config, nib_settings *settings, nib_error *err) {
    for (nib_json_member member = {0}; nib_json_next(nib_key(config, "per_layer_config"), &member);) {
        char *end;
        unsigned long layer = strtoul(member.key, &end, 10);
        if (end == member.key || *end || layer >= settings->layers)
            return nib_fail(err, NIB_BAD_FILE, "%s: per_layer_config has \"%.64s\", which is no layer", config->path,
                            member.key);
        NIB_TRY(read_own_sizes(&(nib_keys){.object = member.value, .path = config->path},
                               &settings->layer[layer].mixer.attention, err));
    }
    return NIB_OK;
}

static nib_status read_global_layers(const nib_keys *config, const nib_family *family, nib_settings *settings,
                                     nib_error *err) {
    bool are_listed = nib_json_get(config->object, "per_layer_config") != NULL;
    for (uint32_t i = 0; i < settings->layers; i++) {
        nib_attention_settings *a = &settings->layer[i].mixer.attention;
        a->values_are_keys = !a->window && nib_flag_or(config, "attention_k_eq_v", false);
        if (a->window || are_listed)
            continue;
        NIB_TRY(nib_key_count(config, "global_head_dim", family->defaults.global_head_dim, NIB_MAX_WIDTH, &a->head_size,
                              err));
        if (a->values_are_keys)
            NIB_TRY(nib_key_count(config, "num_global_key_value_heads", a->kv_heads, NIB_MAX_HEADS, &a->kv_heads, err));
    }
    uint32_t sharing;
    NIB_TRY(read_listed_sizes(config, settings, err));
    NIB_TRY(nib_key_count_or_zero(config, "num_kv_shared_layers", 0, NIB_MAX_LAYERS, &sharing, err));
    return nib_share_caches(settings, family->is_assistant ? 0 : sharing, config->path, err);
}

nib_status nib_read_config_layers(const nib_keys *config, const nib_family *family, nib_settings *settings,
                                  nib_error *err) {
    NIB_TRY(read_unroped(config, family, settings, err));
    NIB_TRY(read_types(config, family, settings, err));
    return family->defaults.global_head_dim ? read_global_layers(config, family, settings, err) : NIB_OK;
}
