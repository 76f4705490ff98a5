// A model's sizes and options, whichever files they came from. Each layer describes itself.
#ifndef NIB_FORMATS_SETTINGS_H
#define NIB_FORMATS_SETTINGS_H

#include "base/activation.h"
#include "nibble/base.h"

enum {
    NIB_MAX_LAYERS = 1024,
    NIB_MAX_HEAD_SIZE = 512,
    NIB_MAX_DELTA_HEAD_SIZE = 128,
    NIB_MAX_TAPS = 8,
    NIB_MAX_EXPERTS = 1024,
    NIB_MAX_USED_EXPERTS = 32,
};

// Which of the model's tables of frequencies a layer turns its queries and keys by.
typedef enum nib_rope {
    NIB_ROPE_MAIN,
    NIB_ROPE_LONG,     // longrope's, for a context of more than nib_settings.short_context tokens
    NIB_ROPE_WINDOWED, // in some families the layers with a sliding window have a base of their own, and no scaling
    NIB_ROPE_NONE,     // all its frequencies are 0
    NIB_ROPE_COUNT,
} nib_rope;

typedef struct nib_rope_table {
    uint32_t pairs;                            // half the rope_size of the layers that use it
    double gain;                               // on those pairs, where they are only part of a head
    double frequencies[NIB_MAX_HEAD_SIZE / 2]; // radians per position, scaling included
} nib_rope_table;

// How the files described rope. The tables and the layers' score_gain already hold its effect; this is kept so that
// the model can be written again. Divisors for single pairs (llama3, longrope, proportional) are only in the tables.
typedef struct nib_rope_source {
    double base;
    double windowed_base; // 0 if layers with a window have the main rope
    double factor;        // of linear scaling or yarn
    double yarn_context;  // 0 if it is not yarn
    double gain;          // on sines and cosines, beyond yarn's usual one
    bool has_odd_yarn;    // its beta_fast or beta_slow is not the usual one
    bool yarn_rounds;     // its blend starts and ends on whole pairs
} nib_rope_source;

// Attention's result may be multiplied by the sigmoid of a gate.
typedef enum nib_attention_gate {
    NIB_GATE_NONE,
    NIB_GATE_IN_QUERIES, // one for each value: Q's matrix has each head's gates after its query
    NIB_GATE_PER_HEAD,   // from a matrix of its own
} nib_attention_gate;

typedef struct nib_attention_settings {
    uint32_t heads, kv_heads; // kv_heads divides heads
    uint32_t head_size;       // a multiple of 8
    uint32_t window;          // how many keys a token sees, its own included; 0 for all
    uint32_t rope_size;       // rope turns this many of a head's first values
    nib_rope rope;            // in a context of up to short_context tokens
    nib_rope long_rope;       // in a longer one
    double score_gain;        // scores are multiplied by score_gain / sqrt(head_size)
    double score_cap;         // unless it is 0, a score s then becomes cap * tanh(s / cap)
    // Unless the interval is 0, a query is multiplied by 1 + query_growth * ln(1 + position / growth_interval), with
    // the quotient rounded down.
    double query_growth;
    uint32_t growth_interval;
    nib_attention_gate gate;
    uint32_t cache_layer; // whose keys and values it reads, if it `shares_cache`
    bool shares_cache;    // it computes no keys or values
    bool is_two_way;      // a token sees later ones too, as far as earlier ones
    bool has_head_norms;  // each head of Q and K is normed before rope
    bool norms_values;    // so is each of V, with no weights
    bool values_are_keys; // K's matrix serves as V's too
    bool has_sinks;       // each head has one more score in its softmax, with no value
    bool has_qkv_biases;  // at least one of the three has a bias
    bool has_output_bias;
} nib_attention_settings;

// Gated DeltaNet. Each value head keeps a matrix of key_size by value_size, which every token decays and corrects.
typedef struct nib_delta_settings {
    uint32_t key_heads, value_heads; // key_heads divides value_heads
    uint32_t key_size, value_size;   // powers of two
    // Value head h goes with key head h % key_heads. Otherwise neighbours share one: h / (value_heads / key_heads).
    bool are_heads_tiled;
} nib_delta_settings;

typedef enum nib_mixer_kind {
    NIB_MIXER_ATTENTION,
    NIB_MIXER_CONVOLUTION, // LFM's: output(C * convolution(B * u)), where one matrix gives B, C and u
    NIB_MIXER_DELTA,
} nib_mixer_kind;

// The part of a layer through which a token sees those before it.
typedef struct nib_mixer_settings {
    nib_mixer_kind kind;
    bool has_post_norm; // its result is normed before it is added to the residual stream
    nib_attention_settings attention;
    nib_delta_settings delta;
    uint32_t taps; // of the convolution over time, which Gated DeltaNet has too
} nib_mixer_settings;

// down(activation(gate x) * up x)
typedef struct nib_dense_settings {
    uint32_t width;  // a multiple of 4, or 0 if the layer has only experts
    bool has_biases; // at least one of the three matrices has a bias
    bool is_ungated; // it is down(activation(up x))
} nib_dense_settings;

// How a router's logits become the weights of the experts that it chooses.
typedef enum nib_routing {
    NIB_ROUTING_NONE,
    NIB_ROUTING_SOFTMAX,
    NIB_ROUTING_SIGMOID,
} nib_routing;

// Each expert is a dense block. A token goes to the `used` that its router scores highest.
typedef struct nib_experts_settings {
    uint32_t count; // 0 if the layer has none
    uint32_t used, width;
    nib_routing routing;
    bool normalizes;      // the chosen weights are divided by their sum
    double gain;          // and then multiplied by this
    bool has_biases;      // the experts' matrices have them
    bool has_router_bias; // on the logits
    bool has_choice_bias; // on the scores by which experts are chosen, and not on their weights
    bool gates_dense;     // the dense block's result is multiplied by a sigmoid too
    // As in Gemma 4: the router and the experts each have a norm before them, each expert has a scale, and the dense
    // block and the experts' sum each have a norm after them.
    bool has_own_norms;
} nib_experts_settings;

// The part of a layer that works on each token alone: a dense block, experts, or the sum of both.
typedef struct nib_feed_forward_settings {
    nib_activation activation;
    bool has_post_norm; // its result is normed before it is added to the residual stream
    nib_dense_settings dense;
    nib_experts_settings experts;
} nib_feed_forward_settings;

typedef struct nib_layer_settings {
    nib_mixer_settings mixer;
    nib_feed_forward_settings feed_forward;
    bool has_scale; // at its end, the whole residual stream is multiplied by a number
    // As in BERT: no block has a norm before it, and the residual stream goes through a LayerNorm after each.
    bool has_layer_norms;
} nib_layer_settings;

// How the last layer's rows for a text become one. All but the last are numbered as GGUF's pooling_type.
typedef enum nib_pooling { NIB_POOL_NONE, NIB_POOL_MEAN, NIB_POOL_FIRST, NIB_POOL_LAST, NIB_POOL_MAX } nib_pooling;

// The matrices that may follow pooling, in their order: a cross-encoder's two, and sentence-transformers' two.
enum { NIB_POOLER, NIB_CLASSIFIER, NIB_FIRST_DENSE, NIB_SECOND_DENSE, NIB_HEAD_LAYERS };

typedef struct nib_head_layer {
    uint32_t size; // of its result; 0 if the model lacks it
    bool has_bias, has_tanh;
} nib_head_layer;

enum { NIB_MAX_PROMPT_BYTES = 64 << 10 };

// For a model that embeds texts, or scores pairs of them.
typedef struct nib_embedding_settings {
    nib_pooling pooling; // NONE in any other model
    uint32_t most_tokens;
    uint32_t most_dimensions; // 0 unless only an embedding's first values are to be given
    nib_head_layer head[NIB_HEAD_LAYERS];
    bool is_only_use; // the model cannot generate
    // A name and then a text for each, each ending in NUL. The default one's name is empty.
    char prompts[NIB_MAX_PROMPT_BYTES];
    size_t prompt_bytes;
} nib_embedding_settings;

typedef struct nib_settings {
    const char *family;          // static
    uint32_t layers, vocabulary; // at least 1
    uint32_t width;              // of the residual stream; a multiple of 4
    uint32_t per_layer_width;    // of the embedding that a token has for each layer, as in Gemma 4; mostly 0
    uint32_t trained_context;    // in tokens
    uint32_t short_context;      // 0 unless the model has longrope
    // Unless it is 0, this is an assistant: it drafts for a model of this width, and reads that model's caches.
    uint32_t backbone_width;
    bool has_draft_head; // Qwen's MTP: one more layer after the others, which only drafts
    // The rows of two tables that BERT adds to the embedding, or 0. Position 0 has the row `first_position`.
    uint32_t positions, first_position, segments;
    float norm_epsilon;
    float embedding_gain; // each token's embedding is multiplied by it
    float residual_gain;  // and each block's result by this, as it is added to the residual stream
    float logit_divisor;
    float logit_cap; // unless it is 0, a logit x becomes cap * tanh(x / cap)
    nib_rope_table rope[NIB_ROPE_COUNT];
    nib_rope_source rope_source;
    nib_embedding_settings embedding;
    nib_layer_settings layer[NIB_MAX_LAYERS];
} nib_settings;

// The layers that have tensors.
static inline uint32_t nib_stored_layers(const nib_settings *settings) {
    return settings->layers + settings->has_draft_head;
}

// What an assistant's layers have as their cache_layer. Each stands for the last of its kind in the other model.
enum { NIB_BACKBONE_WINDOWED, NIB_BACKBONE_FULL, NIB_BACKBONE_CACHES };

// The size of what enters one of the head's matrices, or with NIB_HEAD_LAYERS, of what leaves the last.
static inline uint32_t nib_size_before(const nib_settings *settings, size_t head_layer) {
    while (head_layer > 0 && !settings->embedding.head[head_layer - 1].size)
        head_layer--;
    return head_layer ? settings->embedding.head[head_layer - 1].size : settings->width;
}

// The channels that Gated DeltaNet convolves: every query, then every key, then every value.
static inline uint32_t nib_delta_channels(const nib_delta_settings *delta) {
    return 2 * delta->key_heads * delta->key_size + delta->value_heads * delta->value_size;
}

#endif
