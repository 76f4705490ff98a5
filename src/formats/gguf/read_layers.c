// The sizes and options of a model and its layers, from a GGUF file.
#include <inttypes.h>
#include <math.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/gguf/layers.h"
#include "formats/gguf/read_settings.h"

enum { GATING_SOFTMAX = 1, GATING_SIGMOID = 2 }; // expert_gating_func

static nib_status take_for_layer(const nib_gguf_keys *from, const char *key, uint32_t layer, double fallback,
                                 uint32_t limit, uint32_t *count, nib_error *err) {
    return nib_take_count(nib_gguf_layer_number_or(from, key, layer, fallback), limit, key, from->path, count, err);
}

// A key may list a truth for each layer. Otherwise *truth stays as it is.
static nib_status take_listed(const nib_gguf_keys *from, const char *key, uint32_t layer, bool *truth, nib_error *err) {
    const nib_gguf_value *list = nib_gguf_key(from, key);
    if (nib_gguf_count(list) && !nib_gguf_bool_at(list, layer, truth))
        return nib_fail(err, NIB_BAD_FILE, "%s: %s has no truth value for layer %" PRIu32, from->path, key, layer);
    return NIB_OK;
}

// The last blocks may be a head that drafts tokens. An assistant's file counts all of its own as such.
static nib_status read_model_sizes(const nib_gguf_keys *from, const nib_family *family, nib_settings *settings,
                                   nib_error *err) {
    uint32_t blocks, drafting = 0;
    double epsilon;
    NIB_TRY(nib_gguf_take_count(from, "block_count", NAN, NIB_MAX_LAYERS, &blocks, err));
    if (!family->is_assistant)
        NIB_TRY(nib_gguf_take_any_count(from, "nextn_predict_layers", blocks - 1, &drafting, err));
    settings->layers = blocks - drafting;
    NIB_TRY(nib_gguf_take_count(from, "context_length", NAN, NIB_MAX_CONTEXT, &settings->trained_context, err));
    NIB_TRY(nib_gguf_take_count(from, "embedding_length", NAN, NIB_MAX_WIDTH, &settings->width, err));
    if (family->defaults.hidden_size_per_layer_input)
        NIB_TRY(nib_gguf_take_any_count(from, "embedding_length_per_layer_input", NIB_MAX_WIDTH,
                                        &settings->per_layer_width, err));
    const char *key =
        family->layer.has_layer_norms ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon";
    NIB_TRY(nib_gguf_take_positive(from, key, NAN, &epsilon, err));
    settings->norm_epsilon = (float)epsilon;
    return NIB_OK;
}

static nib_status read_delta(const nib_gguf_keys *from, nib_mixer_settings *mixer, nib_error *err) {
    nib_delta_settings *delta = &mixer->delta;
    uint32_t values;
    NIB_TRY(nib_gguf_take_count(from, "ssm.conv_kernel", NAN, NIB_MAX_TAPS, &mixer->taps, err));
    NIB_TRY(nib_gguf_take_count(from, "ssm.group_count", NAN, NIB_MAX_HEADS, &delta->key_heads, err));
    NIB_TRY(nib_gguf_take_count(from, "ssm.time_step_rank", NAN, NIB_MAX_HEADS, &delta->value_heads, err));
    NIB_TRY(nib_gguf_take_count(from, "ssm.state_size", NAN, NIB_MAX_WIDTH, &delta->key_size, err));
    NIB_TRY(nib_gguf_take_count(from, "ssm.inner_size", NAN, NIB_MAX_WIDTH, &values, err));
    delta->value_size = values / delta->value_heads;
    delta->are_heads_tiled = true;
    return NIB_OK;
}

// What all layers have in common.
static nib_status read_mixer(const nib_gguf_keys *from, const nib_family *family, nib_mixer_settings *mixer,
                             nib_error *err) {
    nib_attention_settings *attention = &mixer->attention;
    NIB_TRY(nib_gguf_take_count(from, "attention.head_count", NAN, NIB_MAX_HEADS, &attention->heads, err));
    attention->kv_heads = attention->heads;
    if (nib_gguf_key(from, "attention.key_length"))
        NIB_TRY(nib_gguf_take_count(from, "attention.key_length", NAN, NIB_MAX_WIDTH, &attention->head_size, err));
    if (family->defaults.attn_logit_softcapping != 0)
        NIB_TRY(nib_gguf_take_any_number(from, "attn_logit_softcapping", family->defaults.attn_logit_softcapping,
                                         &attention->score_cap, err));
    if (family->recurrent == NIB_MIXER_CONVOLUTION)
        return nib_gguf_take_count(from, "shortconv.l_cache", NAN, NIB_MAX_TAPS, &mixer->taps, err);
    return family->recurrent == NIB_MIXER_DELTA ? read_delta(from, mixer, err) : NIB_OK;
}

static nib_status read_kind(const nib_gguf_keys *from, const nib_family *family, uint32_t layer,
                            nib_mixer_settings *mixer, nib_error *err) {
    bool is_recurrent = false;
    if (family->recurrent == NIB_MIXER_CONVOLUTION)
        is_recurrent = nib_gguf_layer_number_or(from, "attention.head_count_kv", layer, 1) == 0;
    if (family->recurrent == NIB_MIXER_DELTA) {
        uint32_t interval;
        NIB_TRY(nib_gguf_take_count(from, "full_attention_interval", family->defaults.full_attention_interval,
                                    NIB_MAX_LAYERS, &interval, err));
        is_recurrent = !nib_is_last_of_each(layer, interval);
        NIB_TRY(take_listed(from, "attention.recurrent_layers", layer, &is_recurrent, err));
    }
    mixer->kind = is_recurrent ? family->recurrent : NIB_MIXER_ATTENTION;
    if (is_recurrent)
        return NIB_OK;
    return take_for_layer(from, "attention.head_count_kv", layer, mixer->attention.heads, NIB_MAX_HEADS,
                          &mixer->attention.kv_heads, err);
}

static nib_status read_window(const nib_gguf_keys *from, const nib_family *family, uint32_t layer, uint32_t *window,
                              nib_error *err) {
    const char *key = "attention.sliding_window_pattern";
    uint32_t pattern = family->defaults.sliding_window_pattern;
    bool is_listed = nib_gguf_count(nib_gguf_key(from, key)) != 0;
    *window = 0;
    if (!family->gguf_has.sliding_window)
        return NIB_OK;
    if (pattern && !is_listed)
        NIB_TRY(nib_gguf_take_count(from, key, pattern, NIB_MAX_LAYERS, &pattern, err));
    bool is_windowed = !nib_is_last_of_each(layer, pattern);
    NIB_TRY(take_listed(from, key, layer, &is_windowed, err));
    // Gemma 2's first files have no key for it.
    double usual = family->window_rule == NIB_WINDOW_BY_FIXED_PATTERN ? family->defaults.sliding_window : 0;
    return nib_take_window(is_windowed ? nib_gguf_number_or(from, "attention.sliding_window", usual) : 0, from->path,
                           window, err);
}

static nib_status read_attention(const nib_gguf_keys *from, const nib_family *family, nib_settings *settings,
                                 uint32_t index, nib_error *err) {
    nib_layer_settings *layer = &settings->layer[index];
    nib_attention_settings *attention = &layer->mixer.attention;
    uint32_t window;
    NIB_TRY(read_window(from, family, index, &window, err));
    nib_gguf_apply_layer_rules(family, settings, window, index, layer);
    if (!window || !family->defaults.global_head_dim)
        return nib_gguf_refuse_unless(from, "attention.value_length", attention->head_size,
                                      "values of another size than keys", err);
    NIB_TRY(nib_gguf_take_count(from, "attention.key_length_swa", NAN, NIB_MAX_WIDTH, &attention->head_size, err));
    return nib_gguf_refuse_unless(from, "attention.value_length_swa", attention->head_size,
                                  "values of another size than keys", err);
}

static nib_status read_experts(const nib_gguf_keys *from, uint32_t layer, nib_experts_settings *experts,
                               nib_error *err) {
    bool is_sigmoid = experts->routing == NIB_ROUTING_SIGMOID;
    double dense_width = nib_gguf_layer_number_or(from, "feed_forward_length", layer, NAN);
    NIB_TRY(nib_gguf_take_count(from, "expert_used_count", NAN, NIB_MAX_USED_EXPERTS, &experts->used, err));
    NIB_TRY(
        take_for_layer(from, "expert_feed_forward_length", layer, dense_width, NIB_MAX_WIDTH, &experts->width, err));
    NIB_TRY(nib_gguf_refuse_unless(from, "expert_gating_func", is_sigmoid ? GATING_SIGMOID : GATING_SOFTMAX,
                                   "another kind of router", err));
    NIB_TRY(nib_gguf_take_any_number(from, "expert_weights_scale", 0, &experts->gain, err));
    experts->gain = experts->gain != 0 ? experts->gain : 1;
    experts->normalizes = true; // llama.cpp always does, in these families
    return NIB_OK;
}

static nib_status read_feed_forward(const nib_gguf_keys *from, const nib_family *family, uint32_t layer,
                                    nib_feed_forward_settings *part, nib_error *err) {
    uint32_t leading = 0;
    if (part->experts.routing == NIB_ROUTING_NONE)
        NIB_TRY(nib_gguf_refuse_unless(from, "expert_count", 0, "a mixture of experts", err));
    if (family->defaults.num_dense_layers)
        NIB_TRY(nib_gguf_take_any_count(from, "leading_dense_block_count", NIB_MAX_LAYERS, &leading, err));
    if (layer >= leading)
        NIB_TRY(nib_gguf_take_any_count(from, "expert_count", NIB_MAX_EXPERTS, &part->experts.count, err));
    if (part->experts.count)
        NIB_TRY(read_experts(from, layer, &part->experts, err));
    if (!part->experts.count || part->experts.has_own_norms)
        return take_for_layer(from, "feed_forward_length", layer, NAN, NIB_MAX_WIDTH, &part->dense.width, err);
    const char *key = "expert_shared_feed_forward_length";
    if (part->experts.gates_dense)
        return nib_gguf_take_count(from, key, NAN, NIB_MAX_WIDTH, &part->dense.width, err);
    return family->gguf.names[NIB_ROLE_GATE]
               ? nib_gguf_take_any_count(from, key, NIB_MAX_WIDTH, &part->dense.width, err)
               : NIB_OK;
}

static nib_status read_multipliers(const nib_gguf_keys *from, nib_settings *settings, nib_error *err) {
    const struct {
        const char *key;
        float *setting;
    } gains[] = {
        {.key = "embedding_scale", .setting = &settings->embedding_gain},
        {.key = "residual_scale", .setting = &settings->residual_gain},
        {.key = "logit_scale", .setting = &settings->logit_divisor},
    };
    double number;
    for (size_t i = 0; i < NIB_COUNT(gains); i++) {
        NIB_TRY(nib_gguf_take_any_number(from, gains[i].key, 0, &number, err));
        *gains[i].setting = number != 0 ? (float)number : 1;
    }
    NIB_TRY(nib_gguf_take_any_number(from, "attention.scale", 0, &number, err));
    if (number != 0)
        nib_set_score_scale(settings, number);
    bool has_rope = true; // Granite's converter says that with this key
    nib_gguf_bool(nib_gguf_key(from, "rope.scaling.finetuned"), &has_rope);
    for (uint32_t i = 0; !has_rope && i < settings->layers; i++)
        nib_remove_rope(&settings->layer[i]);
    return NIB_OK;
}

static nib_status read_gains(const nib_gguf_keys *from, const nib_family *family, nib_settings *settings,
                             nib_error *err) {
    double cap = 0;
    if (family->obeys.final_logit_softcapping)
        NIB_TRY(nib_gguf_take_any_number(from, "final_logit_softcapping", family->defaults.final_logit_softcapping,
                                         &cap, err));
    else
        NIB_TRY(nib_gguf_refuse_unless(from, "final_logit_softcapping", 0, "capped logits", err));
    settings->logit_cap = (float)cap;
    if (family->has_plain_scores)
        nib_set_score_scale(settings, 1);
    return family->has_multipliers ? read_multipliers(from, settings, err) : NIB_OK;
}

nib_status nib_read_gguf_layers(const nib_gguf_keys *from, const nib_family *family, nib_settings *settings,
                                nib_error *err) {
    nib_layer_settings usual = family->layer;
    NIB_TRY(read_model_sizes(from, family, settings, err));
    NIB_TRY(read_mixer(from, family, &usual.mixer, err));
    nib_start_layers(settings, family, usual);
    for (uint32_t i = 0; i < settings->layers; i++) {
        nib_layer_settings *layer = &settings->layer[i];
        NIB_TRY(read_kind(from, family, i, &layer->mixer, err));
        if (layer->mixer.kind == NIB_MIXER_ATTENTION)
            NIB_TRY(read_attention(from, family, settings, i, err));
        NIB_TRY(read_feed_forward(from, family, i, &layer->feed_forward, err));
    }
    uint32_t sharing = 0;
    const char *key = "embedding_length_out";
    if (family->is_assistant)
        NIB_TRY(nib_make_assistant(settings, nib_gguf_number_or(from, key, NAN), key, from->path, err));
    else if (family->defaults.global_head_dim)
        NIB_TRY(nib_gguf_take_any_count(from, "attention.shared_kv_layers", NIB_MAX_LAYERS, &sharing, err));
    NIB_TRY(nib_share_caches(settings, sharing, from->path, err));
    NIB_TRY(nib_check_layers(settings, from->path, err));
    return read_gains(from, family, settings, err);
}
