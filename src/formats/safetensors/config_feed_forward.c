// The layers' dense blocks and experts, from config.json.
#include <math.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/safetensors/config.h"

static const char *name_or(const char *name, const char *usual) {
    return name ? name : usual;
}

static nib_status read_activation(const nib_keys *config, const nib_family *family, nib_activation *activation,
                                  nib_error *err) {
    static const struct {
        const char *name;
        nib_activation activation;
    } known[] = {
        {"silu", NIB_ACTIVATION_SILU},
        {"swish", NIB_ACTIVATION_SILU},
        {"gelu_pytorch_tanh", NIB_ACTIVATION_GELU_TANH},
        {"gelu", NIB_ACTIVATION_GELU},
        {"gelu_new", NIB_ACTIVATION_GELU_TANH},
    };
    const nib_json *name = nib_key(config, name_or(family->keys.activation, "hidden_act"));
    if (!name || *activation == NIB_ACTIVATION_CLAMPED_SILU) // gpt-oss has the key, and ignores it
        return NIB_OK;
    for (size_t i = 0; i < NIB_COUNT(known); i++) {
        if (nib_json_equals(name, known[i].name)) {
            *activation = known[i].activation;
            return NIB_OK;
        }
    }
    return nib_fail(err, NIB_UNSUPPORTED,
                    "%s uses the activation \"%.64s\"; nibble runs silu, gelu and gelu_pytorch_tanh", config->path,
                    nib_spelling(name));
}

// LFM2's config states a width, of which the model has about two thirds.
static nib_status read_adjusted_width(const nib_keys *config, const nib_config_defaults *defaults, uint32_t *width,
                                      nib_error *err) {
    double stated = nib_number_or(config, "block_ff_dim", *width);
    if (nib_flag_or(config, "block_auto_adjust_ff_dim", true)) {
        double multiplier = nib_number_or_none(config, "block_ffn_dim_multiplier", 1);
        double multiple = nib_number_or(config, "block_multiple_of", defaults->block_multiple_of);
        stated = floor(2 * stated / 3);
        if (multiplier != 0 && multiple >= 1)
            stated = ceil(floor(multiplier * stated) / multiple) * multiple;
    }
    return nib_take_count(stated, NIB_MAX_WIDTH, "the width that block_ff_dim gives", config->path, width, err);
}

static nib_status read_dense(const nib_keys *config, const nib_family *family, nib_dense_settings *dense,
                             nib_error *err) {
    const nib_config_defaults *defaults = &family->defaults;
    dense->has_biases |= family->obeys.mlp_bias && nib_flag_or(config, "mlp_bias", false);
    if (defaults->intermediate_size == 0)
        return NIB_OK;
    NIB_TRY(nib_key_count(config, "intermediate_size", defaults->intermediate_size, NIB_MAX_WIDTH, &dense->width, err));
    return defaults->block_multiple_of ? read_adjusted_width(config, defaults, &dense->width, err) : NIB_OK;
}

static nib_status read_experts(const nib_keys *config, const nib_family *family, nib_experts_settings *experts,
                               nib_error *err) {
    const nib_config_defaults *defaults = &family->defaults;
    if (experts->routing == NIB_ROUTING_NONE ||
        (family->keys.has_experts && !nib_flag_or(config, family->keys.has_experts, false)))
        return NIB_OK;
    // transformers takes either name for the other.
    const char *count_key = nib_key(config, "num_local_experts") ? "num_local_experts" : "num_experts";
    NIB_TRY(nib_key_count_or_zero(config, count_key, defaults->num_experts, NIB_MAX_EXPERTS, &experts->count, err));
    if (experts->count == 0)
        return NIB_OK;
    NIB_TRY(nib_key_count(config, name_or(family->keys.used_experts, "num_experts_per_tok"),
                          defaults->num_experts_per_tok, NIB_MAX_USED_EXPERTS, &experts->used, err));
    NIB_TRY(nib_key_count(config, name_or(family->keys.expert_width, "moe_intermediate_size"),
                          defaults->moe_intermediate_size, NIB_MAX_WIDTH, &experts->width, err));
    if (family->obeys.norm_topk_prob)
        experts->normalizes = nib_flag_or(config, "norm_topk_prob", experts->normalizes);
    experts->gain = 1;
    if (experts->routing != NIB_ROUTING_SIGMOID)
        return NIB_OK;
    experts->has_choice_bias = nib_flag_or(config, "use_expert_bias", true);
    return nib_key_positive(config, "routed_scaling_factor", 1, &experts->gain, err);
}

// Changes the dense block of a layer that has experts to the one beside them, or to none.
static nib_status read_shared(const nib_keys *config, const nib_family *family, nib_feed_forward_settings *part,
                              nib_error *err) {
    const char *key = family->keys.shared_width;
    if (part->experts.has_own_norms) // its dense block is the same with experts and without
        return NIB_OK;
    if (!key) {
        part->dense.width = part->experts.count ? 0 : part->dense.width;
        return NIB_OK;
    }
    bool is_needed = part->experts.gates_dense || !part->experts.count;
    return (is_needed ? nib_key_count : nib_key_count_or_zero)(config, key, family->defaults.shared_intermediate_size,
                                                               NIB_MAX_WIDTH, &part->dense.width, err);
}

static bool is_dense_only(const nib_keys *config, const nib_family *family, uint32_t layer) {
    if (family->defaults.num_dense_layers)
        return layer < nib_number_or(config, "num_dense_layers", family->defaults.num_dense_layers);
    return family->obeys.mlp_only_layers && (nib_lists(nib_key(config, "mlp_only_layers"), layer) ||
                                             fmod(layer + 1, nib_number_or(config, "decoder_sparse_step", 1)) != 0);
}

nib_status nib_read_config_feed_forward(const nib_keys *config, const nib_family *family, nib_settings *settings,
                                        nib_error *err) {
    nib_feed_forward_settings dense_only = family->layer.feed_forward;
    NIB_TRY(read_activation(config, family, &dense_only.activation, err));
    NIB_TRY(read_dense(config, family, &dense_only.dense, err));
    nib_feed_forward_settings usual = dense_only;
    NIB_TRY(read_experts(config, family, &usual.experts, err));
    NIB_TRY(read_shared(config, family, &usual, err));
    for (uint32_t i = 0; i < settings->layers; i++) {
        nib_layer_settings *layer = &settings->layer[i];
        layer->feed_forward = is_dense_only(config, family, i) ? dense_only : usual;
        if (layer->mixer.attention.shares_cache && nib_flag_or(config, "use_double_wide_mlp", false))
            layer->feed_forward.dense.width *= 2;
    }
    return NIB_OK;
}
