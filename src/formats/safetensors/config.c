// A model's settings from a Hugging Face folder's config.json. Defaults and precedence are those of transformers.
#include "formats/safetensors/config.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/schemes/scheme.h"

static nib_status read_activation(const nib_keys *config, const nib_family *family, nib_activation *activation,
                                  nib_error *err) {
    static const struct {
        const char *name;
        nib_activation activation;
    } known[] = {
        {"silu", NIB_ACTIVATION_SILU},
        {"swish", NIB_ACTIVATION_SILU},
        {"gelu_pytorch_tanh", NIB_ACTIVATION_GELU_TANH},
        {"gelu_new", NIB_ACTIVATION_GELU_TANH},
    };
    const nib_json *name = nib_key(config, family->activation_key ? family->activation_key : "hidden_act");
    if (!name)
        return NIB_OK;
    for (size_t i = 0; i < NIB_COUNT(known); i++) {
        if (nib_json_equals(name, known[i].name)) {
            *activation = known[i].activation;
            return NIB_OK;
        }
    }
    return nib_fail(err, NIB_UNSUPPORTED, "%s uses the activation \"%.64s\"; nibble runs silu and gelu_pytorch_tanh",
                    config->path, nib_spelling(name));
}

static nib_status read_model_sizes(const nib_keys *config, const nib_config_defaults *defaults, nib_settings *settings,
                                   nib_error *err) {
    NIB_TRY(nib_key_count(config, "num_hidden_layers", defaults->num_hidden_layers, NIB_MAX_LAYERS, &settings->layers,
                          err));
    NIB_TRY(nib_key_count(config, "vocab_size", defaults->vocab_size, NIB_MAX_VOCABULARY, &settings->vocabulary, err));
    NIB_TRY(nib_key_count(config, "max_position_embeddings", defaults->max_position_embeddings, NIB_MAX_CONTEXT,
                          &settings->trained_context, err));
    NIB_TRY(nib_key_count(config, "hidden_size", defaults->hidden_size, NIB_MAX_WIDTH, &settings->width, err));
    double epsilon;
    NIB_TRY(nib_key_positive(config, "rms_norm_eps", defaults->rms_norm_eps, &epsilon, err));
    settings->norm_epsilon = (float)epsilon;
    return NIB_OK;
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
    if (family->obeys.attention_bias && nib_flag_or(config, "attention_bias", false))
        attention->has_qkv_biases = attention->has_output_bias = true;
    return NIB_OK;
}

static nib_status read_dense(const nib_keys *config, const nib_family *family, nib_dense_settings *dense,
                             nib_error *err) {
    NIB_TRY(nib_key_count(config, "intermediate_size", family->defaults.intermediate_size, NIB_MAX_WIDTH, &dense->width,
                          err));
    dense->has_biases |= family->obeys.mlp_bias && nib_flag_or(config, "mlp_bias", false);
    return read_activation(config, family, &dense->activation, err);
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

static nib_status refuse_missing_features(const nib_keys *config, const nib_family *family, nib_error *err) {
    for (size_t i = 0; i < NIB_COUNT(family->refused_keys) && family->refused_keys[i]; i++)
        NIB_TRY(nib_need_unset(config, family->refused_keys[i], err));
    // transformers obeys these two in every family.
    NIB_TRY(nib_need_unset(config, "per_layer_config", err));
    if (!nib_flag_or(config, "is_causal", true))
        return nib_fail(err, NIB_UNSUPPORTED, "%s lets tokens see later ones (is_causal), which nibble does not run",
                        config->path);
    return NIB_OK;
}

static nib_status read_text_model(nib_checkpoint *checkpoint, const nib_keys *config, nib_error *err) {
    const nib_family *family = checkpoint->family;
    nib_settings *settings = &checkpoint->settings;
    NIB_TRY(refuse_missing_features(config, family, err));
    // An output matrix that is stored although it is tied is used, since it may differ from the embedding.
    checkpoint->may_be_tied = nib_flag_or(config, "tie_word_embeddings", family->defaults.tie_word_embeddings);

    nib_layer_settings layer = family->layer;
    NIB_TRY(read_model_sizes(config, &family->defaults, settings, err));
    NIB_TRY(read_attention(config, family, &layer.mixer.attention, err));
    NIB_TRY(read_dense(config, family, &layer.feed_forward.dense, err));
    NIB_TRY(nib_start_layers(settings, family, layer, config->path, err));
    NIB_TRY(nib_read_config_layers(config, family, settings, err));
    NIB_TRY(nib_read_config_rope(config, family, settings, err));
    return read_query_scalar(config, family, settings, err);
}

static nib_status read_settings(nib_checkpoint *checkpoint, const nib_keys *config, nib_error *err) {
    const char *architecture = nib_json_string(nib_key(config, "model_type"), NULL);
    if (!architecture)
        return nib_fail(err, NIB_BAD_FILE, "%s describes no model: it has no model_type", config->path);
    NIB_TRY(nib_family_find(NIB_CONTAINER_FOLDER, architecture, config->path, &checkpoint->family, err));
    NIB_TRY(nib_read_scheme(checkpoint, config, err));
    const char *vision_type = checkpoint->family->vision_model_type;
    checkpoint->has_vision = vision_type && strcmp(architecture, vision_type) == 0;
    nib_keys text = checkpoint->has_vision ? nib_keys_in(config, "text_config") : *config;
    return read_text_model(checkpoint, &text, err);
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
