// The interface of the strided mat-vec's shader. gpu/shader.h has the rules.
#ifndef NIB_KERNELS_STRIDED_SHADERS_H
#define NIB_KERNELS_STRIDED_SHADERS_H

#include "gpu/shader.h"

extern const nib_shader nib_shader_strided;

// Most members are those of nib_matvec_params. Offsets and strides count elements.
typedef struct nib_strided_args {
    struct {
        uint32_t lanes;   // threads in a cluster; a power of two
        nib_flag aligned; // every row and vector starts on 16 bytes
    } constants;
    struct {
        uint32_t rows, cols, channels, batch, broadcast;
        uint32_t has_first_bias, has_second_bias;
        uint32_t a_offset, a_row_stride, a_channel_stride, a_batch_stride;
        uint32_t x_offset, x_channel_stride, x_batch_stride;
        uint32_t y_offset, y_batch_stride;
    } params;
    struct {
        nib_span a, x, y, first_bias, second_bias;
    } bindings;
} nib_strided_args;

#endif
