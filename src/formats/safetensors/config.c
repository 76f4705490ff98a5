// A model's settings from a Hugging Face folder's config.json. Defaults and precedence are those of transformers.
#include "formats/safetensors/config.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/schemes/scheme.h"

static nib_status read_model_sizes(const nib_keys *config, const nib_family *family, nib_settings *settings,
                                   nib_error *err) {
    const nib_config_defaults *defaults = &family->defaults;
    NIB_TRY(nib_key_count(config, "num_hidden_layers", defaults->num_hidden_layers, NIB_MAX_LAYERS, &settings->layers,
                          err));
    NIB_TRY(nib_key_count(config, "vocab_size", defaults->vocab_size, NIB_MAX_VOCABULARY, &settings->vocabulary, err));
    NIB_TRY(nib_key_count(config, "max_position_embeddings", defaults->max_position_embeddings, NIB_MAX_CONTEXT,
                          &settings->trained_context, err));
    NIB_TRY(nib_key_count(config, "hidden_size", defaults->hidden_size, NIB_MAX_WIDTH, &settings->width, err));
    if (defaults->hidden_size_per_layer_input) {
        const char *key = "hidden_size_per_layer_input";
        NIB_TRY(nib_take_count_or_zero(nib_number_or_none(config, key, defaults->hidden_size_per_layer_input),
                                       NIB_MAX_WIDTH, key, config->path, &settings->per_layer_width, err));
    }
    double epsilon;
    NIB_TRY(nib_key_positive(config, family->keys.epsilon ? family->keys.epsilon : "rms_norm_eps",
                             defaults->rms_norm_eps, &epsilon, err));
    settings->norm_epsilon = (float)epsilon;
    return NIB_OK;
}

static nib_status read_cap(const nib_keys *config, const char *key, double usual, double *cap, nib_error *err) {
    *cap = nib_number_or_none(config, key, usual);
    return *cap == 0 ? NIB_OK : nib_take_positive(*cap, key, config->path, cap, err);
}

static nib_status read_attention(const nib_keys *config, const nib_family *family, nib_attention_settings *attention,
                                 nib_error *err) {
    const nib_config_defaults *defaults = &family->defaults;
    NIB_TRY(nib_key_count(config, "num_attention_heads", defaults->num_attention_heads, NIB_MAX_HEADS,
                          &attention->heads, err));
    // A null means one for each head, even in a family whose default is another number.
    bool takes_default = defaults->num_key_value_heads != 0 && !nib_json_get(config->object, "num_key_value_heads");
    NIB_TRY(nib_key_count(config, "num_key_value_heads",
                          takes_default ? defaults->num_key_value_heads : attention->heads, NIB_MAX_HEADS,
                          &attention->kv_heads, err));
    if (nib_key(config, "head_dim") || defaults->head_dim != 0)
        NIB_TRY(nib_key_count(config, "head_dim", defaults->head_dim, NIB_MAX_WIDTH, &attention->head_size, err));
    if (family->obeys.attention_bias && nib_flag_or(config, "attention_bias", defaults->attention_bias))
        attention->has_qkv_biases = attention->has_output_bias = true;
    if (defaults->attn_logit_softcapping != 0)
        NIB_TRY(
            read_cap(config, "attn_logit_softcapping", defaults->attn_logit_softcapping, &attention->score_cap, err));
    return NIB_OK;
}

static nib_status read_recurrent(const nib_keys *config, const nib_family *family, nib_mixer_settings *mixer,
                                 nib_error *err) {
    const nib_config_defaults *defaults = &family->defaults;
    nib_delta_settings *delta = &mixer->delta;
    if (family->recurrent == NIB_MIXER_CONVOLUTION)
        return nib_key_count(config, "conv_L_cache", defaults->conv_kernel, NIB_MAX_TAPS, &mixer->taps, err);
    if (family->recurrent != NIB_MIXER_DELTA)
        return NIB_OK;
    if (nib_key(config, "hidden_act") && !nib_json_equals(nib_key(config, "hidden_act"), "silu"))
        return nib_fail(err, NIB_UNSUPPORTED, "%s sets hidden_act; nibble runs Gated DeltaNet with silu", config->path);
    NIB_TRY(nib_key_count(config, "linear_conv_kernel_dim", defaults->conv_kernel, NIB_MAX_TAPS, &mixer->taps, err));
    NIB_TRY(nib_key_count(config, "linear_num_key_heads", defaults->linear_num_key_heads, NIB_MAX_HEADS,
                          &delta->key_heads, err));
    NIB_TRY(nib_key_count(config, "linear_num_value_heads", defaults->linear_num_value_heads, NIB_MAX_HEADS,
                          &delta->value_heads, err));
    NIB_TRY(nib_key_count(config, "linear_key_head_dim", defaults->linear_key_head_dim, NIB_MAX_WIDTH, &delta->key_size,
                          err));
    return nib_key_count(config, "linear_value_head_dim", defaults->linear_value_head_dim, NIB_MAX_WIDTH,
                         &delta->value_size, err);
}

static nib_status read_multipliers(const nib_keys *config, nib_settings *settings, nib_error *err) {
    double embedding, scores, residual, logits;
    NIB_TRY(nib_key_positive(config, "embedding_multiplier", 1, &embedding, err));
    NIB_TRY(nib_key_positive(config, "attention_multiplier", 1, &scores, err));
    NIB_TRY(nib_key_positive(config, "residual_multiplier", 1, &residual, err));
    NIB_TRY(nib_key_positive(config, "logits_scaling", 1, &logits, err));
    nib_set_score_scale(settings, scores);
    settings->embedding_gain = (float)embedding;
    settings->residual_gain = (float)residual;
    settings->logit_divisor = (float)logits;
    return NIB_OK;
}

static nib_status read_query_scalar(const nib_keys *config, const nib_family *family, nib_settings *settings,
                                    nib_error *err) {
    double scalar = family->defaults.query_pre_attn_scalar;
    if (scalar == 0)
        return NIB_OK;
    NIB_TRY(nib_key_positive(config, "query_pre_attn_scalar", scalar, &scalar, err));
    for (uint32_t i = 0; i < settings->layers; i++) {
        nib_attention_settings *attention = &settings->layer[i].mixer.attention;
        attention->score_gain *= sqrt(attention->head_size / scalar);
    }
    return NIB_OK;
}

static nib_status read_gains(const nib_keys *config, const nib_family *family, nib_settings *settings, nib_error *err) {
    double cap = 0;
    if (family->obeys.final_logit_softcapping)
        NIB_TRY(read_cap(config, "final_logit_softcapping", family->defaults.final_logit_softcapping, &cap, err));
    settings->logit_cap = (float)cap;
    if (family->has_plain_scores)
        nib_set_score_scale(settings, 1);
    if (family->has_multipliers)
        NIB_TRY(read_multipliers(config, settings, err));
    return read_query_scalar(config, family, settings, err);
}

static nib_status refuse_missing_features(const nib_keys *config, const nib_family *family, nib_error *err) {
    for (size_t i = 0; i < NIB_COUNT(family->refused_keys) && family->refused_keys[i]; i++)
        NIB_TRY(nib_need_unset(config, family->refused_keys[i], err));
    // transformers obeys these two in every family.
    if (!family->defaults.global_head_dim)
        NIB_TRY(nib_need_unset(config, "per_layer_config", err));
    if (!nib_flag_or(config, "is_causal", true) ||
        nib_json_equals(nib_key(config, "use_bidirectional_attention"), "all"))
        return nib_fail(err, NIB_UNSUPPORTED, "%s lets tokens see later ones (is_causal), which nibble does not run",
                        config->path);
    return NIB_OK;
}

static nib_status read_text_model(const nib_keys *config, const nib_family *family, nib_settings *settings,
                                  nib_error *err) {
    nib_layer_settings layer = family->layer;
    NIB_TRY(refuse_missing_features(config, family, err));
    NIB_TRY(read_model_sizes(config, family, settings, err));
    NIB_TRY(read_attention(config, family, &layer.mixer.attention, err));
    NIB_TRY(read_recurrent(config, family, &layer.mixer, err));
    nib_start_layers(settings, family, layer);
    NIB_TRY(nib_read_config_layers(config, family, settings, err));
    NIB_TRY(nib_read_config_feed_forward(config, family, settings, err));
    NIB_TRY(nib_check_layers(settings, config->path, err));
    NIB_TRY(nib_read_config_rope(config, family, settings, err));
    return read_gains(config, family, settings, err);
}

static bool is_tied(const nib_keys *config, bool usual) {
    return nib_flag_or(config, "tie_embedding", nib_flag_or(config, "tie_word_embeddings", usual));
}

// Older files of a model that also takes images have no text_config, but the same keys beside the others.
static nib_status find_text_model(nib_checkpoint *checkpoint, const nib_keys *config, nib_keys *text, nib_error *err) {
    const char *architecture = nib_json_string(nib_key(config, "model_type"), NULL);
    if (!architecture)
        return nib_fail(err, NIB_BAD_FILE, "%s describes no model: it has no model_type", config->path);
    NIB_TRY(nib_family_find(NIB_CONTAINER_FOLDER, architecture, config->path, &checkpoint->family, err));
    if (checkpoint->family->is_assistant) {
        *text = nib_keys_in(config, "text_config");
        return NIB_OK;
    }
    const char *vision_type = checkpoint->family->vision_model_type;
    checkpoint->has_vision = vision_type && strcmp(architecture, vision_type) == 0;
    *text = checkpoint->has_vision && nib_key(config, "text_config") ? nib_keys_in(config, "text_config") : *config;
    architecture = nib_json_string(nib_key(text, "model_type"), NULL);
    return architecture ? nib_family_find(NIB_CONTAINER_FOLDER, architecture, config->path, &checkpoint->family, err)
                        : NIB_OK;
}

static nib_status read_settings(nib_checkpoint *checkpoint, const nib_keys *config, nib_error *err) {
    nib_keys text;
    NIB_TRY(find_text_model(checkpoint, config, &text, err));
    NIB_TRY(nib_read_scheme(checkpoint, config, err));
    // An output matrix that is stored although it is tied is used, since it may differ from the embedding.
    checkpoint->may_be_tied = is_tied(&text, checkpoint->family->defaults.tie_word_embeddings) ||
                              (checkpoint->has_vision && is_tied(config, true));
    NIB_TRY(read_text_model(&text, checkpoint->family, &checkpoint->settings, err));
    if (checkpoint->family->is_assistant) {
        const char *key = "backbone_hidden_size";
        return nib_make_assistant(&checkpoint->settings, nib_number_or_none(config, key, NAN), key, config->path, err);
    }
    return nib_read_config_encoder(&text, checkpoint->family, &checkpoint->settings, err);
}

nib_status nib_read_config(nib_checkpoint *checkpoint, const char *folder, nib_error *err) {
    char *path = nib_path_join(folder, "config.json");
    if (!path)
        return nib_out_of_memory(err);
    nib_json *root;
    nib_status status = nib_load_json(checkpoint, path, &root, err);
    if (status == NIB_OK)
        status = read_settings(checkpoint, &(nib_keys){.object = root, .path = path}, err);
    nib_json_free(root);
    free(path);
    return status;
}
