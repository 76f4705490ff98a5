// Ministral 3: Mistral with yarn, and queries that grow with their position.
#include "formats/families/family.h"

const nib_family nib_ministral3_family = {
    .name = "ministral3",
    .gguf = {.architecture = "mistral3"},
    .folder = {.architecture = "ministral3", .rope_halves = true},
    .has_growing_queries = true,
    .window_rule = NIB_WINDOW_IN_ALL_LAYERS,
    .defaults =
        {
            .vocab_size = 131072,
            .hidden_size = 4096,
            .intermediate_size = 14336,
            .num_hidden_layers = 34,
            .num_attention_heads = 32,
            .num_key_value_heads = 8,
            .head_dim = 128,
            .max_position_embeddings = 262144,
            .rms_norm_eps = 1e-5,
            .rope_theta = 1e4,
            .rope_parameters = "{\"rope_type\": \"yarn\", \"rope_theta\": 1e6, \"factor\": 16, \"mscale\": 1, "
                               "\"mscale_all_dim\": 1, \"original_max_position_embeddings\": 16384, "
                               "\"llama_4_scaling_beta\": 0.1}",
        },
    .gguf_has = {.rope_freqs = true},
};
