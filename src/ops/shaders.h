// The interfaces of this folder's shaders. gpu/shader.h has the rules.
#ifndef NIB_OPS_SHADERS_H
#define NIB_OPS_SHADERS_H

#include "kernels/product/shaders.h"
#include "ops/sample/shaders.h"

extern const nib_shader nib_shader_embed, nib_shader_stage, nib_shader_per_layer, nib_shader_pick;

typedef struct nib_embed_args {
    nib_weight_constants constants;
    struct {
        uint32_t first_token, tokens; // whose rows of the embedding are bound
        uint32_t history_stride, page_stride;
        float gain;
    } params;
    struct {
        nib_span weight;
        nib_span rows; // nib_step_row
        nib_span history, pages, window_pages, result, codebook;
    } bindings;
} nib_embed_args;

typedef struct nib_stage_args {
    struct {
        nib_activation_format emit; // or NIB_ACT_NONE, only to add
        nib_flag has_norm;
        nib_flag picks;      // takes the rows of the step's outputs
        nib_flag gathers;    // takes the columns by `order`
        nib_flag adds;       // first adds other rows to the source, through a norm of their own
        uint32_t parts;      // or first adds so many parts of a product
        uint32_t held_quads; // if not 0, a thread holds this many, and only NIB_ACT_F16 is divided for its norm
    } constants;
    struct {
        uint32_t rows, cols;
        float epsilon;
        float scale; // on the sum, if it adds; or on the parts
    } params;
    struct {
        nib_span source, norm_weights;
        nib_span outputs; // nib_step_output
        nib_span added, emitted, added_weights;
        nib_span total; // the source again, to be written, if it adds; or else any span that is written
        nib_span order; // u32: for each emitted column, the source's
    } bindings;
} nib_stage_args;

typedef struct nib_per_layer_args {
    struct {
        uint32_t layers, width;
        uint32_t layer_quads; // from one layer's part of the result to the next
        float gain, epsilon;  // the gain is on the projection
    } params;
    struct {
        nib_span projected, embedded, norm_weights, result;
    } bindings;
} nib_per_layer_args;

typedef struct nib_pick_args {
    struct {
        uint32_t outputs, row_quads;
        uint32_t source_part_quads, result_part_quads; // from one part to the next
    } params;
    struct {
        nib_span outputs; // nib_step_output
        nib_span source, result;
    } bindings;
} nib_pick_args;

#endif
