// A model on the GPU. Each layer describes itself: a mixer, through which a token sees those before it, and a
// feed-forward part.
#ifndef NIB_MODEL_MODEL_H
#define NIB_MODEL_MODEL_H

#include "cache/cache.h"
#include "formats/settings.h"
#include "nibble/nibble.h"
#include "ops/attention/attention.h"

typedef struct nib_attention_weights {
    nib_qkv qkv;
    nib_span long_rope; // takes the place of qkv.rope in a context of more than nib_model.short_context tokens
    nib_matrix output;
} nib_attention_weights;

// Norms are f32 [width]. A post-norm is empty in most families.
typedef struct nib_mixer {
    nib_mixer_settings settings;
    nib_span norm, post_norm;
    nib_attention_weights attention;
} nib_mixer;

typedef struct nib_dense_weights {
    nib_matrix gate, up; // joined in `gate` if they are of one type
    nib_matrix down;
} nib_dense_weights;

typedef struct nib_feed_forward {
    nib_feed_forward_settings settings;
    nib_span norm, post_norm;
    nib_dense_weights dense;
} nib_feed_forward;

typedef struct nib_layer {
    nib_mixer mixer;
    nib_feed_forward feed_forward;
} nib_layer;

struct nib_model {
    nib_gpu *gpu;
    nib_model_info info;
    float norm_epsilon, embedding_gain;
    uint32_t short_context;       // UINT32_MAX unless the model has longrope
    nib_matrix embedding, output; // `output` has no rows if it is the embedding
    nib_span output_norm;
    nib_layer *layers;
    nib_layer_keeps *keeps; // for each layer

    // What closing it frees.
    nib_buffers buffers;
    nib_matrix **matrices;
    size_t matrix_count, matrix_capacity;
};

// Appends a whole step to step->plan. `caches` has one for each layer.
void nib_forward(const nib_model *model, const nib_layer_cache *caches, nib_step *step);

#endif
