// The interfaces of this folder's shaders. gpu/shader.h has the rules.
#ifndef NIB_OPS_ENCODER_SHADERS_H
#define NIB_OPS_ENCODER_SHADERS_H

#include "kernels/product/shaders.h"
#include "ops/sample/shaders.h"

extern const nib_shader nib_shader_norm, nib_shader_pool;

typedef struct nib_norm_args {
    struct {
        uint32_t width;
        nib_flag centers, has_positions, has_segments;
    } constants;
    struct {
        uint32_t first_position, last_segment;
        float epsilon;
    } params;
    struct {
        nib_span residual, weights;
        nib_span rows; // nib_step_row
        nib_span positions, segments;
    } bindings;
} nib_norm_args;

typedef struct nib_pool_args {
    struct {
        nib_flag takes_maximum;
    } constants;
    struct {
        uint32_t quads; // in a row
    } params;
    struct {
        nib_span residual;
        nib_span outputs; // nib_step_output
        nib_span result;
    } bindings;
} nib_pool_args;

#endif
