// A weight times activations: the one product behind the public linear kernel and every matrix of the engine.
#ifndef NIB_KERNELS_PRODUCT_PRODUCT_H
#define NIB_KERNELS_PRODUCT_PRODUCT_H

#include "base/arith.h"
#include "gpu/call.h"
#include "kernels/product/weight.h"

// For a product with experts' weights: see routes.glsl. Its `rows` are one expert's, and its `tokens` are slots.
typedef struct nib_routes {
    nib_span table;
    uint32_t first_expert, experts; // in this weight
    uint32_t all_experts;           // 0 if the product is not routed
    uint32_t slots_per_input;
    uint32_t tile, tiles; // the slots in a tile of the table, and its tiles; 0 if it is the router's choices
} nib_routes;

typedef struct nib_product {
    const nib_weight_format *format;
    nib_window weight, x, y;
    uint32_t rows, tokens;
    uint32_t first_row; // of these rows in the whole matrix
    nib_activation_format input;
    nib_product_output output;
    uint32_t y_stride; // outputs for each token; for NIB_Y_QKV, those that are queries
    float alpha;
    float cap; // for NIB_Y_F32, unless it is 0: y = cap * tanh(y / cap)
    nib_span bias, codebook;
    uint32_t bias_stride; // if not 0, each token has a bias of its own
    uint32_t adapter;     // for NIB_Y_ADAPTED, which needs `step_rows` too
    nib_span gather;      // the order in which to read a caller's floats
    nib_activation activation;
    nib_routes routes;
    uint32_t parts; // for NIB_Y_PART, from nib_count_parts
    bool concurrent;
    bool is_thin; // it has so few columns that tiles pay only for more tokens than usual

    bool norm_pending; // the input has yet to be divided by its root mean square, with this epsilon
    float epsilon;

    // Unless `emit` is NIB_ACT_NONE, the result is written to `emitted` as the next product's activations.
    nib_activation_format emit;
    nib_span emitted;
    nib_span norm;    // if not empty, the weights by which those are multiplied
    nib_span scatter; // if not empty, each column's place among them

    nib_span step_rows, cache, rope; // for NIB_Y_QKV
    uint32_t head_size, kv_heads;
    bool has_window_pages; // the cache's pages are the rows' `window_page`
} nib_product;

// Room for one token's activations in any of the engine's formats.
uint64_t nib_activation_row_bytes(uint64_t cols);

// Only a product over so few tokens can emit activations, or take ones whose norm is pending.
bool nib_is_matvec(const nib_plan *plan, uint32_t tokens);

// For any input but NIB_ACT_F16, which matrices.h multiplies.
void nib_plan_product(nib_plan *plan, const nib_product *product);

// How many tiles of `size` tokens a tiled product has to plan for.
static inline uint32_t nib_count_token_tiles(const nib_product *product, uint32_t size) {
    return product->routes.tile ? product->routes.tiles : NIB_DIV_UP(product->tokens, size);
}

// For the planners of products: the arguments that all their shaders have, and nib_plan_call with the product's costs.
nib_product_common nib_product_args(const nib_product *product);
void nib_plan_product_call(nib_plan *plan, const nib_product *product, nib_call call);

#endif
