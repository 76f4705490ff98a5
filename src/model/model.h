// A model on the GPU. Each layer describes itself: a mixer, through which a token sees those before it, and a
// feed-forward part.
#ifndef NIB_MODEL_MODEL_H
#define NIB_MODEL_MODEL_H

#include "cache/cache.h"
#include "formats/checkpoint.h"
#include "nibble/nibble.h"
#include "ops/attention/attention.h"
#include "ops/encoder/encoder.h"
#include "ops/experts/experts.h"
#include "ops/per_layer.h"
#include "ops/recurrent/recurrent.h"

// Of the weights, only those of its own kind are filled in. Norms are f32 [width].
typedef struct nib_mixer {
    nib_mixer_settings settings;
    nib_span norm;
    nib_qkv qkv;
    nib_span long_rope; // takes the place of qkv.rope in a context of more than nib_model.short_context tokens
    nib_recurrent_weights recurrent;
    nib_matrix output;
    nib_addition addition;
} nib_mixer;

typedef struct nib_feed_forward {
    nib_feed_forward_settings settings;
    nib_span norm;
    nib_dense_weights dense;
    nib_mixture mixture;
    nib_addition addition;
} nib_feed_forward;

// The block that adds a layer's own embedding, in a model that has those.
typedef struct nib_per_layer_block {
    nib_matrix gate, output;
    nib_addition addition;
} nib_per_layer_block;

typedef struct nib_layer {
    nib_mixer mixer;
    nib_feed_forward feed_forward;
    nib_per_layer_block per_layer;
} nib_layer;

// What makes layers draft, from a hidden state of the model and the token after it. Those layers are either one after
// the model's own, which is Qwen's MTP head, or all of an assistant's.
typedef struct nib_draft_head {
    nib_matrix input;     // with no rows if there is no head
    nib_span input_norms; // f32 [the embedding's, the hidden state's][width], or empty
    nib_span output_norm; // the MTP head's; an assistant has its model's
    nib_matrix output;    // an assistant's: it gives the hidden state for the next draft
} nib_draft_head;

enum { NIB_MAX_JOINED = 4, NIB_ALTERNATING_ROWS = 4 };

// Tensors of one layer that become one matrix or vector. Those that the layer lacks are left out.
typedef struct nib_joined {
    uint32_t layer, count;
    nib_role roles[NIB_MAX_JOINED];
    bool alternates; // two tensors take turns in runs of 4 rows; otherwise they are stacked
    // If not NULL, the matrix is one segment, whose row i is each tensor's row_order[i]. The span is the reverse.
    const uint32_t *row_order;
    nib_span row_places;
} nib_joined;

typedef struct nib_placed_matrix {
    nib_matrix *matrix;
    nib_joined parts; // of its row_order, only whether it has one lasts
} nib_placed_matrix;

struct nib_model {
    nib_gpu *gpu;
    nib_model_info info;
    const struct nib_family *family;
    nib_settings *settings;
    nib_quant quant;   // the one in force
    uint64_t identity; // see nib_checkpoint_identity
    float norm_epsilon, embedding_gain, logit_divisor, logit_cap;
    uint32_t short_context;       // UINT32_MAX unless the model has longrope
    nib_matrix embedding, output; // `output` has no rows if it is the embedding
    nib_span output_norm;
    nib_norm embedding_norm;           // BERT's, or with no weights
    nib_matrix head[NIB_HEAD_LAYERS];  // after pooling
    nib_per_layer_source per_layer;    // its width is 0 in most families
    const nib_tensor *per_layer_table; // in place of per_layer.embedding, if the host reads each row as it is needed
    nib_draft_head draft_head;
    nib_layer *layers;       // and after them an MTP head's
    nib_layer_keeps *keeps;  // for each layer
    uint32_t keeping_layers; // those after this many keep nothing

    // What closing it frees.
    nib_checkpoint *checkpoint; // only for per_layer_table
    nib_buffers buffers;
    nib_placed_matrix *matrices;
    size_t matrix_count, matrix_capacity;
};

static inline bool nib_is_assistant(const nib_model *model) {
    return model->settings->backbone_width != 0;
}

// The model's last layer that keeps the kind of cache that an assistant's layer reads; or its count of layers.
uint32_t nib_find_backbone_cache(const nib_model *model, uint32_t kind);

// Whether an assistant can draft for a model.
nib_status nib_check_assistant(const nib_model *assistant, const nib_model *model, nib_error *err);

// What a step's row needs from per_layer_table, in bytes; mostly 0.
static inline uint64_t nib_fetched_row_bytes(const nib_model *model) {
    return model->per_layer_table ? (uint64_t)model->per_layer.layers * model->per_layer.width * sizeof(float) : 0;
}

// Of an embedding in a step's results, in floats.
static inline uint32_t nib_embedding_stride(const nib_model *model) {
    return NIB_ROUND_UP(nib_size_before(model->settings, NIB_HEAD_LAYERS), 4);
}

// Reads those values for each of some rows, whose tokens are known.
nib_status nib_fetch_rows(const nib_model *model, const nib_step_row *rows, uint32_t count, float *values,
                          nib_error *err);

// Appends a whole step to step->plan. `caches` has one for each layer, an MTP head's included if that drafts.
void nib_forward(const nib_model *model, const nib_layer_cache *caches, nib_step *step);

#endif
