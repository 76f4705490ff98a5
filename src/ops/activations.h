// Activations: what an op returns, for any number of matrices to read.
//
// An op is told the first reader of its result. For a few rows its last dispatch then writes the result normed, rounded
// and ordered as that reader wants it, which is why a layer takes only five dispatches. Otherwise a dispatch of
// stage.comp does that.
#ifndef NIB_OPS_ACTIVATIONS_H
#define NIB_OPS_ACTIVATIONS_H

#include "ops/matrix.h"
#include "ops/step.h"

// A matrix, behind an RMS norm if there is one.
typedef struct nib_reader {
    const nib_matrix *matrix; // NULL if nothing reads the result
    nib_span norm;            // its weights, f32 [cols], or empty
    bool is_routed;           // experts will read the same activations
} nib_reader;

typedef struct nib_activations {
    nib_span span;
    nib_activation_format format; // NIB_ACT_NONE if there is no reader
    uint32_t rows;
    nib_span norm;        // the weights by which they have been multiplied, or empty
    bool is_norm_pending; // they have yet to be divided by their root mean square, which the reader does
    nib_span order;       // of their columns, as in nib_column_order.sources
    nib_span source;      // the same rows as plain f32 and before the norm, or empty if they were not kept so
} nib_activations;

// Whether the reader can do its norm's division. Only then can a dispatch that sees a part of each row write for it.
bool nib_takes_pending_norm(const nib_step *step, nib_reader reader, uint32_t rows);

// The format in which the dispatch that computes `rows` rows can itself write them for `reader`, scattered if that has
// an order. NIB_ACT_NONE if it has to leave that to nib_convert_rows.
nib_activation_format nib_format_to_emit(const nib_step *step, nib_reader reader, uint32_t rows);

// Takes scratch for activations that the caller's dispatches will write.
nib_activations nib_new_activations(nib_step *step, nib_reader reader, nib_activation_format format, uint32_t rows);

// Makes activations of `rows` rows, which are f32 in `source`.
nib_activations nib_convert_rows(nib_step *step, nib_span source, uint32_t rows, nib_reader reader);

// Where a shader writes the step's rows: as activations in blocks, if it can, and otherwise as plain f32.
typedef struct nib_emission {
    nib_activation_format format; // NIB_ACT_NONE for plain f32
    nib_span span;
    nib_span places; // of the columns, or empty
    nib_activations emitted;
} nib_emission;

// Plan the shader between these two. The reader has no norm.
nib_emission nib_begin_emission(nib_step *step, nib_reader reader);
nib_activations nib_end_emission(nib_step *step, nib_emission emission, nib_reader reader);

// How a block's result joins the residual stream: residual = scale * (residual + gain * norm(result)).
typedef struct nib_addition {
    nib_span norm;       // its weights, or empty for no norm
    float gain;          // 1 if there is a norm
    float scale;         // 1 if there is none
    nib_span layer_norm; // its weights and its bias, if the sum then goes through one
} nib_addition;

// Adds to the residual, and returns it. `added` is f32 [rows][cols] if the addition has a norm, with 0 for `parts`, and
// otherwise f32 [parts][rows][cols].
nib_activations nib_add_rows(nib_step *step, nib_span added, uint32_t parts, uint32_t cols, nib_addition addition,
                             nib_reader reader);

// The residual of those rows that are the step's outputs.
nib_activations nib_op_pick_outputs(nib_step *step, nib_reader reader);

// The same activations, if their columns are in the segment's order, and otherwise new ones from their source.
nib_activations nib_in_order_for(nib_step *step, nib_activations input, nib_segment segment);

// Activations of which the matrix makes the same bits, in the format that is quickest for so many rows.
nib_activations nib_rescaled(nib_step *step, nib_activations input, const nib_matrix *matrix);

#endif
