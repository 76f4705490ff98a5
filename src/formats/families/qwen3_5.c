// Qwen3.5, 3.6 and 3.8. Three layers in four are Gated DeltaNet. The fourth is Qwen3's attention with a gate on its
// result, and rope on a quarter of each head.
#include "formats/families/family.h"

const nib_family nib_qwen3_5_family = {
    .name = "qwen35",
    .gguf = {.architecture = "qwen35", .names = {[NIB_ROLE_FFN_NORM] = "post_attention_norm"}, .rope_halves = true},
    .folder = {.architecture = "qwen3_5_text", .rope_halves = true, .norms_lack_one = true},
    .vision_model_type = "qwen3_5",
    .layer.mixer.attention = {.has_head_norms = true, .gate = NIB_GATE_IN_QUERIES},
    .recurrent = NIB_MIXER_DELTA,
    .may_have_draft_head = true,
    .defaults =
        {
            .vocab_size = 248320,
            .hidden_size = 4096,
            .intermediate_size = 12288,
            .num_hidden_layers = 32,
            .num_attention_heads = 16,
            .num_key_value_heads = 4,
            .head_dim = 256,
            .max_position_embeddings = 32768,
            .rms_norm_eps = 1e-6,
            .rope_theta = 1e4,
            .conv_kernel = 4,
            .linear_num_key_heads = 16,
            .linear_num_value_heads = 32,
            .linear_key_head_dim = 128,
            .linear_value_head_dim = 128,
            .full_attention_interval = 4,
            .partial_rotary_factor = 0.25,
        },
    .obeys = {.attention_bias = true, .layer_types = true},
};

const nib_family nib_qwen3_5_moe_family = {
    .name = "qwen35moe",
    .gguf =
        {
            .architecture = "qwen35moe",
            .names =
                {
                    [NIB_ROLE_FFN_NORM] = "post_attention_norm",
                    [NIB_ROLE_GATE] = "ffn_gate_shexp",
                    [NIB_ROLE_UP] = "ffn_up_shexp",
                    [NIB_ROLE_DOWN] = "ffn_down_shexp",
                },
            .rope_halves = true,
        },
    .folder =
        {
            .architecture = "qwen3_5_moe_text",
            .names =
                {
                    [NIB_ROLE_GATE] = "@shared_expert.gate_proj",
                    [NIB_ROLE_UP] = "@shared_expert.up_proj",
                    [NIB_ROLE_DOWN] = "@shared_expert.down_proj",
                },
            .rope_halves = true,
            .norms_lack_one = true,
        },
    .vision_model_type = "qwen3_5_moe",
    .layer =
        {
            .mixer.attention = {.has_head_norms = true, .gate = NIB_GATE_IN_QUERIES},
            .feed_forward.experts = {.routing = NIB_ROUTING_SOFTMAX, .normalizes = true, .gates_dense = true},
        },
    .recurrent = NIB_MIXER_DELTA,
    .may_have_draft_head = true,
    .defaults =
        {
            .vocab_size = 248320,
            .hidden_size = 2048,
            .num_hidden_layers = 40,
            .num_attention_heads = 16,
            .num_key_value_heads = 2,
            .head_dim = 256,
            .max_position_embeddings = 32768,
            .rms_norm_eps = 1e-6,
            .rope_theta = 1e4,
            .num_experts = 256,
            .num_experts_per_tok = 8,
            .moe_intermediate_size = 512,
            .shared_intermediate_size = 512,
            .conv_kernel = 4,
            .linear_num_key_heads = 16,
            .linear_num_value_heads = 32,
            .linear_key_head_dim = 128,
            .linear_value_head_dim = 128,
            .full_attention_interval = 4,
            .partial_rotary_factor = 0.25,
        },
    .keys = {.shared_width = "shared_expert_intermediate_size"},
    .obeys = {.attention_bias = true, .layer_types = true},
};
