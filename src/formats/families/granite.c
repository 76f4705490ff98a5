// Granite 3 and 4: Llama with four multipliers. Some have experts, with or without a dense block beside them. Granite 4
// may also have Mamba layers, which nibble refuses.
#include "formats/families/family.h"

#define MIXTURE_FOLDER(model_type) \
    { \
        .architecture = (model_type), \
        .names = {[NIB_ROLE_DOWN] = "shared_mlp.output_linear", \
                  [NIB_ROLE_ROUTER] = "@router.layer", \
                  [NIB_ROLE_EXPERT_DOWN] = "@output_linear"}, \
        .forms = {{.name = "shared_mlp.input_linear", .count = 2, .roles = {NIB_ROLE_GATE, NIB_ROLE_UP}}, \
                  {.name = "@input_linear", .count = 2, .roles = {NIB_ROLE_EXPERT_GATE, NIB_ROLE_EXPERT_UP}}}, \
        .mixture = "block_sparse_moe.", \
        .rope_halves = true, \
    }

const nib_family nib_granite_family = {
    .name = "granite",
    .gguf = {.architecture = "granite"},
    .folder = {.architecture = "granite", .rope_halves = true},
    .has_multipliers = true,
    .defaults =
        {
            .vocab_size = 32000,
            .hidden_size = 4096,
            .intermediate_size = 11008,
            .num_hidden_layers = 32,
            .num_attention_heads = 32,
            .max_position_embeddings = 2048,
            .rms_norm_eps = 1e-6,
            .rope_theta = 1e4,
        },
    .obeys = {.attention_bias = true, .mlp_bias = true},
    .gguf_has = {.rope_freqs = true},
};

const nib_family nib_granite_moe_family = {
    .name = "granitemoe",
    .gguf =
        {
            .architecture = "granitemoe",
            .names = {[NIB_ROLE_GATE] = "ffn_gate_shexp",
                      [NIB_ROLE_UP] = "ffn_up_shexp",
                      [NIB_ROLE_DOWN] = "ffn_down_shexp"},
        },
    .folder = MIXTURE_FOLDER("granitemoe"),
    .layer.feed_forward.experts = {.routing = NIB_ROUTING_SOFTMAX, .normalizes = true},
    .has_multipliers = true,
    .defaults =
        {
            .vocab_size = 32000,
            .hidden_size = 4096,
            .intermediate_size = 11008,
            .num_hidden_layers = 32,
            .num_attention_heads = 32,
            .max_position_embeddings = 2048,
            .rms_norm_eps = 1e-6,
            .rope_theta = 1e4,
            .num_experts = 8,
            .num_experts_per_tok = 2,
            .moe_intermediate_size = 11008,
        },
    .keys = {.expert_width = "intermediate_size"},
    .obeys = {.attention_bias = true},
};

const nib_family nib_granite_shared_family = {
    .name = "granitemoe",
    .folder = MIXTURE_FOLDER("granitemoeshared"),
    .in_gguf_as = &nib_granite_moe_family,
    .layer.feed_forward.experts = {.routing = NIB_ROUTING_SOFTMAX, .normalizes = true},
    .has_multipliers = true,
    .defaults =
        {
            .vocab_size = 32000,
            .hidden_size = 4096,
            .intermediate_size = 11008,
            .num_hidden_layers = 32,
            .num_attention_heads = 32,
            .max_position_embeddings = 2048,
            .rms_norm_eps = 1e-6,
            .rope_theta = 1e4,
            .num_experts = 8,
            .num_experts_per_tok = 2,
            .moe_intermediate_size = 11008,
        },
    .keys = {.expert_width = "intermediate_size", .shared_width = "shared_intermediate_size"},
    .obeys = {.attention_bias = true},
};

const nib_family nib_granite_hybrid_family = {
    .name = "granite4",
    .folder = MIXTURE_FOLDER("granitemoehybrid"),
    .in_gguf_as = &nib_granite_moe_family,
    .dense_in_gguf_as = &nib_granite_family,
    .layer.feed_forward.experts = {.routing = NIB_ROUTING_SOFTMAX, .normalizes = true},
    .has_multipliers = true,
    .defaults =
        {
            .vocab_size = 32000,
            .hidden_size = 4096,
            .intermediate_size = 11008,
            .num_hidden_layers = 32,
            .num_attention_heads = 32,
            .max_position_embeddings = 2048,
            .rms_norm_eps = 1e-6,
            .rope_theta = 1e4,
            .num_experts = 8,
            .num_experts_per_tok = 2,
            .moe_intermediate_size = 11008,
            .shared_intermediate_size = 1024,
        },
    .keys = {.expert_width = "intermediate_size",
             .shared_width = "shared_intermediate_size",
             .has_rope = "position_embedding_type"},
    .obeys = {.attention_bias = true, .layer_types = true},
};
