// Gemma 4's text model. Its layers with no window have larger heads, of which rope turns a quarter. Small models have
// an embedding for each layer, and their later layers read earlier ones' keys and values. 26B-A4B has experts beside
// each dense block.
#include "formats/families/family.h"

static const char ROPES[] = "{\"sliding_attention\": {\"rope_type\": \"default\", \"rope_theta\": 1e4}, "
                            "\"full_attention\": {\"rope_type\": \"proportional\", \"partial_rotary_factor\": 0.25, "
                            "\"rope_theta\": 1e6}}";

const nib_family nib_gemma4_family = {
    .name = "gemma4",
    .gguf = {.architecture = "gemma4", .rope_halves = true},
    .folder =
        {
            .architecture = "gemma4_text",
            .names = {[NIB_ROLE_FFN_NORM] = "pre_feedforward_layernorm", [NIB_ROLE_ROUTER] = "router.proj"},
            .mixture = "",
            .rope_halves = true,
        },
    .vision_model_type = "gemma4",
    .layer =
        {
            .mixer = {.has_post_norm = true, .attention = {.has_head_norms = true, .norms_values = true}},
            .feed_forward =
                {
                    .has_post_norm = true,
                    .activation = NIB_ACTIVATION_GELU_TANH,
                    .experts = {.routing = NIB_ROUTING_SOFTMAX, .normalizes = true, .has_own_norms = true},
                },
            .has_scale = true,
        },
    .scales_embedding = true,
    .has_plain_scores = true,
    .window_rule = NIB_WINDOW_BY_FIXED_PATTERN,
    .defaults =
        {
            .vocab_size = 262144,
            .hidden_size = 2304,
            .intermediate_size = 9216,
            .num_hidden_layers = 30,
            .num_attention_heads = 8,
            .num_key_value_heads = 4,
            .head_dim = 256,
            .max_position_embeddings = 131072,
            .rms_norm_eps = 1e-6,
            .rope_theta = 1e6,
            .rope_parameters = ROPES,
            .tie_word_embeddings = true,
            .sliding_window = 512,
            .sliding_window_pattern = 6,
            .rope_local_base_freq = 1e4,
            .global_head_dim = 512,
            .hidden_size_per_layer_input = 256,
        },
    .keys =
        {
            .activation = "hidden_activation",
            .has_experts = "enable_moe_block",
            .used_experts = "top_k_experts",
            .shared_width = "intermediate_size",
        },
    .obeys = {.attention_bias = true, .layer_types = true, .final_logit_softcapping = true},
    .gguf_has = {.sliding_window = true, .window_list = true, .rope_freqs = true},
};

// The 12B model, which transformers gives a class of its own.
const nib_family nib_gemma4_unified_family = {
    .name = "gemma4",
    .in_gguf_as = &nib_gemma4_family,
    .folder =
        {
            .architecture = "gemma4_unified_text",
            .names = {[NIB_ROLE_FFN_NORM] = "pre_feedforward_layernorm"},
            .rope_halves = true,
        },
    .vision_model_type = "gemma4_unified",
    .layer =
        {
            .mixer = {.has_post_norm = true, .attention = {.has_head_norms = true, .norms_values = true}},
            .feed_forward = {.has_post_norm = true, .activation = NIB_ACTIVATION_GELU_TANH},
            .has_scale = true,
        },
    .scales_embedding = true,
    .has_plain_scores = true,
    .window_rule = NIB_WINDOW_BY_FIXED_PATTERN,
    .defaults =
        {
            .vocab_size = 262144,
            .hidden_size = 2304,
            .intermediate_size = 9216,
            .num_hidden_layers = 30,
            .num_attention_heads = 8,
            .num_key_value_heads = 4,
            .head_dim = 256,
            .max_position_embeddings = 262144,
            .rms_norm_eps = 1e-6,
            .rope_theta = 1e6,
            .rope_parameters = ROPES,
            .tie_word_embeddings = true,
            .sliding_window = 1024,
            .sliding_window_pattern = 6,
            .rope_local_base_freq = 1e4,
            .global_head_dim = 512,
        },
    .keys = {.activation = "hidden_activation"},
    .obeys = {.attention_bias = true, .layer_types = true, .final_logit_softcapping = true},
};

// The small model that drafts for one of the others. Its clusters of tokens only save work, and are left out.
const nib_family nib_gemma4_assistant_family = {
    .name = "gemma4-assistant",
    .gguf = {.architecture = "gemma4-assistant", .rope_halves = true},
    .folder =
        {
            .architecture = "gemma4_assistant",
            .names = {[NIB_ROLE_FFN_NORM] = "pre_feedforward_layernorm"},
            .rope_halves = true,
        },
    .other_model_type = "gemma4_unified_assistant",
    .layer =
        {
            .mixer = {.has_post_norm = true, .attention = {.has_head_norms = true, .norms_values = true}},
            .feed_forward = {.has_post_norm = true, .activation = NIB_ACTIVATION_GELU_TANH},
            .has_scale = true,
        },
    .has_plain_scores = true,
    .is_assistant = true,
    .window_rule = NIB_WINDOW_BY_FIXED_PATTERN,
    .defaults =
        {
            .vocab_size = 262144,
            .hidden_size = 2304,
            .intermediate_size = 9216,
            .num_hidden_layers = 30,
            .num_attention_heads = 8,
            .num_key_value_heads = 4,
            .head_dim = 256,
            .max_position_embeddings = 131072,
            .rms_norm_eps = 1e-6,
            .rope_theta = 1e6,
            .rope_parameters = ROPES,
            .tie_word_embeddings = true,
            .sliding_window = 512,
            .sliding_window_pattern = 6,
            .rope_local_base_freq = 1e4,
            .global_head_dim = 512,
        },
    .keys = {.activation = "hidden_activation"},
    .obeys = {.attention_bias = true, .layer_types = true, .final_logit_softcapping = true},
    .gguf_has = {.sliding_window = true, .window_list = true, .rope_freqs = true},
};
