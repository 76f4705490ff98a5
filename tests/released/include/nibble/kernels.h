// As release 0.1.0 declared it. Never edit this copy: today's header, with the comments, is checked against it.
#ifndef NIBBLE_KERNELS_H
#define NIBBLE_KERNELS_H

#include "gpu.h"
#include "layout.h"

typedef struct nib_quantize_params {
    size_t struct_size;
    nib_span x;
    nib_span y;
    uint64_t count;
    nib_type y_type;
} nib_quantize_params;
NIB_API uint64_t nib_quantized_size(nib_type type, uint64_t count);
NIB_API nib_status nib_cmd_quantize(nib_cmd *cmd, const nib_quantize_params *params, nib_error *err);

typedef struct nib_weight_shape {
    size_t struct_size;
    nib_layout layout;
    uint32_t rows, cols;
    uint32_t group_size;
    nib_type scale_type;
} nib_weight_shape;
NIB_API nib_status nib_weight_size(const nib_weight_shape *shape, uint64_t *size, nib_error *err);
NIB_API nib_status nib_weight_order(const nib_weight_shape *shape, const int32_t *groups, uint32_t *order,
                                    nib_error *err);

typedef struct nib_prepare_params {
    size_t struct_size;
    const nib_weight_shape *shape;
    nib_span data;
    nib_span scales;
    nib_span prepared;
    nib_span zeros;
    nib_span order;
} nib_prepare_params;
NIB_API nib_status nib_cmd_prepare_weight(nib_cmd *cmd, const nib_prepare_params *params, nib_error *err);

typedef struct nib_linear_params {
    size_t struct_size;
    const nib_weight_shape *shape;
    nib_span prepared;
    nib_span x;
    nib_span y;
    nib_type x_type;
    nib_type y_type;
    uint32_t m;
    uint32_t batch;
    float alpha;
    nib_span order;
} nib_linear_params;
NIB_API nib_status nib_cmd_linear(nib_cmd *cmd, const nib_linear_params *params, nib_error *err);

typedef struct nib_matvec_params {
    size_t struct_size;
    nib_span a;
    nib_span x, y;
    nib_span bias[2];
    uint32_t rows, cols;
    uint32_t channels, batch;
    uint32_t broadcast;
    uint32_t a_offset, a_row_stride, a_channel_stride, a_batch_stride;
    uint32_t x_offset, x_channel_stride, x_batch_stride;
    uint32_t y_offset, y_batch_stride;
} nib_matvec_params;
NIB_API nib_status nib_cmd_matvec(nib_cmd *cmd, const nib_matvec_params *params, nib_error *err);

#endif
