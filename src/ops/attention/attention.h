// Attention over a paged KV cache.
#ifndef NIB_OPS_ATTENTION_ATTENTION_H
#define NIB_OPS_ATTENTION_ATTENTION_H

#include "formats/settings.h"
#include "ops/activations.h"

// How the input becomes queries, keys and values.
typedef struct nib_qkv {
    nib_matrix matrix;   // Q's rows, then K's and V's unless the layer shares a cache, then any gates of whole heads
    nib_span head_norms; // f32 [Q, K][head_size], or empty
    nib_span rope;       // as qkv.glsl reads it
    nib_span sinks;      // f32 [heads], or empty
} nib_qkv;

// What a token takes of a layer's cache: its keys and its values, in f16.
static inline uint32_t nib_attention_token_bytes(const nib_attention_settings *settings) {
    return 2 * settings->kv_heads * settings->head_size * (uint32_t)sizeof(uint16_t);
}

typedef struct nib_queries {
    nib_span span;  // f32 [rows][heads][head_size]
    nib_span gates; // the whole of the matrix's result, if the layer has gates
} nib_queries;

// Writes the rows' keys and values to the cache, unless that is another layer's.
nib_queries nib_op_qkv(nib_step *step, const nib_attention_settings *settings, const nib_qkv *weights,
                       const nib_layer_cache *cache, nib_activations input);

// softmax(queries * keys) * values, over the keys in each row's window: up to its own, unless it goes both ways.
nib_activations nib_op_attend(nib_step *step, const nib_attention_settings *settings, const nib_qkv *weights,
                              const nib_layer_cache *cache, nib_queries queries, nib_reader next);

#endif
