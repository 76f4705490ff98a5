// What a tensor is for. Nothing depends on the order of the roles: ask these functions about one.
#ifndef NIB_FORMATS_ROLES_H
#define NIB_FORMATS_ROLES_H

#include "formats/container.h"
#include "formats/settings.h"

// A model has those that its settings call for.
typedef enum nib_role {
    // Once in a model.
    NIB_ROLE_EMBEDDING,            // [vocabulary][width]
    NIB_ROLE_OUTPUT_NORM,          // [width]
    NIB_ROLE_OUTPUT,               // [vocabulary][width]; absent if it is tied to the embedding
    NIB_ROLE_PER_LAYER_EMBEDDING,  // [vocabulary][layers * per_layer_width]
    NIB_ROLE_PER_LAYER_PROJECTION, // [layers * per_layer_width][width]
    NIB_ROLE_PER_LAYER_NORM,       // [per_layer_width]
    // Attention, and the norm before any mixer.
    NIB_ROLE_ATTENTION_NORM,   // [width]
    NIB_ROLE_Q,                // [heads * head_size][width], or twice the rows with NIB_GATE_IN_QUERIES
    NIB_ROLE_K,                // [kv_heads * head_size][width]
    NIB_ROLE_V,                // [kv_heads * head_size][width]
    NIB_ROLE_ATTENTION_OUTPUT, // [width][heads * head_size]
    NIB_ROLE_HEAD_GATES,       // [heads][width]
    NIB_ROLE_SINKS,            // [heads]
    // The dense block, and the norm before any feed-forward part.
    NIB_ROLE_FFN_NORM, // [width]
    NIB_ROLE_GATE,     // [dense.width][width]
    NIB_ROLE_UP,       // [dense.width][width]
    NIB_ROLE_DOWN,     // [width][dense.width]
    // Further norms.
    NIB_ROLE_Q_NORM,              // [head_size]
    NIB_ROLE_K_NORM,              // [head_size]
    NIB_ROLE_ATTENTION_POST_NORM, // [width]
    NIB_ROLE_FFN_POST_NORM,       // [width]
    // The convolution.
    NIB_ROLE_CONVOLUTION_INPUT,  // [3 * width][width]
    NIB_ROLE_CONVOLUTION_TAPS,   // [width][taps]
    NIB_ROLE_CONVOLUTION_OUTPUT, // [width][width]
    // Gated DeltaNet. A head decays by exp(rate * softplus(alpha x + bias)), and learns at sigmoid(beta x).
    NIB_ROLE_DELTA_QKV,    // [channels][width]
    NIB_ROLE_DELTA_GATE,   // [value_heads * value_size][width]
    NIB_ROLE_DELTA_BETA,   // [value_heads][width]
    NIB_ROLE_DELTA_ALPHA,  // [value_heads][width]
    NIB_ROLE_DELTA_TAPS,   // [channels][taps]
    NIB_ROLE_DELTA_RATE,   // [value_heads]
    NIB_ROLE_DELTA_BIAS,   // [value_heads]
    NIB_ROLE_DELTA_NORM,   // [value_size]
    NIB_ROLE_DELTA_OUTPUT, // [width][value_heads * value_size]
    // Experts.
    NIB_ROLE_ROUTER,            // [count][width]
    NIB_ROLE_DENSE_ROUTER,      // [1][width]: the logit of the dense block's weight
    NIB_ROLE_CHOICE_BIAS,       // [count]
    NIB_ROLE_EXPERT_GATE,       // [experts.width][width] for each expert
    NIB_ROLE_EXPERT_UP,         // [experts.width][width] for each expert
    NIB_ROLE_EXPERT_DOWN,       // [width][experts.width] for each expert
    NIB_ROLE_ROUTER_NORM,       // [width], to be divided by the root of the width
    NIB_ROLE_EXPERT_SCALES,     // [count]
    NIB_ROLE_EXPERTS_NORM,      // [width]
    NIB_ROLE_DENSE_POST_NORM,   // [width]
    NIB_ROLE_EXPERTS_POST_NORM, // [width]
    // After the feed-forward part: residual += norm(output(activation(gate residual) * the layer's own embedding)).
    NIB_ROLE_PER_LAYER_GATE,      // [per_layer_width][width]
    NIB_ROLE_PER_LAYER_OUTPUT,    // [width][per_layer_width]
    NIB_ROLE_PER_LAYER_POST_NORM, // [width]
    NIB_ROLE_LAYER_SCALE,         // [1]
    // A draft head's layer has input([norm(the next token's embedding); norm(the hidden state)]) as its residual.
    NIB_ROLE_DRAFT_INPUT,          // [width][2 * width]
    NIB_ROLE_DRAFT_EMBEDDING_NORM, // [width]
    NIB_ROLE_DRAFT_HIDDEN_NORM,    // [width]
    NIB_ROLE_DRAFT_OUTPUT_NORM,    // [width]
    // An assistant starts likewise, with no norms, and ends by giving the hidden state for its next draft.
    NIB_ROLE_ASSISTANT_INPUT,  // [width][2 * backbone_width]
    NIB_ROLE_ASSISTANT_OUTPUT, // [backbone_width][width]
    // Encoders. Each LayerNorm has a bias.
    NIB_ROLE_POSITIONS,            // [positions][width]
    NIB_ROLE_SEGMENTS,             // [segments][width]
    NIB_ROLE_EMBEDDING_LAYER_NORM, // [width]
    NIB_ROLE_ATTENTION_LAYER_NORM, // [width]
    NIB_ROLE_FFN_LAYER_NORM,       // [width]
    // After pooling: see nib_head_role.
    NIB_ROLE_POOLER,
    NIB_ROLE_CLASSIFIER,
    NIB_ROLE_FIRST_DENSE,
    NIB_ROLE_SECOND_DENSE,
    NIB_ROLE_COUNT,
} nib_role;

typedef enum nib_role_kind {
    NIB_KIND_MATRIX,
    NIB_KIND_TOKEN_MATRIX, // with a row for each token; it is given more bits than the others
    NIB_KIND_FINE_MATRIX,  // small, and too sensitive for nibble to quantize
    NIB_KIND_TAPS,         // a convolution's weights, which are always floats
    NIB_KIND_TABLE,        // rows that are added to the embedding, and are always floats too
    NIB_KIND_NORM,         // a vector
    NIB_KIND_VECTOR,       // any other; its name has no ".weight" added
} nib_role_kind;

nib_role_kind nib_role_kind_of(nib_role role);
bool nib_role_is_in_layer(nib_role role);
bool nib_role_is_draft_heads_own(nib_role role); // it counts as that layer's, but a folder has it beside the layer

// The role of one of nib_embedding_settings.head.
nib_role nib_head_role(size_t head_layer);

static inline bool nib_role_is_matrix(nib_role role) {
    nib_role_kind kind = nib_role_kind_of(role);
    return kind == NIB_KIND_MATRIX || kind == NIB_KIND_TOKEN_MATRIX || kind == NIB_KIND_FINE_MATRIX;
}

// What most families call it, without the layer's prefix. families/family.h explains the marks in a name.
const char *nib_role_usual_name(nib_role role, nib_container container);

// Rope turns pairs among the first `turned` of each run of `head` rows. Both are 0 if it has nothing to do with them.
typedef struct nib_rope_rows {
    uint32_t head, turned;
} nib_rope_rows;

// Gated DeltaNet's value heads, from `first` on among a tensor's rows or columns. A size of 0 means that it has none.
typedef struct nib_value_heads {
    uint32_t first, size;
    bool are_columns;
} nib_value_heads;

// Where a row or a column stands if neighbouring value heads share a key head, given where it does if they are tiled.
uint32_t nib_untiled_index(const nib_delta_settings *delta, nib_value_heads heads, uint32_t index);

typedef struct nib_role_shape {
    uint32_t rows, cols; // a vector has one column; both are 0 if there is no such tensor
    uint32_t experts;    // if not 0, there are this many such tensors
    nib_rope_rows rope;
    nib_value_heads value_heads;
} nib_role_shape;

// The tensor that the settings call for. Those outside the layers count as layer 0's.
nib_role_shape nib_role_shape_of(const nib_settings *settings, nib_role role, uint32_t layer);

// The setting that says whether this role has a bias, or NULL if it never has one.
bool *nib_role_bias_setting(nib_settings *settings, nib_role role, uint32_t index);

#endif
