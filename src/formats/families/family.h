// A family is the data that tells one architecture from another. Each has a file in this folder, and a row in family.c.
// A member that is left out means what Llama does, except in `defaults`.
#ifndef NIB_FORMATS_FAMILIES_FAMILY_H
#define NIB_FORMATS_FAMILIES_FAMILY_H

#include "formats/roles.h"

enum { NIB_MAX_FORMS = 4, NIB_MAX_STACKED_ROLES = 3, NIB_MAX_REFUSED_KEYS = 4 };

// A way in which a file may hold one role, or several as one tensor, one below the other.
//
// A name leaves out the layer's prefix, and ".weight" or ".bias". It may have these marks:
//   @ at its start   The module that has the router and the experts: the dialect's `mixture`.
//   #                An expert's number. Without it, one tensor has all the experts.
//   _ at its end     It is a parameter and not a module: "x_" stands for the tensors "x", "x_bias" and "x_scales".
typedef struct nib_form {
    const char *name;
    uint32_t count;
    nib_role roles[NIB_MAX_STACKED_ROLES]; // from the top
} nib_form;

// Whether a parameter that has all the experts, in floats, is [expert][column][row].
typedef enum nib_transposition { NIB_NEVER_TRANSPOSED, NIB_TRANSPOSED_IF_IT_FITS, NIB_TRANSPOSED } nib_transposition;

// How one container holds one family.
typedef struct nib_dialect {
    const char *architecture;          // GGUF's general.architecture, or config.json's model_type
    const char *names[NIB_ROLE_COUNT]; // only those that differ from nib_role_usual_name
    nib_form forms[NIB_MAX_FORMS];     // these are looked for before the names are
    const char *layers;                // what a folder has before a layer's number; NULL means "layers."
    const char *mixture;               // with its dot; NULL means "mlp."
    bool rope_halves;                  // rope pairs row i of a head with row i + rope_size / 2, not with its neighbour
    bool norms_lack_one;               // a norm multiplies by 1 + its stored weight
    bool interleaves_experts;          // where an expert's gate and up are one tensor, their rows alternate
    nib_transposition transposition;
} nib_dialect;

// What transformers' class for the family takes where config.json lacks the key of the same name.
typedef struct nib_config_defaults {
    uint32_t vocab_size, hidden_size, intermediate_size, num_hidden_layers, num_attention_heads;
    uint32_t num_key_value_heads; // 0 means one for each head
    uint32_t head_dim;            // 0 means the width divided among the heads
    uint32_t max_position_embeddings;
    double rms_norm_eps, rope_theta;
    const char *rope_parameters; // as JSON; NULL means plain rope
    bool tie_word_embeddings, attention_bias;
    uint32_t sliding_window;                                // 0 means none
    uint32_t max_window_layers;                             // for NIB_WINDOW_IN_LATER_LAYERS
    uint32_t sliding_window_pattern;                        // for NIB_WINDOW_BY_PATTERN
    double final_logit_softcapping, attn_logit_softcapping; // 0 means none
    // For the family's experts, under the keys in nib_family.keys.
    uint32_t num_experts, num_experts_per_tok, moe_intermediate_size, shared_intermediate_size;
    uint32_t num_dense_layers; // that come first; a family that leaves it at 0 ignores the key
    // For its recurrent layers.
    uint32_t conv_kernel; // conv_L_cache, or linear_conv_kernel_dim
    uint32_t linear_num_key_heads, linear_num_value_heads, linear_key_head_dim, linear_value_head_dim;
    uint32_t full_attention_interval;
    // A family that leaves one of these at 0 lacks the feature, and ignores its keys.
    uint32_t no_rope_layer_interval; // the last layer of each so many has no rope, unless no_rope_layers lists them
    double rope_local_base_freq;     // rope's base in the layers with a window
    double query_pre_attn_scalar;    // scores are divided by its root, in place of the head size's
    double partial_rotary_factor;    // the share of a head that rope turns
    uint32_t block_multiple_of;      // LFM2's rule for the dense width
    // The head size in layers with no window. With it come Gemma 4's keys for those layers, and for shared caches.
    uint32_t global_head_dim;
    uint32_t hidden_size_per_layer_input;
    // If not 0, the value in rope's own settings is ignored.
    uint32_t original_max_position_embeddings;
} nib_config_defaults;

// Which layers have the sliding window, unless config.json lists them in layer_types and the family obeys that.
typedef enum nib_window_rule {
    NIB_WINDOW_NEVER,
    NIB_WINDOW_IN_ALL_LAYERS,
    NIB_WINDOW_IF_SWITCHED_ON,    // in all layers, if use_sliding_window is set
    NIB_WINDOW_BY_PATTERN,        // all but the last of each sliding_window_pattern layers
    NIB_WINDOW_BY_FIXED_PATTERN,  // the same, but config.json cannot change the pattern
    NIB_WINDOW_IN_LATER_LAYERS,   // from max_window_layers on. Without use_sliding_window, not even listed layers
    NIB_WINDOW_IN_UNROPED_LAYERS, // if use_sliding_window is set
} nib_window_rule;

typedef struct nib_family {
    const char *name;
    nib_dialect gguf, folder;
    // The family that `nibble quantize` writes it as, if that is another; and the one for a model without experts.
    const struct nib_family *in_gguf_as, *dense_in_gguf_as;
    const char *other_model_type;     // a second model_type that means the same
    const char *two_way_architecture; // in GGUF, of its encoder; use_bidirectional_attention asks for that in a folder
    // Of a folder whose model also takes images or sound, and has this family's settings as its text_config.
    const char *vision_model_type;

    nib_layer_settings layer; // what each layer has, whatever the files say; the readers add the sizes
    nib_mixer_kind recurrent; // the mixer of the layers that are not attention
    // A table of positions takes the place of rope. In RoBERTa's, the first is the row after the padding token's.
    bool has_positions, has_padding_position;
    bool scales_embedding;     // by the root of the width
    bool has_plain_scores;     // they are not divided by the root of the head size
    bool has_multipliers;      // Granite's four, on embeddings, scores, blocks' results and logits
    bool has_growing_queries;  // see nib_attention_settings.query_growth
    bool is_rope_proportional; // partial_rotary_factor stops the slower pairs, and does not shorten the rope
    bool may_have_draft_head;  // see nib_settings
    bool is_assistant;         // likewise; a folder has the other settings as its text_config
    nib_window_rule window_rule;

    nib_config_defaults defaults;
    // Keys of config.json whose names differ between families.
    struct {
        const char *activation;   // NULL means "hidden_act"
        const char *epsilon;      // NULL means "rms_norm_eps"
        const char *has_experts;  // a switch; NULL if their count decides
        const char *used_experts; // NULL means "num_experts_per_tok"
        const char *expert_width; // NULL means "moe_intermediate_size"
        const char *shared_width; // of the dense block beside the experts; NULL if there is none
        const char *has_rope;     // there is no rope unless this is "rope"; NULL if there always is
    } keys;
    // Keys of config.json that only some families obey. In the others they are leftovers, which change nothing.
    struct {
        bool attention_bias, mlp_bias, layer_types, norm_topk_prob, final_logit_softcapping;
        bool mlp_only_layers; // and decoder_sparse_step
    } obeys;
    const char *refused_keys[NIB_MAX_REFUSED_KEYS]; // keys that it obeys, and that ask for what nibble does not run
    // What llama.cpp reads in a GGUF file of this architecture, or what nibble does beyond that.
    struct {
        bool sliding_window; // the key attention.sliding_window
        bool window_list;    // attention.sliding_window_pattern has to list the layers
        bool rope_freqs;     // the tensor of divisors that stands for llama3 scaling, or for proportional rope
        bool longrope;       // the tensors rope_factors_short and rope_factors_long
        bool unrounded_yarn; // its yarn does not round, which GGUF cannot say
    } gguf_has;
    // GGUF has no key for query_pre_attn_scalar. Its readers take the head size, but width / heads in a model with
    // this many layers.
    uint32_t gguf_layers_scaled_by_width;
} nib_family;

extern const nib_family nib_bert_family, nib_nomic_bert_family, nib_roberta_family, nib_gemma2_family,
    nib_gemma3_family, nib_gemma4_family, nib_gemma4_assistant_family, nib_gemma4_unified_family, nib_gpt_oss_family,
    nib_granite_family, nib_granite_hybrid_family, nib_granite_moe_family, nib_granite_shared_family, nib_lfm2_family,
    nib_lfm2_moe_family, nib_lfm3_family, nib_llama_family, nib_ministral3_family, nib_mistral_family, nib_phi3_family,
    nib_qwen2_5_vl_family, nib_qwen2_family, nib_qwen2_vl_family, nib_qwen3_5_family, nib_qwen3_5_moe_family,
    nib_qwen3_family, nib_qwen3_moe_family, nib_qwen3_vl_family, nib_qwen3_vl_moe_family, nib_smollm3_family;

// `path` is for the message.
nib_status nib_family_find(nib_container container, const char *architecture, const char *path,
                           const nib_family **family, nib_error *err);

const nib_dialect *nib_family_dialect(const nib_family *family, nib_container container);

// The ways in which a file may hold a role, the usual one first. False past the last.
bool nib_family_form(const nib_family *family, nib_container container, nib_role role, size_t index, nib_form *form);

#endif
