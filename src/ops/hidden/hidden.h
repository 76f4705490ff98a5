// A draft head's input: each row's token, beside the hidden state that the model had for the token before it. And the
// tables of a step in which the head drafts.
#ifndef NIB_OPS_HIDDEN_HIDDEN_H
#define NIB_OPS_HIDDEN_HIDDEN_H

#include "base/arith.h"
#include "ops/hidden/shaders.h"
#include "ops/step.h"

typedef struct nib_hidden_source {
    nib_span rows; // f32 [rows][width]
    nib_span norm; // makes hidden states of them, unless it is empty
    // Otherwise a row takes the one before it, or if it is its sequence's first in the step, what has been kept.
    bool is_rows_own;
} nib_hidden_source;

// Returns f32 [rows][embedded, hidden][width], in scratch. Each part is normed unless `part_norms` is empty.
nib_span nib_op_join_hidden(nib_step *step, uint32_t width, nib_span embedded, nib_hidden_source hidden,
                            nib_span part_norms);

// Keeps the residuals of each sequence's last rows, for later steps.
void nib_op_keep_hidden(nib_step *step, uint32_t width);

// Such a step has a row for each of its sequences, and goes over them once for each draft. Each turn has its own part
// of the tables and of the results. After the last comes one more table of rows, for nib_step.rows_before.
enum { NIB_MAX_HEAD_DRAFTS = 7, NIB_MAX_HEAD_ROWS = 32, NIB_DRAFT_RESULT_BYTES = NIB_ANY_SPAN_ALIGNMENT };

_Static_assert(NIB_MAX_HEAD_ROWS * sizeof(uint32_t) <= NIB_DRAFT_RESULT_BYTES, "a turn's tokens have to fit");

typedef struct nib_draft_spans {
    nib_span outputs, rows;
} nib_draft_spans;

static inline nib_draft_spans nib_draft_tables(nib_span tables, uint32_t rows, uint32_t turn) {
    uint64_t output_bytes = NIB_ROUND_UP(rows * sizeof(nib_step_output), NIB_ANY_SPAN_ALIGNMENT);
    uint64_t row_bytes = NIB_ROUND_UP(rows * sizeof(nib_step_row), NIB_ANY_SPAN_ALIGNMENT);
    uint64_t start = turn * (output_bytes + row_bytes);
    return (nib_draft_spans){nib_subspan(tables, start, output_bytes),
                             nib_subspan(tables, start + output_bytes, row_bytes)};
}

static inline uint64_t nib_draft_table_bytes(uint32_t rows, uint32_t drafts) {
    return nib_draft_tables((nib_span){0}, rows, drafts + 1).outputs.offset;
}

#endif
