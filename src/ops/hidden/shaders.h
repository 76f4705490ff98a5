// The interfaces of the shaders that bring a draft head its hidden states. gpu/shader.h has the rules.
#ifndef NIB_OPS_HIDDEN_SHADERS_H
#define NIB_OPS_HIDDEN_SHADERS_H

#include "gpu/shader.h"
#include "kernels/product/step.h"

extern const nib_shader nib_shader_join_hidden, nib_shader_keep_hidden;

// A sequence keeps the residuals of so many of its last tokens, since any row of a step with drafts may be the last to
// be accepted.
enum { NIB_KEPT_HIDDEN = 16 };

typedef struct nib_join_hidden_args {
    struct {
        nib_flag is_rows_own;  // see nib_hidden_source
        nib_flag norms_source; // with `source_norm`
        nib_flag norms_parts;  // and then each of the two, with `part_norms`
    } constants;
    struct {
        uint32_t width;
        float epsilon;
    } params;
    struct {
        nib_span embedded, source, kept;
        nib_span rows; // nib_step_row
        nib_span source_norm, part_norms, result;
    } bindings;
} nib_join_hidden_args;

typedef struct nib_keep_hidden_args {
    struct {
        uint32_t width;
        uint32_t clears; // the rows were not run, and get zeros
    } params;
    struct {
        nib_span residual;
        nib_span rows; // nib_step_row
        nib_span kept;
    } bindings;
} nib_keep_hidden_args;

#endif
