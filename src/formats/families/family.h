// A family is the data that tells one architecture from another. Each has a file in this folder, and a row in family.c.
// A member that is left out means what Llama does, except in `defaults`.
#ifndef NIB_FORMATS_FAMILIES_FAMILY_H
#define NIB_FORMATS_FAMILIES_FAMILY_H

#include "formats/roles.h"

enum { NIB_MAX_STACKS = 2, NIB_MAX_STACKED_ROLES = 3, NIB_MAX_REFUSED_KEYS = 4 };

// Several matrices that a file holds as one tensor, one below the other.
typedef struct nib_stack {
    const char *name;
    uint32_t count;
    nib_role roles[NIB_MAX_STACKED_ROLES]; // from the top
} nib_stack;

// How one container holds one family.
typedef struct nib_dialect {
    const char *architecture;          // GGUF's general.architecture, or config.json's model_type
    const char *names[NIB_ROLE_COUNT]; // only those that differ from nib_role_usual_name
    nib_stack stacks[NIB_MAX_STACKS];
    bool rope_halves;    // rope pairs row i of a head with row i + head_size / 2, and not with its neighbour
    bool norms_lack_one; // a norm multiplies by 1 + its stored weight
} nib_dialect;

// What transformers' class for the family takes where config.json lacks the key of the same name.
typedef struct nib_config_defaults {
    uint32_t vocab_size, hidden_size, intermediate_size, num_hidden_layers, num_attention_heads;
    uint32_t num_key_value_heads; // 0 means one for each head
    uint32_t head_dim;            // 0 means the width divided among the heads
    uint32_t max_position_embeddings;
    double rms_norm_eps, rope_theta;
    bool tie_word_embeddings;
    uint32_t sliding_window;         // 0 means none
    uint32_t max_window_layers;      // for NIB_WINDOW_IN_LATER_LAYERS
    uint32_t sliding_window_pattern; // for NIB_WINDOW_BY_PATTERN
    // A family that leaves one of these at 0 lacks the feature, and ignores its keys.
    uint32_t no_rope_layer_interval; // the last layer of each so many has no rope, unless no_rope_layers lists them
    double rope_local_base_freq;     // rope's base in the layers with a window
    double query_pre_attn_scalar;    // scores are divided by its root, in place of the head size's
    // If not 0, the value in rope's own settings is ignored.
    uint32_t original_max_position_embeddings;
} nib_config_defaults;

// Which layers have the sliding window, unless config.json lists them in layer_types and the family obeys that.
typedef enum nib_window_rule {
    NIB_WINDOW_NEVER,
    NIB_WINDOW_IN_ALL_LAYERS,
    NIB_WINDOW_BY_PATTERN,        // all but the last of each sliding_window_pattern layers
    NIB_WINDOW_IN_LATER_LAYERS,   // from max_window_layers on. Without use_sliding_window, not even listed layers
    NIB_WINDOW_IN_UNROPED_LAYERS, // if use_sliding_window is set
} nib_window_rule;

typedef struct nib_family {
    const char *name;
    nib_dialect gguf, folder;
    const struct nib_family *in_gguf_as; // if GGUF has no architecture for it, the family that its files claim to be
    const char *other_model_type;        // a second model_type that means the same
    const char *vision_model_type;       // of a folder that has this family's settings as its text_config

    nib_layer_settings layer; // what each layer has, whatever the files say; the readers add the sizes
    bool scales_embedding;    // by the root of the width
    nib_window_rule window_rule;

    nib_config_defaults defaults;
    const char *activation_key; // NULL means "hidden_act"
    // Keys of config.json that only some families obey. In the others they are leftovers, which change nothing.
    struct {
        bool attention_bias, mlp_bias, layer_types;
    } obeys;
    const char *refused_keys[NIB_MAX_REFUSED_KEYS]; // keys that it obeys, and that ask for what nibble does not run
    // What llama.cpp reads in a GGUF file of this architecture, or what nibble does beyond that.
    struct {
        bool sliding_window; // the key attention.sliding_window
        bool rope_freqs;     // the tensor of divisors that stands for llama3 scaling
        bool longrope;       // the tensors rope_factors_short and rope_factors_long
    } gguf_has;
    // GGUF has no key for query_pre_attn_scalar. Its readers take the head size, but width / heads in a model with
    // this many layers.
    uint32_t gguf_layers_scaled_by_width;
} nib_family;

extern const nib_family nib_gemma3_family, nib_llama_family, nib_mistral_family, nib_phi3_family, nib_qwen2_family,
    nib_qwen3_family, nib_smollm3_family;

// `path` is for the message.
nib_status nib_family_find(nib_container container, const char *architecture, const char *path,
                           const nib_family **family, nib_error *err);

const nib_dialect *nib_family_dialect(const nib_family *family, nib_container container);

// The stack that holds a role, or NULL if it has a tensor to itself.
const nib_stack *nib_dialect_stack(const nib_dialect *dialect, nib_role role);

// Writes the name of the tensor that holds a role, such as "blk.3.attn_q", without ".weight" or ".bias".
void nib_family_name_tensor(const nib_family *family, nib_container container, nib_role role, uint32_t layer,
                            char *name, size_t size);

#endif
