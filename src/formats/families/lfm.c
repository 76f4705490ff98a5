// LFM2, 2.5 and 3: most layers are short convolutions, and the rest Qwen3's attention.
#include "formats/families/family.h"

#define FOLDER_NAMES \
    [NIB_ROLE_OUTPUT_NORM] = "model.embedding_norm", [NIB_ROLE_ATTENTION_NORM] = "operator_norm", \
    [NIB_ROLE_Q_NORM] = "self_attn.q_layernorm", [NIB_ROLE_K_NORM] = "self_attn.k_layernorm", \
    [NIB_ROLE_ATTENTION_OUTPUT] = "self_attn.out_proj", [NIB_ROLE_FFN_NORM] = "ffn_norm", \
    [NIB_ROLE_GATE] = "feed_forward.w1", [NIB_ROLE_UP] = "feed_forward.w3", [NIB_ROLE_DOWN] = "feed_forward.w2"

const nib_family nib_lfm2_family = {
    .name = "lfm2",
    .gguf = {.architecture = "lfm2", .names = {[NIB_ROLE_OUTPUT_NORM] = "token_embd_norm"}, .rope_halves = true},
    .folder = {.architecture = "lfm2", .names = {FOLDER_NAMES}, .rope_halves = true},
    .vision_model_type = "lfm2_vl",
    .layer.mixer.attention.has_head_norms = true,
    .recurrent = NIB_MIXER_CONVOLUTION,
    .defaults =
        {
            .vocab_size = 65536,
            .hidden_size = 2560,
            .intermediate_size = 12288,
            .num_hidden_layers = 32,
            .num_attention_heads = 32,
            .num_key_value_heads = 8,
            .max_position_embeddings = 128000,
            .rms_norm_eps = 1e-5,
            .rope_theta = 1e6,
            .tie_word_embeddings = true,
            .conv_kernel = 3,
            .block_multiple_of = 256,
        },
    .keys = {.epsilon = "norm_eps"},
    .obeys = {.layer_types = true},
    .refused_keys = {"conv_bias"},
    .gguf_has = {.sliding_window = true},
};

const nib_family nib_lfm2_moe_family = {
    .name = "lfm2moe",
    .gguf = {.architecture = "lfm2moe", .names = {[NIB_ROLE_OUTPUT_NORM] = "token_embd_norm"}, .rope_halves = true},
    .folder =
        {
            .architecture = "lfm2_moe",
            .names = {FOLDER_NAMES, [NIB_ROLE_EXPERT_GATE] = "@experts.#.w1", [NIB_ROLE_EXPERT_UP] = "@experts.#.w3",
                      [NIB_ROLE_EXPERT_DOWN] = "@experts.#.w2"},
            .mixture = "feed_forward.",
            .rope_halves = true,
        },
    .layer =
        {
            .mixer.attention.has_head_norms = true,
            .feed_forward.experts = {.routing = NIB_ROUTING_SIGMOID, .normalizes = true, .has_choice_bias = true},
        },
    .recurrent = NIB_MIXER_CONVOLUTION,
    .defaults =
        {
            .vocab_size = 65536,
            .hidden_size = 2048,
            .intermediate_size = 7168,
            .num_hidden_layers = 32,
            .num_attention_heads = 32,
            .num_key_value_heads = 8,
            .max_position_embeddings = 128000,
            .rms_norm_eps = 1e-5,
            .rope_theta = 1e6,
            .tie_word_embeddings = true,
            .num_experts = 32,
            .num_experts_per_tok = 4,
            .moe_intermediate_size = 1792,
            .num_dense_layers = 2,
            .conv_kernel = 3,
        },
    .keys = {.epsilon = "norm_eps"},
    .obeys = {.layer_types = true, .norm_topk_prob = true},
    .refused_keys = {"conv_bias"},
};

// transformers has no class for it, so this follows llama.cpp, and the defaults are LFM3-1.7B's sizes.
const nib_family nib_lfm3_family = {
    .name = "lfm3",
    .gguf = {.architecture = "lfm3", .rope_halves = true},
    .folder =
        {
            .architecture = "lfm3",
            .names = {FOLDER_NAMES, [NIB_ROLE_ATTENTION_POST_NORM] = "post_operator_norm",
                      [NIB_ROLE_FFN_POST_NORM] = "post_ffn_norm"},
            .forms = {{.name = "self_attn.g_proj", .count = 1, .roles = {NIB_ROLE_HEAD_GATES}}},
            .rope_halves = true,
        },
    .layer =
        {
            .mixer = {.has_post_norm = true, .attention = {.has_head_norms = true, .gate = NIB_GATE_PER_HEAD}},
            .feed_forward.has_post_norm = true,
        },
    .recurrent = NIB_MIXER_CONVOLUTION,
    .is_rope_proportional = true,
    .window_rule = NIB_WINDOW_IN_ALL_LAYERS,
    .defaults =
        {
            .vocab_size = 128000,
            .hidden_size = 2048,
            .intermediate_size = 7680,
            .num_hidden_layers = 24,
            .num_attention_heads = 16,
            .num_key_value_heads = 4,
            .head_dim = 128,
            .max_position_embeddings = 128000,
            .rms_norm_eps = 1e-5,
            .rope_theta = 1e6,
            .tie_word_embeddings = true,
            .sliding_window = 256,
            .conv_kernel = 7,
            .rope_local_base_freq = 1e4,
        },
    .keys = {.epsilon = "norm_eps"},
    .obeys = {.layer_types = true},
    .refused_keys = {"conv_bias"},
    .gguf_has = {.sliding_window = true, .window_list = true, .rope_freqs = true},
};
