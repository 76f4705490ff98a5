// A weight times activations: the one product behind the public linear kernel and every matrix of the engine.
#ifndef NIB_KERNELS_PRODUCT_PRODUCT_H
#define NIB_KERNELS_PRODUCT_PRODUCT_H

#include "gpu/call.h"

// These go on from nib_type. See feed.glsl.
typedef enum nib_feed { NIB_FEED_NONE = 0, NIB_FEED_I8 = 5, NIB_FEED_F32, NIB_FEED_F16, NIB_FEED_I16 } nib_feed;

// These too. See outputs.glsl.
enum { NIB_Y_ADD = 2, NIB_Y_GLU, NIB_Y_GATED, NIB_Y_QKV };

typedef struct nib_product {
    const nib_weight_format *format;
    nib_window weight, x, y;
    uint32_t rows, tokens;
    uint32_t first_row; // of these rows in the whole matrix
    uint32_t input;     // a nib_type or a nib_feed
    uint32_t output;    // a nib_type or a NIB_Y
    uint32_t y_stride;  // outputs for each token; for QKV, the queries'
    float alpha;
    nib_span bias;
    nib_span gather; // the order in which to read a caller's floats
    bool is_gelu, concurrent;

    bool owes_norm; // the feed is still to be divided by its root mean square
    float epsilon;
    nib_feed emit; // also write the result to `feed`, times `norm` if there is one
    nib_span feed, norm;
    nib_span scatter; // each column's place in the feed

    nib_span step_rows, cache, rope; // for QKV
    uint32_t head_size, kv_heads;
} nib_product;

// Only a product over so few tokens can emit a feed, or take one that owes its norm.
bool nib_is_matvec(const nib_plan *plan, uint32_t tokens);

// Places in nib_call's constants: see product.glsl.
enum { NIB_PRODUCT_WHOLE_TILES = 9, NIB_PRODUCT_GATHERS, NIB_PRODUCT_IS_GELU, NIB_PRODUCT_OWN_CONSTANTS };

// All of a product's call but the shader and its work split.
nib_call nib_product_call(const nib_product *product);

// For any input but the f16 feed, which is matrices.c's.
void nib_plan_product(nib_plan *plan, const nib_product *product);

#endif
