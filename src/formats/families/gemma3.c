// Gemma 3's text model: four norms in a layer and one over each head, GELU, and a window in five layers of six.
// EmbeddingGemma is the same with attention both ways.
#include "formats/families/family.h"

const nib_family nib_gemma3_family = {
    .name = "gemma3",
    .gguf = {.architecture = "gemma3", .rope_halves = true},
    .folder =
        {
            .architecture = "gemma3_text",
            .names = {[NIB_ROLE_FFN_NORM] = "pre_feedforward_layernorm"},
            .rope_halves = true,
            .norms_lack_one = true,
        },
    .two_way_architecture = "gemma-embedding",
    .vision_model_type = "gemma3",
    .layer =
        {
            .mixer = {.has_post_norm = true, .attention.has_head_norms = true},
            .feed_forward = {.has_post_norm = true, .activation = NIB_ACTIVATION_GELU_TANH},
        },
    .scales_embedding = true,
    .window_rule = NIB_WINDOW_BY_PATTERN,
    .defaults =
        {
            .vocab_size = 262208,
            .hidden_size = 2304,
            .intermediate_size = 9216,
            .num_hidden_layers = 26,
            .num_attention_heads = 8,
            .num_key_value_heads = 4,
            .head_dim = 256,
            .max_position_embeddings = 131072,
            .rms_norm_eps = 1e-6,
            .rope_theta = 1e6,
            .tie_word_embeddings = true,
            .sliding_window = 4096,
            .sliding_window_pattern = 6,
            .rope_local_base_freq = 1e4,
            .query_pre_attn_scalar = 256,
        },
    .keys = {.activation = "hidden_activation"},
    .obeys = {.attention_bias = true, .layer_types = true, .final_logit_softcapping = true},
    .refused_keys = {"attn_logit_softcapping"},
    .gguf_has = {.sliding_window = true},
    .gguf_layers_scaled_by_width = 62, // the 27B model
};
