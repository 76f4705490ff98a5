// A weight times activations: the one product behind the public linear kernel and every matrix of the engine.
#ifndef NIB_VULKAN_PRODUCT_H
#define NIB_VULKAN_PRODUCT_H

#include "vulkan/dispatch.h"

// These go on from nib_type. See shaders/feed.glsl.
typedef enum nib_vk_feed {
    NIB_VK_FEED_NONE = 0,
    NIB_VK_FEED_I8 = 5,
    NIB_VK_FEED_F32,
    NIB_VK_FEED_F16,
    NIB_VK_FEED_I16
} nib_vk_feed;

// These too. See shaders/outputs.glsl.
enum { NIB_VK_Y_ADD = 2, NIB_VK_Y_GLU, NIB_VK_Y_GATED, NIB_VK_Y_QKV };

typedef struct nib_vk_product {
    const nib_weight_format *format;
    nib_vk_window weight, x, y;
    uint32_t rows, tokens;
    uint32_t first_row; // of these rows in the whole matrix
    uint32_t input;     // a nib_type or a nib_vk_feed
    uint32_t output;    // a nib_type or a NIB_VK_Y
    uint32_t y_stride;  // outputs for each token; for QKV, the queries'
    float alpha;
    nib_span bias;
    nib_span gather; // the order in which to read a caller's floats
    bool is_gelu, concurrent;

    bool owes_norm; // the feed is still to be divided by its root mean square
    float epsilon;
    nib_vk_feed emit; // also write the result to `feed`, times `norm` if there is one
    nib_span feed, norm;
    nib_span scatter; // each column's place in the feed

    nib_span step_rows, cache, rope; // for QKV
    uint32_t head_size, kv_heads;
} nib_vk_product;

// Only a product over so few tokens can emit a feed, or take one that owes its norm.
bool nib_vk_is_matvec(const nib_plan *plan, uint32_t tokens);

// Places in nib_vk_call's constants: see shaders/product.glsl.
enum { NIB_VK_WHOLE_TILES = 9, NIB_VK_GATHERS, NIB_VK_IS_GELU, NIB_VK_OWN_CONSTANTS };

// All of a product's call but the shader and its work split.
nib_vk_call nib_vk_product_call(const nib_vk_product *product);

// For any input but the f16 feed, which is matrices.c's.
void nib_vk_plan_product(nib_plan *plan, const nib_vk_product *product);

#endif
