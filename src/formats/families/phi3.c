// Phi-3 and Phi-4: Llama with Q, K and V stored as one tensor, and gate and up as another.
#include "formats/families/family.h"

const nib_family nib_phi3_family = {
    .name = "phi3",
    .gguf =
        {
            .architecture = "phi3",
            .forms =
                {
                    {.name = "attn_qkv", .count = 3, .roles = {NIB_ROLE_Q, NIB_ROLE_K, NIB_ROLE_V}},
                    {.name = "ffn_up", .count = 2, .roles = {NIB_ROLE_GATE, NIB_ROLE_UP}},
                },
            .rope_halves = true,
        },
    .folder =
        {
            .architecture = "phi3",
            .forms =
                {
                    {.name = "self_attn.qkv_proj", .count = 3, .roles = {NIB_ROLE_Q, NIB_ROLE_K, NIB_ROLE_V}},
                    {.name = "mlp.gate_up_proj", .count = 2, .roles = {NIB_ROLE_GATE, NIB_ROLE_UP}},
                },
            .rope_halves = true,
        },
    .window_rule = NIB_WINDOW_IN_ALL_LAYERS,
    .defaults =
        {
            .vocab_size = 32064,
            .hidden_size = 3072,
            .intermediate_size = 8192,
            .num_hidden_layers = 32,
            .num_attention_heads = 32,
            .max_position_embeddings = 4096,
            .rms_norm_eps = 1e-5,
            .rope_theta = 1e4,
            .partial_rotary_factor = 1,
            .original_max_position_embeddings = 4096,
        },
    .gguf_has = {.sliding_window = true, .longrope = true},
};
