// The fused ops that a forward pass is written in. planners/ picks their dispatches, and the layouts of the cache and
// of what one op hands to the next.
#ifndef NIB_OPS_OPS_H
#define NIB_OPS_OPS_H

#include "gpu/backend.h"
#include "kernels/product/matrix_self_test.h"
#include "kernels/product/weight.h"
#include "ops/sample/shaders.h"

enum {
    NIB_SLAB_ROWS = 64, // a matrix is cut only at multiples of this, or where its type changes
    NIB_SCRATCH_SPANS = 8,
};

// A matrix may keep its columns in another order than its input's. Both spans are u32, padded to whole blocks of 32
// with columns that stay where they are, or else empty.
typedef struct nib_column_order {
    nib_span sources; // for each of the matrix's columns, the input's
    nib_span places;  // the reverse
} nib_column_order;

// Rows of one type that fit in one binding.
typedef struct nib_slab {
    nib_weight_format format;
    nib_span span;
    uint32_t first_row, rows;
    nib_column_order order; // slabs of a layer's input that have the same order have the same spans
} nib_slab;

typedef struct nib_matrix {
    nib_slab *slabs;
    size_t slab_count;
    uint32_t rows, cols;
    nib_span bias; // f32 [rows], or empty
} nib_matrix;

// What reads an op's result: a matrix, behind a norm if there is one. The op can then leave it in the form wanted.
typedef struct nib_reader {
    const nib_matrix *matrix; // NULL for none
    nib_span norm;            // f32 [cols], or empty
} nib_reader;

typedef struct nib_dimensions {
    uint32_t width, ffn_width, heads, kv_heads, head_size, vocabulary;
    float norm_epsilon;
    float attention_gain; // on the scores, beside 1 / sqrt(head_size)
    float embedding_gain;
    bool is_gelu; // the gate goes through GELU in its tanh form, not SiLU
} nib_dimensions;

typedef enum nib_sampling { NIB_SAMPLE_NONE, NIB_SAMPLE_GREEDY, NIB_SAMPLE_RANDOM } nib_sampling;

// All that a step's plan depends on.
typedef struct nib_step_shape {
    uint32_t rows;    // 0 for more logits of the step before
    uint32_t outputs; // if as many as rows, they are the rows in order
    uint32_t keys;    // no row attends to more
    nib_sampling sampling;
    uint32_t has_logprobs;
    uint32_t only_enters; // the rows' keys and values are in the cache already
} nib_step_shape;

typedef struct nib_step_memory {
    nib_span rows, outputs; // the two tables
    nib_span history;       // u32 [sequence][history_stride]: tokens, by position
    nib_span pages;         // u32 [sequence][page_stride]
    nib_span residual;      // f32 [rows][width]
    nib_span logits;        // f32 [outputs][vocabulary]
    nib_span results;       // u32 [outputs]
    nib_span logprobs;      // (u32 token, f32) [outputs][NIB_LOGPROB_ENTRIES]: the sampled one, then the best
    nib_span scratch[NIB_SCRATCH_SPANS];
    uint32_t history_stride, page_stride;
} nib_step_memory;

// A step being planned.
typedef struct nib_step {
    nib_plan *plan;
    const nib_dimensions *dims;
    const nib_step_memory *memory;
    nib_step_shape shape;
    // The planner's note of what the last op left for its reader.
    struct {
        uint32_t scratch;
        nib_activation_format format;
        bool owes_norm;
        nib_span norm, order;
    } feed;
} nib_step;

// For steps of up to `rows` rows and `samples` sampled outputs.
void nib_scratch_sizes(nib_gpu *gpu, const nib_dimensions *dims, uint32_t rows, uint32_t samples, uint64_t *sizes);

// residual = embedding[token] * embedding_gain. Also enters the rows in the history and the page tables.
void nib_op_embed(nib_step *step, const nib_matrix *embedding, nib_reader next);
// [Q; K; V], any norm over each head of Q and K, rope, and the write to a layer's cache. `head_norms` is f32
// [2][head_size] or empty. `rope` is u32 [head_size / 2]: 2^-32 turns a position.
void nib_op_qkv(nib_step *step, const nib_matrix *matrix, nib_span head_norms, nib_span rope, nib_span cache);
// A row sees the last `window` keys, or all if that is 0.
void nib_op_attend(nib_step *step, nib_span cache, uint32_t window, nib_reader next);
// residual += matrix * input, through `norm` unless that is empty
void nib_op_add_linear(nib_step *step, const nib_matrix *matrix, nib_span norm, nib_reader next);
// gating(gate * input) * (up * input). If `up` has no rows, gate's and up's alternate in `gate`, in runs of 4.
void nib_op_glu(nib_step *step, const nib_matrix *gate, const nib_matrix *up, nib_reader next);
// Hands on the residual of the rows that are outputs.
void nib_op_pick(nib_step *step, nib_reader next);
void nib_op_logits(nib_step *step, const nib_matrix *output);
// Writes each token to the results, and to the history after its row, and any logprobs.
void nib_op_sample(nib_step *step);

#endif
