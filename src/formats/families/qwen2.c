// Qwen2 and 2.5: Llama with biases on Q, K and V.
#include "formats/families/family.h"

const nib_family nib_qwen2_family = {
    .name = "qwen2",
    .gguf = {.architecture = "qwen2", .rope_halves = true},
    .folder = {.architecture = "qwen2", .rope_halves = true},
    .layer = {.mixer.attention.has_qkv_biases = true},
    .window_rule = NIB_WINDOW_IN_LATER_LAYERS,
    .defaults =
        {
            .vocab_size = 151936,
            .hidden_size = 4096,
            .intermediate_size = 22016,
            .num_hidden_layers = 32,
            .num_attention_heads = 32,
            .num_key_value_heads = 32,
            .max_position_embeddings = 32768,
            .rms_norm_eps = 1e-6,
            .rope_theta = 1e4,
            .sliding_window = 4096,
            .max_window_layers = 28,
        },
    .obeys = {.layer_types = true},
};
