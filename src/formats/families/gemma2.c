// Gemma 2: four norms in a layer, GELU, caps on scores and logits, and a window in every other layer.
#include "formats/families/family.h"

const nib_family nib_gemma2_family = {
    .name = "gemma2",
    .gguf = {.architecture = "gemma2", .rope_halves = true},
    .folder =
        {
            .architecture = "gemma2",
            .names = {[NIB_ROLE_FFN_NORM] = "pre_feedforward_layernorm"},
            .rope_halves = true,
            .norms_lack_one = true,
        },
    .layer =
        {
            .mixer.has_post_norm = true,
            .feed_forward = {.has_post_norm = true, .activation = NIB_ACTIVATION_GELU_TANH},
        },
    .scales_embedding = true,
    .window_rule = NIB_WINDOW_BY_FIXED_PATTERN,
    .defaults =
        {
            .vocab_size = 256000,
            .hidden_size = 2304,
            .intermediate_size = 9216,
            .num_hidden_layers = 26,
            .num_attention_heads = 8,
            .num_key_value_heads = 4,
            .head_dim = 256,
            .max_position_embeddings = 8192,
            .rms_norm_eps = 1e-6,
            .rope_theta = 1e4,
            .tie_word_embeddings = true,
            .sliding_window = 4096,
            .sliding_window_pattern = 2,
            .final_logit_softcapping = 30,
            .attn_logit_softcapping = 50,
            .query_pre_attn_scalar = 256,
        },
    .keys = {.activation = "hidden_activation"},
    .obeys = {.attention_bias = true, .layer_types = true, .final_logit_softcapping = true},
    .refused_keys = {"use_bidirectional_attention"},
    .gguf_has = {.sliding_window = true},
    .gguf_layers_scaled_by_width = 46, // the 27B model
};
