// A model's sizes and options, whichever files they came from. Each layer describes itself.
#ifndef NIB_FORMATS_SETTINGS_H
#define NIB_FORMATS_SETTINGS_H

#include "nibble/base.h"

enum { NIB_MAX_HEAD_SIZE = 256, NIB_MAX_LAYERS = 1024 };

// Which of the model's tables of frequencies a layer turns its queries and keys by.
typedef enum nib_rope {
    NIB_ROPE_MAIN,
    NIB_ROPE_LONG,     // longrope's, for a context of more than nib_settings.short_context tokens
    NIB_ROPE_WINDOWED, // Gemma 3's layers with a sliding window have a base of their own, and no scaling
    NIB_ROPE_NONE,     // all its frequencies are 0
    NIB_ROPE_COUNT,
} nib_rope;

typedef struct nib_rope_table {
    uint32_t pairs;                            // half the head size of the layers that use it
    double frequencies[NIB_MAX_HEAD_SIZE / 2]; // radians per position, scaling included
} nib_rope_table;

// How the files described rope. The tables and the layers' score_gain already hold its effect; this is kept so that
// the model can be written again. Divisors for single pairs (llama3, longrope) are only in the tables.
typedef struct nib_rope_source {
    double base;
    double windowed_base; // 0 if layers with a window have the main rope
    double factor;        // of linear scaling or yarn
    double yarn_context;  // 0 if it is not yarn
    double gain;          // on sines and cosines, beyond yarn's usual one
    bool has_odd_yarn;    // its beta_fast, beta_slow or truncate is not the usual one
} nib_rope_source;

typedef struct nib_attention_settings {
    uint32_t heads, kv_heads; // kv_heads divides heads
    uint32_t head_size;       // a multiple of 8
    uint32_t window;          // how many keys a token sees, its own included; 0 for all
    nib_rope rope;            // in a context of up to short_context tokens
    nib_rope long_rope;       // in a longer one
    double score_gain;        // scores are multiplied by score_gain / sqrt(head_size)
    bool has_head_norms;      // each head of Q and K is normed before rope
    bool has_qkv_biases;      // at least one of the three has a bias
    bool has_output_bias;
} nib_attention_settings;

typedef enum nib_mixer_kind { NIB_MIXER_ATTENTION } nib_mixer_kind;

// The part of a layer through which a token sees those before it.
typedef struct nib_mixer_settings {
    nib_mixer_kind kind;
    bool has_post_norm; // its result is normed before it is added to the residual stream
    nib_attention_settings attention;
} nib_mixer_settings;

typedef enum nib_activation { NIB_ACTIVATION_SILU, NIB_ACTIVATION_GELU_TANH } nib_activation;

// down(activation(gate x) * up x)
typedef struct nib_dense_settings {
    uint32_t width; // a multiple of 4
    nib_activation activation;
    bool has_biases; // at least one of the three matrices has a bias
} nib_dense_settings;

typedef enum nib_feed_forward_kind { NIB_FEED_FORWARD_DENSE } nib_feed_forward_kind;

// The part of a layer that works on each token alone.
typedef struct nib_feed_forward_settings {
    nib_feed_forward_kind kind;
    bool has_post_norm; // its result is normed before it is added to the residual stream
    nib_dense_settings dense;
} nib_feed_forward_settings;

typedef struct nib_layer_settings {
    nib_mixer_settings mixer;
    nib_feed_forward_settings feed_forward;
} nib_layer_settings;

typedef struct nib_settings {
    const char *family;          // static
    uint32_t layers, vocabulary; // at least 1
    uint32_t width;              // of the residual stream; a multiple of 4
    uint32_t trained_context;    // in tokens
    uint32_t short_context;      // 0 unless the model has longrope
    float norm_epsilon;
    float embedding_gain; // each token's embedding is multiplied by it
    nib_rope_table rope[NIB_ROPE_COUNT];
    nib_rope_source rope_source;
    nib_layer_settings layer[NIB_MAX_LAYERS];
} nib_settings;

#endif
