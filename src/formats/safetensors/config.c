// A model's settings from a Hugging Face folder's config.json. Defaults and precedence are those of transformers.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "formats/schemes/scheme.h"

static nib_status refuse_features(const nib_keys *config, const nib_family *family, nib_error *err) {
    const nib_json *activation = nib_key(config, family->is_gelu ? "hidden_activation" : "hidden_act");
    const char *usual = family->is_gelu ? "gelu_pytorch_tanh" : "silu";
    if (activation && !nib_json_equals(activation, usual))
        return nib_fail(err, NIB_UNSUPPORTED, "%s uses the activation \"%.64s\"; nibble runs %s with %s", config->path,
                        nib_spelling(activation), family->name, usual);
    NIB_TRY(nib_need_unset(config, "final_logit_softcapping", err));
    NIB_TRY(nib_need_unset(config, "attn_logit_softcapping", err));
    return nib_need_unset(config, "use_bidirectional_attention", err);
}

// A default of 0 means `usual`.
static double either(double families, double usual) {
    return families != 0 ? families : usual;
}

static nib_status read_sizes(const nib_keys *config, const nib_family *family, nib_settings *settings, nib_error *err) {
    NIB_TRY(nib_key_count(config, "num_hidden_layers", 32, NIB_MAX_LAYERS, &settings->layers, err));
    NIB_TRY(nib_key_count(config, "vocab_size", either(family->defaults.vocabulary, 32000), NIB_MAX_VOCABULARY,
                          &settings->vocabulary, err));
    NIB_TRY(nib_key_count(config, "max_position_embeddings", family->defaults.context, NIB_MAX_CONTEXT,
                          &settings->trained_context, err));
    NIB_TRY(nib_key_count(config, "hidden_size", 4096, NIB_MAX_WIDTH, &settings->width, err));
    NIB_TRY(nib_key_count(config, "intermediate_size", 11008, NIB_MAX_WIDTH, &settings->ffn_width, err));
    NIB_TRY(nib_key_count(config, "num_attention_heads", family->defaults.heads, NIB_MAX_HEADS, &settings->heads, err));
    NIB_TRY(nib_key_count(config, "num_key_value_heads", either(family->defaults.kv_heads, settings->heads),
                          NIB_MAX_HEADS, &settings->kv_heads, err));
    if (nib_key(config, "head_dim") || family->defaults.head_size != 0)
        NIB_TRY(
            nib_key_count(config, "head_dim", family->defaults.head_size, NIB_MAX_WIDTH, &settings->head_size, err));
    double epsilon;
    NIB_TRY(nib_key_positive(config, "rms_norm_eps", family->defaults.norm_epsilon, &epsilon, err));
    settings->norm_epsilon = (float)epsilon;
    return NIB_OK;
}

// The layers that have the window, where the file does not list them.
static nib_status read_usual_window(const nib_keys *config, const nib_family *family, nib_settings *settings,
                                    nib_error *err) {
    bool is_silent = !nib_json_get(config->object, "sliding_window"); // a null means none
    uint32_t full_every = family->full_every;
    if (full_every)
        NIB_TRY(nib_key_count(config, "sliding_window_pattern", full_every, NIB_MAX_LAYERS, &full_every, err));
    double window = nib_number_or(config, "sliding_window", is_silent ? family->defaults.window : 0);
    NIB_TRY(nib_take_window(settings, window, full_every, config->path, err));
    for (uint32_t layer = 0; family->window_is_opt_in && layer < settings->layers; layer++)
        settings->windowed[layer] &=
            family->unroped_every ? settings->unroped[layer] : layer >= nib_number_or(config, "max_window_layers", 28);
    return NIB_OK;
}

static nib_status read_window(const nib_keys *config, const nib_family *family, nib_settings *settings,
                              nib_error *err) {
    if (family->window_is_opt_in && !nib_json_is_true(nib_key(config, "use_sliding_window")))
        return NIB_OK;
    NIB_TRY(read_usual_window(config, family, settings, err));
    const nib_json *types = family->window_is_opt_in || family->full_every ? nib_key(config, "layer_types") : NULL;
    for (uint32_t layer = 0; types && layer < settings->layers; layer++) {
        const nib_json *type = nib_json_at(types, layer);
        settings->windowed[layer] = nib_json_equals(type, "sliding_attention");
        if (!settings->windowed[layer] && !nib_json_equals(type, "full_attention"))
            return nib_fail(err, NIB_UNSUPPORTED, "%s gives layer %u the type \"%.64s\", which nibble does not run",
                            config->path, layer, nib_spelling(type));
    }
    return NIB_OK;
}

static nib_status read_query_gain(const nib_keys *config, const nib_family *family, nib_settings *settings,
                                  nib_error *err) {
    double scalar = settings->head_size;
    if (family->defaults.query_scalar != 0)
        NIB_TRY(nib_key_positive(config, "query_pre_attn_scalar", family->defaults.query_scalar, &scalar, err));
    settings->attention_gain *= sqrt(settings->head_size / scalar);
    return NIB_OK;
}

static nib_status read_unroped(const nib_keys *config, const nib_family *family, nib_settings *settings,
                               nib_error *err) {
    const nib_json *roped = nib_key(config, "no_rope_layers"); // despite its name, 1 means rope
    uint32_t interval;
    if (!family->unroped_every)
        return NIB_OK;
    NIB_TRY(nib_key_count(config, "no_rope_layer_interval", family->unroped_every, NIB_MAX_LAYERS, &interval, err));
    nib_unrope_every(settings, interval);
    for (uint32_t layer = 0; roped && layer < settings->layers; layer++) {
        double flag;
        if (!nib_json_number(nib_json_at(roped, layer), &flag))
            return nib_fail(err, NIB_BAD_FILE, "%s: no_rope_layers needs a number for each layer", config->path);
        settings->unroped[layer] = flag == 0;
    }
    return NIB_OK;
}

static nib_status read_text_model(nib_checkpoint *checkpoint, const nib_keys *config, nib_error *err) {
    const nib_family *family = checkpoint->family;
    NIB_TRY(refuse_features(config, family, err));
    // An output matrix that is stored although tied is used: it may differ from the embedding.
    const nib_json *tied = nib_key(config, "tie_word_embeddings");
    checkpoint->output = (tied ? nib_json_is_true(tied) : family->defaults.tied) ? NIB_OPTIONAL : NIB_REQUIRED;
    checkpoint->attention_output_biases =
        nib_json_is_true(nib_key(config, "attention_bias")) && !family->has_qkv_biases ? NIB_REQUIRED : NIB_ABSENT;
    checkpoint->qkv_biases = family->has_qkv_biases ? NIB_REQUIRED : checkpoint->attention_output_biases;
    checkpoint->ffn_biases = nib_json_is_true(nib_key(config, "mlp_bias")) ? NIB_REQUIRED : NIB_ABSENT;
    NIB_TRY(read_sizes(config, family, &checkpoint->settings, err));
    NIB_TRY(read_unroped(config, family, &checkpoint->settings, err));
    NIB_TRY(read_window(config, family, &checkpoint->settings, err));
    NIB_TRY(nib_read_config_rope(config, family, &checkpoint->settings, err));
    return read_query_gain(config, family, &checkpoint->settings, err);
}

static nib_status read_settings(nib_checkpoint *checkpoint, const nib_keys *config, nib_error *err) {
    const char *architecture = nib_json_string(nib_key(config, "model_type"), NULL);
    if (!architecture)
        return nib_fail(err, NIB_BAD_FILE, "%s describes no model: it has no model_type", config->path);
    NIB_TRY(nib_family_find(NIB_CONTAINER_FOLDER, architecture, config->path, &checkpoint->family, err));
    NIB_TRY(nib_read_scheme(checkpoint, config, err));
    checkpoint->has_vision = strcmp(architecture, checkpoint->family->dialects[NIB_CONTAINER_FOLDER].architecture) != 0;
    nib_keys text = checkpoint->has_vision ? nib_keys_in(config, "text_config") : *config;
    return read_text_model(checkpoint, &text, err);
}

nib_status nib_load_json(nib_checkpoint *checkpoint, const char *path, nib_json **root, nib_error *err) {
    *root = NULL;
    NIB_TRY(nib_refuse_lookalike(path, err));
    char *text;
    size_t length;
    NIB_TRY(nib_file_load(path, NIB_MAX_JSON_SIZE, &text, &length, err));
    nib_status status = nib_json_parse_within(&checkpoint->json_budget, text, length, path, root, err);
    free(text);
    return status;
}

nib_status nib_read_config(nib_checkpoint *checkpoint, const char *folder, nib_error *err) {
    char *path = nib_path_join(folder, "config.json");
    if (!path)
        return nib_out_of_memory(err);
    nib_json *root;
    nib_status status = nib_load_json(checkpoint, path, &root, err);
    if (status == NIB_OK)
        status = read_settings(checkpoint, &(nib_keys){root, path}, err);
    nib_json_free(root);
    free(path);
    return status;
}
