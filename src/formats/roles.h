// What a tensor is for. Nothing depends on the order of the roles: ask these functions about one.
#ifndef NIB_FORMATS_ROLES_H
#define NIB_FORMATS_ROLES_H

#include "formats/container.h"
#include "formats/settings.h"

typedef enum nib_role {
    // Once in a model.
    NIB_ROLE_EMBEDDING,   // [vocabulary][width]
    NIB_ROLE_OUTPUT_NORM, // [width]
    NIB_ROLE_OUTPUT,      // [vocabulary][width]; absent if it is tied to the embedding
    // In each layer.
    NIB_ROLE_ATTENTION_NORM,   // [width]
    NIB_ROLE_Q,                // [heads * head_size][width]
    NIB_ROLE_K,                // [kv_heads * head_size][width]
    NIB_ROLE_V,                // [kv_heads * head_size][width]
    NIB_ROLE_ATTENTION_OUTPUT, // [width][heads * head_size]
    NIB_ROLE_FFN_NORM,         // [width]
    NIB_ROLE_GATE,             // [dense.width][width]
    NIB_ROLE_UP,               // [dense.width][width]
    NIB_ROLE_DOWN,             // [width][dense.width]
    // In a layer whose settings call for them.
    NIB_ROLE_Q_NORM,              // [head_size]
    NIB_ROLE_K_NORM,              // [head_size]
    NIB_ROLE_ATTENTION_POST_NORM, // [width]
    NIB_ROLE_FFN_POST_NORM,       // [width]
    NIB_ROLE_COUNT,
} nib_role;

bool nib_role_is_norm(nib_role role);
bool nib_role_is_in_layer(nib_role role);

// What most families call it, without the layer's prefix and without ".weight" or ".bias".
const char *nib_role_usual_name(nib_role role, nib_container container);

typedef struct nib_role_shape {
    uint32_t rows, cols; // a vector has one column; both are 0 if there is no such tensor
    uint32_t rope_head;  // the head size, if rope turns pairs of its rows; otherwise 0
} nib_role_shape;

// The tensor that the settings call for. Those outside the layers count as layer 0's.
nib_role_shape nib_role_shape_of(const nib_settings *settings, nib_role role, uint32_t layer);

// The setting that says whether this role has a bias, or NULL if it never has one.
bool *nib_role_bias_setting(nib_layer_settings *layer, nib_role role);

#endif
