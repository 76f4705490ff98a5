// Q8_1 quantization, 4-bit linear and strided mat-vec. The sort is in sort.h; docs/kernels.md gives the layouts.
//
// Recording  A kernel only records: it submits nothing and allocates no GPU buffer. The first call with a new kind of
//            shape compiles a pipeline. A call that fails its checks records nothing.
// Barriers   Kernels read and write in compute shaders alone, and order their own dispatches. The barriers before and
//            after are yours (nib_cmd_barrier, or your own).
// Spans      What a kernel writes may not overlap what it reads. It writes nothing but its result.
#ifndef NIBBLE_KERNELS_H
#define NIBBLE_KERNELS_H

#include "gpu.h"
#include "layout.h"

// Rounds `count` values to blocks of 32 int8 with an f16 scale, max|x| / 127, and an f16 sum, scale * sum(codes). The
// last block, or for the x4 layout the last four, are filled with zeros. A scale or sum beyond f16's range becomes an
// infinity of its sign, as in ggml: the sum can once max|x| passes 2,047, the scale from 8.3e6. nib_cmd_linear never
// reads the sum.
typedef struct nib_quantize_params {
    size_t struct_size;
    nib_span x;      // f32 [count]
    nib_span y;      // nib_quantized_size(y_type, count) bytes
    uint64_t count;  //
    nib_type y_type; // Q8_1 or Q8_1_X4
} nib_quantize_params;

NIB_API uint64_t nib_quantized_size(nib_type type, uint64_t count);
NIB_API nib_status nib_cmd_quantize(nib_cmd *cmd, const nib_quantize_params *params, nib_error *err);

// A matrix of `rows` outputs by `cols` inputs.
typedef struct nib_weight_shape {
    size_t struct_size;
    nib_layout layout;
    uint32_t rows, cols;
    // For the layouts that keep their scales apart:
    uint32_t group_size; // a multiple of 4; 0 means 32
    nib_type scale_type; // F32, F16 or BF16
} nib_weight_shape;

// The bytes that a prepared weight takes. Its layout is private to a release: prepare it, never store it.
NIB_API nib_status nib_weight_size(const nib_weight_shape *shape, uint64_t *size, nib_error *err);

// With activation order, a group's columns are scattered, and `groups` (g_idx) has the group of each. Writes the
// `order` that nib_cmd_prepare_weight and nib_cmd_linear both then need. The two arrays have shape->cols items, on the
// host.
NIB_API nib_status nib_weight_order(const nib_weight_shape *shape, const int32_t *groups, uint32_t *order,
                                    nib_error *err);

// Rearranges a weight for nib_cmd_linear, changing no value.
typedef struct nib_prepare_params {
    size_t struct_size;
    const nib_weight_shape *shape;
    nib_span data;     // the codes, blocks or floats
    nib_span scales;   // for the layouts that keep them apart
    nib_span prepared; // written
    nib_span zeros;    // for the layouts that keep them apart from the scales
    nib_span order;    // u32 [cols], from nib_weight_order; none if it has no buffer
} nib_prepare_params;

NIB_API nib_status nib_cmd_prepare_weight(nib_cmd *cmd, const nib_prepare_params *params, nib_error *err);

// y = alpha * x * transpose(weight), summed in f32. For int8 activations, pass Q8_1. A float one is taken to within
// 2^-22 of the largest in its block of 32, or better.
typedef struct nib_linear_params {
    size_t struct_size;
    const nib_weight_shape *shape;
    nib_span prepared;
    nib_span x;      // [batch][m][cols]
    nib_span y;      // [batch][m][rows]
    nib_type x_type; // F32 or F16; Q8_1 or Q8_1_X4 if cols is a multiple of 32
    nib_type y_type; // F32 or F16
    uint32_t m;
    uint32_t batch; // 0 means 1
    float alpha;    // 0 means 1
    nib_span order; // as the weight was prepared with, for floats. It is quicker to give none, and x[order[k]] as x[k]
    // Floats of x, which have to be within f16's range, and the weights may be rounded to f16 for cooperative matrices.
    bool allows_f16_operands;
} nib_linear_params;

NIB_API nib_status nib_cmd_linear(nib_cmd *cmd, const nib_linear_params *params, nib_error *err);

// As nib_gpu_verify, for cooperative matrices; until then allows_f16_operands changes nothing. It submits and waits,
// once. Opening a model does it too.
NIB_API nib_status nib_gpu_verify_matrices(nib_gpu *gpu, nib_error *err);

// For batch b, channel c and row r, with o = y_offset + b * y_batch_stride + c * rows + r:
//
//   y[o] = bias[0][o] + bias[1][o] + sum over k < cols of
//          a[a_offset + b * a_batch_stride + c / broadcast * a_channel_stride + r * a_row_stride + k] *
//          x[x_offset + b * x_batch_stride + c * x_channel_stride + k]
//
// Offsets and strides count elements and need no alignment. An a_row_stride of 0 means cols; a channel or batch stride
// of 0 repeats an input.
typedef struct nib_matvec_params {
    size_t struct_size;
    nib_span a;       // f16
    nib_span x, y;    // f32
    nib_span bias[2]; // f32; one with no buffer is left out
    uint32_t rows, cols;
    uint32_t channels, batch; // 0 means 1
    uint32_t broadcast;       // how many neighbouring channels share one of a's; 0 means 1
    uint32_t a_offset, a_row_stride, a_channel_stride, a_batch_stride;
    uint32_t x_offset, x_channel_stride, x_batch_stride;
    uint32_t y_offset, y_batch_stride; // 0 means channels * rows, which is also the least
} nib_matvec_params;

NIB_API nib_status nib_cmd_matvec(nib_cmd *cmd, const nib_matvec_params *params, nib_error *err);

#endif
