// Llama 2 and 3, and SmolLM2.
#include "formats/families/family.h"

const nib_family nib_llama_family = {
    .name = "llama",
    .gguf = {.architecture = "llama"},
    .folder = {.architecture = "llama", .rope_halves = true},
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
    // Llama has no window, but Mistral's GGUF files say llama too.
    .gguf_has = {.sliding_window = true, .rope_freqs = true},
};
