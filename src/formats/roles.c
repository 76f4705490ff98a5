#include "formats/roles.h"

static const struct {
    const char *gguf, *folder;
    bool is_norm, is_outside_layers;
} roles[NIB_ROLE_COUNT] = {
    [NIB_ROLE_EMBEDDING] = {.gguf = "token_embd", .folder = "model.embed_tokens", .is_outside_layers = true},
    [NIB_ROLE_OUTPUT_NORM] = {.gguf = "output_norm",
                              .folder = "model.norm",
                              .is_norm = true,
                              .is_outside_layers = true},
    [NIB_ROLE_OUTPUT] = {.gguf = "output", .folder = "lm_head", .is_outside_layers = true},
    [NIB_ROLE_ATTENTION_NORM] = {.gguf = "attn_norm", .folder = "input_layernorm", .is_norm = true},
    [NIB_ROLE_Q] = {.gguf = "attn_q", .folder = "self_attn.q_proj"},
    [NIB_ROLE_K] = {.gguf = "attn_k", .folder = "self_attn.k_proj"},
    [NIB_ROLE_V] = {.gguf = "attn_v", .folder = "self_attn.v_proj"},
    [NIB_ROLE_ATTENTION_OUTPUT] = {.gguf = "attn_output", .folder = "self_attn.o_proj"},
    [NIB_ROLE_FFN_NORM] = {.gguf = "ffn_norm", .folder = "post_attention_layernorm", .is_norm = true},
    [NIB_ROLE_GATE] = {.gguf = "ffn_gate", .folder = "mlp.gate_proj"},
    [NIB_ROLE_UP] = {.gguf = "ffn_up", .folder = "mlp.up_proj"},
    [NIB_ROLE_DOWN] = {.gguf = "ffn_down", .folder = "mlp.down_proj"},
    [NIB_ROLE_Q_NORM] = {.gguf = "attn_q_norm", .folder = "self_attn.q_norm", .is_norm = true},
    [NIB_ROLE_K_NORM] = {.gguf = "attn_k_norm", .folder = "self_attn.k_norm", .is_norm = true},
    [NIB_ROLE_ATTENTION_POST_NORM] = {.gguf = "post_attention_norm",
                                      .folder = "post_attention_layernorm",
                                      .is_norm = true},
    [NIB_ROLE_FFN_POST_NORM] = {.gguf = "post_ffw_norm", .folder = "post_feedforward_layernorm", .is_norm = true},
};

bool nib_role_is_norm(nib_role role) {
    return roles[role].is_norm;
}

bool nib_role_is_in_layer(nib_role role) {
    return !roles[role].is_outside_layers;
}

const char *nib_role_usual_name(nib_role role, nib_container container) {
    return container == NIB_CONTAINER_GGUF ? roles[role].gguf : roles[role].folder;
}

nib_role_shape nib_role_shape_of(const nib_settings *settings, nib_role role, uint32_t layer) {
    const nib_mixer_settings *mixer = &settings->layer[layer].mixer;
    const nib_feed_forward_settings *feed_forward = &settings->layer[layer].feed_forward;
    uint32_t width = settings->width, head = mixer->attention.head_size;
    uint32_t q_width = mixer->attention.heads * head, kv_width = mixer->attention.kv_heads * head;
    const nib_role_shape none = {0}, norm = {.rows = width, .cols = 1};
    if (layer != 0 && !nib_role_is_in_layer(role))
        return none;
    switch (role) {
    case NIB_ROLE_EMBEDDING:
    case NIB_ROLE_OUTPUT:
        return (nib_role_shape){.rows = settings->vocabulary, .cols = width};
    case NIB_ROLE_OUTPUT_NORM:
    case NIB_ROLE_ATTENTION_NORM:
    case NIB_ROLE_FFN_NORM:
        return norm;
    case NIB_ROLE_Q:
        return (nib_role_shape){.rows = q_width, .cols = width, .rope_head = head};
    case NIB_ROLE_K:
        return (nib_role_shape){.rows = kv_width, .cols = width, .rope_head = head};
    case NIB_ROLE_V:
        return (nib_role_shape){.rows = kv_width, .cols = width};
    case NIB_ROLE_ATTENTION_OUTPUT:
        return (nib_role_shape){.rows = width, .cols = q_width};
    case NIB_ROLE_GATE:
    case NIB_ROLE_UP:
        return (nib_role_shape){.rows = feed_forward->dense.width, .cols = width};
    case NIB_ROLE_DOWN:
        return (nib_role_shape){.rows = width, .cols = feed_forward->dense.width};
    case NIB_ROLE_Q_NORM:
    case NIB_ROLE_K_NORM:
        return mixer->attention.has_head_norms ? (nib_role_shape){.rows = head, .cols = 1, .rope_head = head} : none;
    case NIB_ROLE_ATTENTION_POST_NORM:
        return mixer->has_post_norm ? norm : none;
    case NIB_ROLE_FFN_POST_NORM:
        return feed_forward->has_post_norm ? norm : none;
    case NIB_ROLE_COUNT:
        break;
    }
    return none;
}

bool *nib_role_bias_setting(nib_layer_settings *layer, nib_role role) {
    switch (role) {
    case NIB_ROLE_Q:
    case NIB_ROLE_K:
    case NIB_ROLE_V:
        return &layer->mixer.attention.has_qkv_biases;
    case NIB_ROLE_ATTENTION_OUTPUT:
        return &layer->mixer.attention.has_output_bias;
    case NIB_ROLE_GATE:
    case NIB_ROLE_UP:
    case NIB_ROLE_DOWN:
        return &layer->feed_forward.dense.has_biases;
    default:
        return NULL;
    }
}
