// SmolLM3: Llama with no rope in every fourth layer.
#include "formats/families/family.h"

const nib_family nib_smollm3_family = {
    .name = "smollm3",
    .gguf = {.architecture = "smollm3"},
    .folder = {.architecture = "smollm3", .rope_halves = true},
    .window_rule = NIB_WINDOW_IN_UNROPED_LAYERS,
    .defaults =
        {
            .vocab_size = 128256,
            .hidden_size = 2048,
            .intermediate_size = 11008,
            .num_hidden_layers = 36,
            .num_attention_heads = 16,
            .num_key_value_heads = 4,
            .max_position_embeddings = 32768,
            .rms_norm_eps = 1e-6,
            .rope_theta = 2e6,
            .tie_word_embeddings = true,
            .no_rope_layer_interval = 4,
        },
    .obeys = {.attention_bias = true, .mlp_bias = true, .layer_types = true},
};
