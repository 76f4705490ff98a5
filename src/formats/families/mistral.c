// Mistral: Llama with a sliding window. transformers calls it Ministral where layer_types says which layers have it.
#include "formats/families/family.h"

const nib_family nib_mistral_family = {
    .name = "mistral",
    .in_gguf_as = &nib_llama_family,
    .folder = {.architecture = "mistral", .rope_halves = true},
    .other_model_type = "ministral",
    .vision_model_type = "mistral3", // whose text_config may name Ministral 3 instead
    .window_rule = NIB_WINDOW_IN_ALL_LAYERS,
    .defaults =
        {
            .vocab_size = 32000,
            .hidden_size = 4096,
            .intermediate_size = 14336,
            .num_hidden_layers = 32,
            .num_attention_heads = 32,
            .num_key_value_heads = 8,
            .max_position_embeddings = 131072,
            .rms_norm_eps = 1e-6,
            .rope_theta = 1e4,
            .sliding_window = 4096,
        },
    .obeys = {.layer_types = true},
};
