// The text models of Qwen2-VL, 2.5-VL and 3-VL. Their rope has three axes, on all of which a token of text has the same
// position. So they are Qwen2 and Qwen3 with other defaults.
#include "formats/families/family.h"

const nib_family nib_qwen2_5_vl_family = {
    .name = "qwen2vl",
    .gguf = {.architecture = "qwen2vl", .rope_halves = true},
    .folder = {.architecture = "qwen2_5_vl_text", .rope_halves = true},
    .in_gguf_as = &nib_qwen2_family,
    .vision_model_type = "qwen2_5_vl",
    .layer.mixer.attention.has_qkv_biases = true,
    .window_rule = NIB_WINDOW_IN_LATER_LAYERS,
    .defaults =
        {
            .vocab_size = 152064,
            .hidden_size = 8192,
            .intermediate_size = 29568,
            .num_hidden_layers = 80,
            .num_attention_heads = 64,
            .num_key_value_heads = 8,
            .max_position_embeddings = 32768,
            .rms_norm_eps = 1e-5,
            .rope_theta = 1e6,
            .sliding_window = 4096,
            .max_window_layers = 80,
        },
    .obeys = {.layer_types = true},
};

const nib_family nib_qwen2_vl_family = {
    .name = "qwen2vl",
    .folder = {.architecture = "qwen2_vl_text", .rope_halves = true},
    .in_gguf_as = &nib_qwen2_family,
    .vision_model_type = "qwen2_vl",
    .layer.mixer.attention.has_qkv_biases = true,
    .window_rule = NIB_WINDOW_IN_LATER_LAYERS,
    .defaults =
        {
            .vocab_size = 152064,
            .hidden_size = 8192,
            .intermediate_size = 29568,
            .num_hidden_layers = 80,
            .num_attention_heads = 64,
            .num_key_value_heads = 8,
            .max_position_embeddings = 32768,
            .rms_norm_eps = 1e-5,
            .rope_theta = 1e6,
            .sliding_window = 4096,
            .max_window_layers = 80,
        },
    .obeys = {.layer_types = true},
};

const nib_family nib_qwen3_vl_family = {
    .name = "qwen3vl",
    .gguf = {.architecture = "qwen3vl", .rope_halves = true},
    .folder = {.architecture = "qwen3_vl_text", .rope_halves = true},
    .in_gguf_as = &nib_qwen3_family,
    .vision_model_type = "qwen3_vl",
    .layer.mixer.attention.has_head_norms = true,
    .defaults =
        {
            .vocab_size = 151936,
            .hidden_size = 4096,
            .intermediate_size = 22016,
            .num_hidden_layers = 32,
            .num_attention_heads = 32,
            .num_key_value_heads = 32,
            .head_dim = 128,
            .max_position_embeddings = 128000,
            .rms_norm_eps = 1e-6,
            .rope_theta = 5e5,
        },
    .obeys = {.attention_bias = true},
};

const nib_family nib_qwen3_vl_moe_family = {
    .name = "qwen3vlmoe",
    .gguf = {.architecture = "qwen3vlmoe", .rope_halves = true},
    .folder = {.architecture = "qwen3_vl_moe_text", .rope_halves = true, .transposition = NIB_TRANSPOSED_IF_IT_FITS},
    .in_gguf_as = &nib_qwen3_moe_family,
    .vision_model_type = "qwen3_vl_moe",
    .layer =
        {
            .mixer.attention.has_head_norms = true,
            .feed_forward.experts = {.routing = NIB_ROUTING_SOFTMAX, .normalizes = true},
        },
    .defaults =
        {
            .vocab_size = 151936,
            .hidden_size = 2048,
            .intermediate_size = 5632,
            .num_hidden_layers = 24,
            .num_attention_heads = 16,
            .num_key_value_heads = 16,
            .max_position_embeddings = 128000,
            .rms_norm_eps = 1e-6,
            .rope_theta = 5e5,
            .tie_word_embeddings = true,
            .num_experts = 60,
            .num_experts_per_tok = 4,
            .moe_intermediate_size = 1408,
        },
    .obeys = {.attention_bias = true, .mlp_only_layers = true},
};
