// A weight times activations: the one product behind the public linear kernel and every matrix of the engine.
#ifndef NIB_KERNELS_PRODUCT_PRODUCT_H
#define NIB_KERNELS_PRODUCT_PRODUCT_H

#include "gpu/call.h"
#include "kernels/product/weight.h"

typedef struct nib_product {
    const nib_weight_format *format;
    nib_window weight, x, y;
    uint32_t rows, tokens;
    uint32_t first_row; // of these rows in the whole matrix
    nib_activation_format input;
    nib_product_output output;
    uint32_t y_stride; // outputs for each token; for NIB_Y_QKV, those that are queries
    float alpha;
    nib_span bias;
    nib_span gather; // the order in which to read a caller's floats
    bool is_gelu, concurrent;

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

// For the planners of products: the arguments that all their shaders have, and nib_plan_call with the product's costs.
nib_matmul_args nib_product_args(const nib_product *product);
void nib_plan_product_call(nib_plan *plan, const nib_product *product, nib_call call);

#endif
