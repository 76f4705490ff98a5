// The interfaces of the shaders that prepare weights and multiply by them. gpu/shader.h has the rules.
#ifndef NIB_KERNELS_PRODUCT_SHADERS_H
#define NIB_KERNELS_PRODUCT_SHADERS_H

#include "base/activation.h"
#include "base/layouts.h"
#include "gpu/shader.h"
#include "kernels/product/step.h"

extern const nib_shader nib_shader_prepare, nib_shader_matvec, nib_shader_matmul, nib_shader_matmul_matrix,
    nib_shader_matmul_fragments, nib_shader_rescale, nib_shader_fragment_probe;

// How activations are stored.
typedef enum nib_activation_format {
    NIB_ACT_NONE = 0,
    // The engine's own formats, which activations.glsl describes:
    NIB_ACT_I8,
    NIB_ACT_I16,
    NIB_ACT_F32,
    NIB_ACT_F16,        // for cooperative matrices
    NIB_ACT_F16_BLOCKS, // for those of matmul_fragments.comp
    // The arrays that callers of the linear kernel pass:
    NIB_ACT_ARRAY_F32,
    NIB_ACT_ARRAY_F16,
    NIB_ACT_Q8_1,
    NIB_ACT_Q8_1_X4,
} nib_activation_format;

// A row of NIB_ACT_F16 is padded to a multiple of this many values, and followed by a tail that has its divisor.
enum { NIB_F16_ROW_MULTIPLE = 128, NIB_F16_TAIL_BYTES = 128 };

// What becomes of a product's sums.
typedef enum nib_product_output {
    NIB_Y_F32,       // y = alpha * sum, with rows of any length
    NIB_Y_F16,       // the same, rounded to f16
    NIB_Y_ADD,       // y += sum
    NIB_Y_GLU,       // y = gating(gate) * up, from a weight whose rows alternate between the two in runs of 4
    NIB_Y_GATED,     // y = gating(y) * sum, for a gate and an up that could not be joined
    NIB_Y_GATES,     // y = gating(sum) * y
    NIB_Y_QKV,       // rope is applied; the queries go to y, and the keys and values to the KV cache
    NIB_Y_ACTIVATED, // y = gating(sum)
    NIB_Y_ADAPTED,   // y = alpha * sum * the row's strength, or 0 in the rows that have another adapter
    NIB_Y_PART,      // y[part] = the sum over a stretch of the columns; only with fragments
} nib_product_output;

// For layouts.glsl. Layouts that agree in these are alike once they are prepared, and share their pipelines.
typedef struct nib_layout_constants {
    nib_codes codes;
    uint32_t stored_bits; // of a code
    nib_scaling scaling;
    uint32_t group_size;
    nib_type scale_type;
} nib_layout_constants;

// For weights.glsl.
typedef struct nib_weight_constants {
    nib_layout_constants layout;
    uint32_t cols;
    uint32_t row_quads; // a prepared row's size, in units of 16 bytes
} nib_weight_constants;

// The part of one of a weight's source arrays that is bound.
typedef struct nib_bound_array {
    uint32_t skip; // bytes in the binding before it
    uint32_t first_row, rows, columns;
} nib_bound_array;

typedef struct nib_prepare_args {
    struct {
        nib_layout_constants prepared;
        nib_layout layout; // of the source
        nib_flag is_signed, has_order, scatters_rows;
        // Each is 0 if the layout has no such array.
        nib_arrangement data_arrangement, scales_arrangement, zeros_arrangement;
        uint32_t data_bits, scales_bits, zeros_bits;
    } constants;
    struct {
        uint32_t rows, cols, row_words;
        uint32_t first_row;                        // in the source
        uint32_t rope_head, rope_size, interleave; // these and the next: see nib_prepare_job
        float factor;
        uint32_t prepared_skip;         // bytes in that binding before the first row
        uint32_t first_place;           // the first row's entry in row_places
        uint32_t padding, more_padding; // the arrays start on a multiple of 16 bytes
        nib_bound_array data, scales, zeros;
    } params;
    struct {
        nib_span data, scales, zeros;
        nib_span order; // u32: for each prepared column, the source's
        nib_span prepared;
        nib_span row_places; // u32: for each row of the source, the prepared row
    } bindings;
} nib_prepare_args;

// The words of an entry in the two kinds of table that routes.glsl describes.
enum { NIB_CHOICE_WORDS = 2, NIB_TILE_WORDS = 3 };

// These three are what all the products have in common: see product.glsl.
typedef struct nib_product_constants {
    nib_weight_constants weight;
    nib_activation_format input;
    nib_flag gathers; // a caller's floats are read in the order of input_order
    nib_product_output output;
    nib_flag has_bias;
    nib_flag bias_by_token; // each token has its own, `bias_stride` after the last
    nib_activation activation;
    nib_flag has_gain;         // for NIB_Y_ADD: the sum and the bias are multiplied by alpha
    nib_flag has_cap;          // for NIB_Y_F32
    nib_flag is_routed;        // see routes.glsl
    uint32_t head_size;        // for NIB_Y_QKV, and otherwise 1
    nib_flag has_window_pages; // for NIB_Y_QKV: the cache's pages are the rows' `window_page`
    nib_flag whole_tiles;      // the rows are a multiple of a workgroup's
} nib_product_constants;

typedef struct nib_product_params {
    uint32_t rows, blocks, tokens;        // `blocks` of 32 columns are in a row
    uint32_t weight_skip, x_skip, y_skip; // bytes in each binding before its array
    uint32_t y_stride;                    // outputs for each token; for NIB_Y_QKV, those that are queries
    uint32_t first_row;                   // of these rows in the whole matrix
    float alpha, epsilon, cap;
    uint32_t kv_heads;
    uint32_t first_expert, experts; // whose weights are bound
    uint32_t slots_per_input;
    uint32_t bias_stride, adapter;
    uint32_t part_steps; // for matmul_fragments.comp: the steps that a workgroup takes
} nib_product_params;

// There are more uses than bindings, so those that never occur together share one.
typedef struct nib_product_bindings {
    nib_span weight, x, y;
    union {
        nib_span y_before;  // y again, to be read, for NIB_Y_ADD, NIB_Y_GATED and NIB_Y_GATES
        nib_span step_rows; // for NIB_Y_QKV and NIB_Y_ADAPTED
    };
    union {
        nib_span cache;   // for NIB_Y_QKV
        nib_span emitted; // the next product's activations
    };
    nib_span bias;
    union {
        nib_span rope;         // for NIB_Y_QKV
        nib_span norm_weights; // by which the emitted activations are multiplied
        nib_span routes;
    };
    union {
        nib_span input_order; // u32: for each column of the weight, the input's
        nib_span places;      // u32: for each output, its column in the emitted activations
        nib_span codebook;    // only GGUF files have these, and only folders the two above
    };
} nib_product_bindings;

typedef struct nib_matvec_args {
    struct {
        nib_product_constants product;
        nib_activation_format emit; // in which the results are written for the next product, or NIB_ACT_NONE
        nib_flag emits_norm;        // they are multiplied by norm_weights
        nib_flag scatters;          // they go to their `places`
        nib_flag norm_pending;      // the input has yet to be divided by its root mean square
        uint32_t lanes;             // threads in a cluster: a power of two, or whole subgroups
        uint32_t rows, tokens, passes;
        nib_flag all_tokens;   // the product has no more tokens than one workgroup takes
        nib_flag splits_input; // see split.glsl
    } constants;
    nib_product_params params;
    nib_product_bindings bindings;
} nib_matvec_args;

typedef struct nib_product_common {
    nib_product_constants constants;
    nib_product_params params;
    nib_product_bindings bindings;
} nib_product_common;

typedef struct nib_matmul_args {
    struct {
        nib_product_constants product;
        uint32_t row_patches, token_patches; // in a workgroup
        uint32_t thread_tokens;
        uint32_t step_blocks; // 1, 2 or 4
    } constants;
    nib_product_params params;
    nib_product_bindings bindings;
} nib_matmul_args;

typedef struct nib_matmul_matrix_args {
    struct {
        nib_product_constants product;
        uint32_t matrix_m, matrix_n, matrix_k;   // the device's nib_matrix_shape
        uint32_t row_matrices, token_matrices;   // of a subgroup's sums
        uint32_t row_subgroups, token_subgroups; // in a workgroup
        uint32_t step_blocks;                    // 1, 2 or 4
    } constants;
    nib_product_params params;
    nib_product_bindings bindings;
} nib_matmul_matrix_args;

// How far ahead of their use matmul_fragments.comp loads its operands. Further takes more registers.
typedef enum nib_lookahead {
    NIB_AHEAD_NONE,    // other subgroups fill the wait; only if the input is not shared
    NIB_AHEAD_HALF,    // half a step; this and the next only if it is shared
    NIB_AHEAD_WEIGHTS, // the weights a step, and the input half
    NIB_AHEAD_STEP,
} nib_lookahead;

typedef struct nib_matmul_fragments_args {
    struct {
        nib_product_constants product;
        nib_activation_format emit; // these three are as in nib_matvec_args
        nib_flag emits_norm, norm_pending;
        uint32_t tokens; // matmul_fragments.comp has the meaning of this and the rest
        uint32_t runs, row_subgroups, column_splits;
        nib_flag shares_input;
        nib_lookahead lookahead;
        uint32_t chains;
    } constants;
    nib_product_params params;
    nib_product_bindings bindings;
} nib_matmul_fragments_args;

typedef struct nib_rescale_args {
    struct {
        uint32_t cols;
        nib_flag norm_pending;
    } constants;
    struct {
        float epsilon;
    } params;
    struct {
        nib_span x, y;
    } bindings;
} nib_rescale_args;

typedef struct nib_fragment_probe_args {
    struct {
        nib_span verdict;
    } bindings;
} nib_fragment_probe_args;

#endif
