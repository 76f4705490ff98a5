// The model families that nibble knows, and what each container calls their tensors.
#ifndef NIB_FORMATS_FAMILY_H
#define NIB_FORMATS_FAMILY_H

#include "formats/checkpoint.h"
#include "formats/container.h"

enum { NIB_CONTAINER_COUNT = NIB_CONTAINER_FOLDER + 1 };

// Tensors' names, before ".weight" or ".bias". Neighbouring roles with one name are one tensor, stacked by rows.
typedef struct nib_names {
    const char *layer_prefix; // before the layer's number
    const char *roles[NIB_ROLE_COUNT];
} nib_names;

// How one container holds one family.
typedef struct nib_dialect {
    const char *architecture; // GGUF's general.architecture, or config.json's model_type; NULL if there is none
    const nib_names *names;
    bool rope_halves; // a head's rows of Q and K are two halves, not pairs
} nib_dialect;

typedef struct nib_family {
    const char *name;
    nib_dialect dialects[NIB_CONTAINER_COUNT];
    // What transformers takes where config.json is silent, and the tensors' shapes would not show a wrong guess.
    struct {
        double context, heads, rope_base, norm_epsilon, window;
        bool tied;
    } defaults;
    bool has_qkv_biases;
    bool window_is_opt_in;  // it counts only with use_sliding_window
    uint32_t unroped_every; // every so-manyth layer has no rope
} nib_family;

// `path` is for the message.
nib_status nib_family_find(nib_container container, const char *architecture, const char *path,
                           const nib_family **family, nib_error *err);

#endif
