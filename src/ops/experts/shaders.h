// The interfaces of the shaders around a layer's experts. gpu/shader.h has the rules, and routes.glsl the tables.
#ifndef NIB_OPS_EXPERTS_SHADERS_H
#define NIB_OPS_EXPERTS_SHADERS_H

#include "kernels/product/shaders.h"

extern const nib_shader nib_shader_route, nib_shader_group, nib_shader_combine;

typedef struct nib_route_args {
    struct {
        uint32_t experts, used;
        nib_flag is_sigmoid, normalizes, has_choice_bias, has_scales;
    } constants;
    struct {
        uint32_t logit_stride;
        float logit_gain, weight_gain;
    } params;
    struct {
        nib_span logits, choice_bias, scales;
        nib_span choices;
    } bindings;
} nib_route_args;

typedef struct nib_group_args {
    struct {
        uint32_t experts;
    } constants;
    struct {
        uint32_t slots, tile, tiles;
    } params;
    struct {
        nib_span choices, list;
    } bindings;
} nib_group_args;

typedef struct nib_combine_args {
    struct {
        uint32_t width, used;
        nib_flag has_dense, gates_dense;
        nib_flag has_own_norms;     // the dense block and the experts' sum each go through one
        nib_flag adds;              // the result is added to what `total` has
        nib_activation_format emit; // in which that is also written for the next product, or NIB_ACT_NONE
        nib_flag emits_norm, scatters;
    } constants;
    struct {
        uint32_t logit_stride, dense_logit; // where a row has the logit of the dense block's gate
        float gain, epsilon;
    } params;
    struct {
        nib_span results; // f32 [slot][width]
        nib_span choices, logits;
        nib_span dense;        // f32 [row][width]
        nib_span norm_weights; // the dense block's and then the experts', or those for the emitted activations
        nib_span total;        // f32 [row][width]
        nib_span emitted, places;
    } bindings;
} nib_combine_args;

#endif
