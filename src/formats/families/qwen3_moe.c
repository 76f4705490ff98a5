// Qwen3's mixtures, such as 30B-A3B and Coder: Qwen3 with experts.
#include "formats/families/family.h"

const nib_family nib_qwen3_moe_family = {
    .name = "qwen3moe",
    .gguf = {.architecture = "qwen3moe", .rope_halves = true},
    .folder = {.architecture = "qwen3_moe", .rope_halves = true},
    .layer = {.mixer.attention.has_head_norms = true, .feed_forward.experts.routing = NIB_ROUTING_SOFTMAX},
    .window_rule = NIB_WINDOW_IF_SWITCHED_ON,
    .defaults =
        {
            .vocab_size = 151936,
            .hidden_size = 2048,
            .intermediate_size = 6144,
            .num_hidden_layers = 24,
            .num_attention_heads = 32,
            .num_key_value_heads = 4,
            .max_position_embeddings = 32768,
            .rms_norm_eps = 1e-6,
            .rope_theta = 1e4,
            .sliding_window = 4096,
            .num_experts = 128,
            .num_experts_per_tok = 8,
            .moe_intermediate_size = 768,
        },
    .obeys = {.attention_bias = true, .norm_topk_prob = true, .mlp_only_layers = true},
};
