// A model's matrix on the GPU.
#ifndef NIB_OPS_MATRIX_H
#define NIB_OPS_MATRIX_H

#include "base/arith.h"
#include "kernels/product/weight.h"

enum { NIB_SEGMENT_ROWS = 64 }; // a matrix is cut only at multiples of this, or where its type changes

// A matrix may keep its columns in another order than its input's. Both spans are u32, padded to whole blocks of 32
// with columns that stay where they are, or else empty.
typedef struct nib_column_order {
    nib_span sources; // for each of the matrix's columns, the input's
    nib_span places;  // the reverse
} nib_column_order;

// Rows of a matrix that are of one type and fit in one binding. Most matrices are one segment.
typedef struct nib_segment {
    nib_weight_format format;
    nib_span span;
    nib_span codebook; // as bytes, or empty
    uint32_t first_row, rows;
    nib_column_order order; // segments that read one input in the same order have the same spans
} nib_segment;

typedef struct nib_matrix {
    nib_segment *segments;
    size_t segment_count;
    uint32_t rows, cols;
    uint32_t experts; // if not 0, it is their matrices one below the other, and a segment has whole ones
    nib_span bias;    // f32 [rows], or empty
    uint32_t index;   // among the model's
} nib_matrix;

// An adapter's change to one matrix W, which then stands for W + gain * B A. Both are f16.
typedef struct nib_low_rank {
    nib_segment a, b; // with no rows if there is none
    float gain;
} nib_low_rank;

enum { NIB_MAX_JOINED_RANK = 1024 }; // the most rows of A, which has those for each of the tensors that W joins

// Of a product's result in plain f32, whose rows are padded to whole quads.
static inline uint32_t nib_result_stride(const nib_matrix *matrix) {
    return NIB_ROUND_UP(matrix->rows, 4);
}

#endif
