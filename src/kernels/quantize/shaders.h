// The interface of the shader that quantizes to Q8_1. gpu/shader.h has the rules.
#ifndef NIB_KERNELS_QUANTIZE_SHADERS_H
#define NIB_KERNELS_QUANTIZE_SHADERS_H

#include "gpu/shader.h"

extern const nib_shader nib_shader_quantize;

typedef struct nib_quantize_args {
    struct {
        nib_flag x4; // the result is Q8_1_X4
    } constants;
    struct {
        uint32_t count;  // of values
        uint32_t blocks; // that are written, with any padding
    } params;
    struct {
        nib_span x, y;
    } bindings;
} nib_quantize_args;

#endif
