// gpt-oss: experts with biases and a clamped activation, a sink for each head, and a short window in every other layer.
#include "formats/families/family.h"

const nib_family nib_gpt_oss_family = {
    .name = "gpt-oss",
    .gguf = {.architecture = "gpt-oss", .names = {[NIB_ROLE_FFN_NORM] = "post_attention_norm"}, .rope_halves = true},
    .folder =
        {
            .architecture = "gpt_oss",
            .names = {[NIB_ROLE_ROUTER] = "@router"},
            .forms =
                {
                    {.name = "@experts.gate_up_proj_", .count = 2, .roles = {NIB_ROLE_EXPERT_GATE, NIB_ROLE_EXPERT_UP}},
                    {.name = "@experts.down_proj_", .count = 1, .roles = {NIB_ROLE_EXPERT_DOWN}},
                },
            .rope_halves = true,
            .interleaves_experts = true,
            .transposition = NIB_TRANSPOSED,
        },
    .layer =
        {
            .mixer.attention.has_sinks = true,
            .feed_forward =
                {
                    .activation = NIB_ACTIVATION_CLAMPED_SILU,
                    .experts = {.routing = NIB_ROUTING_SOFTMAX,
                                .normalizes = true,
                                .has_biases = true,
                                .has_router_bias = true},
                },
        },
    .window_rule = NIB_WINDOW_BY_FIXED_PATTERN,
    .defaults =
        {
            .vocab_size = 201088,
            .hidden_size = 2880,
            .intermediate_size = 2880,
            .num_hidden_layers = 36,
            .num_attention_heads = 64,
            .num_key_value_heads = 8,
            .head_dim = 64,
            .max_position_embeddings = 131072,
            .rms_norm_eps = 1e-5,
            .rope_theta = 150000,
            .rope_parameters = "{\"rope_type\": \"yarn\", \"factor\": 32, \"truncate\": false, "
                               "\"original_max_position_embeddings\": 4096}",
            .attention_bias = true,
            .sliding_window = 128,
            .sliding_window_pattern = 2,
            .num_experts = 128,
            .num_experts_per_tok = 4,
            .moe_intermediate_size = 2880,
        },
    .keys = {.expert_width = "intermediate_size"},
    .obeys = {.attention_bias = true, .layer_types = true},
    .gguf_has = {.sliding_window = true, .unrounded_yarn = true},
};
