// The model families that nibble knows, and what each container calls their tensors.
#ifndef NIB_FORMATS_FAMILIES_FAMILY_H
#define NIB_FORMATS_FAMILIES_FAMILY_H

#include "formats/checkpoint.h"
#include "formats/container.h"

enum { NIB_CONTAINER_COUNT = NIB_CONTAINER_FOLDER + 1 };

// Tensors' names, before ".weight" or ".bias". Neighbouring roles with one name are one tensor, stacked by rows.
// A role that the family lacks has none.
typedef struct nib_names {
    const char *layer_prefix; // before the layer's number
    const char *roles[NIB_ROLE_COUNT];
} nib_names;

// How one container holds one family.
typedef struct nib_dialect {
    const char *architecture; // GGUF's general.architecture, or config.json's model_type; NULL if there is none
    const nib_names *names;
    bool rope_halves; // a head's rows of Q and K are two halves, not pairs
    bool norms_lack_one;
} nib_dialect;

typedef struct nib_family {
    const char *name;
    nib_dialect dialects[NIB_CONTAINER_COUNT];
    const char *vision_architecture; // the model_type of a folder that has this family's settings as its text_config
    // What transformers takes where config.json is silent, if the tensors' shapes would not show a wrong guess or
    // published files rely on it. A size of 0 means Llama's rule.
    struct {
        double context, heads, rope_base, norm_epsilon, window;
        double kv_heads, head_size, vocabulary, windowed_rope_base, query_scalar;
        bool tied;
    } defaults;
    bool has_qkv_biases, is_gelu;
    bool scales_embedding;  // by the root of the width
    bool window_is_opt_in;  // it counts only with use_sliding_window
    uint32_t unroped_every; // every so-manyth layer has no rope
    uint32_t full_every;    // every so-manyth layer has no window
} nib_family;

// GGUF has no key for Gemma's query_pre_attn_scalar. This is the attention_gain that its readers assume.
double nib_gguf_query_gain(const nib_family *family, const nib_settings *settings);

// `path` is for the message.
nib_status nib_family_find(nib_container container, const char *architecture, const char *path,
                           const nib_family **family, nib_error *err);

#endif
