// Qwen3: Llama with a norm over each head of Q and K.
#include "formats/families/family.h"

const nib_family nib_qwen3_family = {
    .name = "qwen3",
    .gguf = {.architecture = "qwen3", .rope_halves = true},
    .folder = {.architecture = "qwen3", .rope_halves = true},
    .layer = {.mixer.attention.has_head_norms = true},
    .window_rule = NIB_WINDOW_IN_LATER_LAYERS,
    .defaults =
        {
            .vocab_size = 151936,
            .hidden_size = 4096,
            .intermediate_size = 22016,
            .num_hidden_layers = 32,
            .num_attention_heads = 32,
            .num_key_value_heads = 32,
            .head_dim = 128,
            .max_position_embeddings = 32768,
            .rms_norm_eps = 1e-6,
            .rope_theta = 1e4,
            .sliding_window = 4096,
            .max_window_layers = 28,
        },
    .obeys = {.attention_bias = true, .layer_types = true},
};
