// A step: one run of the model over some rows, each of which is a token of some sequence. Ops append their dispatches
// to its plan. The plan depends on the step's shape alone; which tokens, positions and pages it has is in its tables.
#ifndef NIB_OPS_STEP_H
#define NIB_OPS_STEP_H

#include "gpu/backend.h"
#include "kernels/product/step.h"
#include "ops/matrix.h"
#include "ops/sample/shaders.h"
#include "ops/scratch.h"

typedef enum nib_sampling { NIB_SAMPLE_NONE, NIB_SAMPLE_GREEDY, NIB_SAMPLE_RANDOM } nib_sampling;

// What a step needs once it also draws at this temperature.
static inline nib_sampling nib_sampling_with(nib_sampling so_far, float temperature) {
    return so_far == NIB_SAMPLE_RANDOM || temperature > 0 ? NIB_SAMPLE_RANDOM : NIB_SAMPLE_GREEDY;
}

enum { NIB_MAX_STEP_ADAPTERS = 16 };

// An adapter that some of a step's rows have.
typedef struct nib_step_adapter {
    uint32_t number;             // no two in a process have the same; 0 ends a list
    const nib_low_rank *changes; // by the matrices' index
} nib_step_adapter;

typedef struct nib_step_shape {
    uint32_t rows;    // 0 for more logits of the step before
    uint32_t outputs; // rows whose logits are wanted; if as many as there are rows, they are the rows in order
    uint32_t keys;    // no row attends to more
    nib_sampling sampling;
    bool has_logprobs, has_restrictions;
    bool has_drafts;      // some sequence that is decoding has several rows
    uint32_t head_drafts; // if not 0, the step only has a draft head make so many drafts after each row's token
    bool only_enters;     // the rows were found in the cache, and only go into the history and the page tables
    bool pools;           // each output is a text, whose rows become its embedding, and there are no logits
    uint32_t piece;       // if not 0, the step only moves a piece of a saved state, through the buffer of this number
    nib_step_adapter adapters[NIB_MAX_STEP_ADAPTERS]; // by their numbers
} nib_step_shape;

// Whether each row is known to be of a sequence of its own.
static inline bool nib_rows_are_runs(const nib_step_shape *shape) {
    return shape->rows == 1 || (shape->sampling && shape->outputs == shape->rows && !shape->has_drafts);
}

// Where one layer keeps what it needs of earlier tokens. A span is empty if it keeps no such thing.
typedef struct nib_layer_cache {
    nib_span keys_and_values; // as kv_cache.glsl describes
    bool is_q8;               // and not f16
    bool has_window_pages;    // its pages are the rows' `window_page`, and not their `page`
    nib_span states;          // [slot][the layer's state]; see the rows' `state_before` and `state_after`
} nib_layer_cache;

// What each of a step's rows carries from one layer to the next.
typedef struct nib_row_memory {
    nib_span table;    // nib_step_row [rows]
    nib_span residual; // f32 [rows][width]
    // f32 [layer][rows][per_layer_width], with each layer's part `layer_bytes` after the last; or empty
    nib_span per_layer;
    uint64_t layer_bytes;
} nib_row_memory;

// A context's working memory.
typedef struct nib_step_memory {
    nib_span tables;              // the outputs, and then the table of `all`, which the host fills for each step
    nib_span outputs;             // nib_step_output [max_outputs]
    nib_row_memory all;           // for a whole batch
    nib_row_memory picked;        // for the outputs alone, if the model's last layers keep nothing; or empty
    nib_span fetched;             // f32 [rows][layers * per_layer_width], if the host reads those embeddings; or empty
    nib_span history;             // u32 [sequence][history_stride]: tokens, by position
    nib_span pages, window_pages; // u32 [sequence][page_stride]: the page tables
    nib_span logits;              // f32 [max_outputs][vocabulary]
    nib_span results;             // u32 [max_outputs]: the sampled tokens; or f32 rows: the embeddings
    nib_span logprobs;            // nib_logprob [max_outputs][NIB_LOGPROB_ENTRIES]: the sampled one, then the best
    nib_span restrictions;        // rows as in sample/sample.h. The first slot's: the sampler reads the host's memory
    nib_span unadapted;           // f32 [rows][a matrix's rows]: a product before the adapters' changes; or empty
    nib_span low_rank;            // f32 [adapter][rows][rank], each adapter's part `low_rank_bytes` after the last
    uint64_t low_rank_bytes;
    const struct nib_model *drafter; // whose draft head is in use: the model itself, or an assistant; or NULL
    nib_span kept_hidden;            // for it: f32 [sequence][NIB_KEPT_HIDDEN][width], the last residuals, by position
    nib_span draft_rows;             // and f32 [rows][width], for a value that has to outlast the scratch
    nib_layer_cache texts; // if it embeds: a text runs whole in one step, so all layers take turns with one cache
    nib_arenas scratch;
    uint32_t sequences, max_outputs, history_stride, page_stride;
    bool is_deterministic, prefers_int8;
    uint32_t max_samples; // outputs that one step samples
} nib_step_memory;

// A step while it is being planned.
typedef struct nib_step {
    nib_plan *plan;
    const nib_step_memory *memory;
    nib_row_memory rows;  // one of the memory's two
    nib_span rows_before; // if not empty, rows attend as these do: an assistant has no keys of its own
    nib_step_shape shape;
    nib_scratch scratch;
    float norm_epsilon;
} nib_step;

static inline nib_span nib_step_take(nib_step *step, uint64_t size) {
    return nib_scratch_take(&step->scratch, size, step->plan);
}

// Scratch for f32 [the step's rows][cols].
static inline nib_span nib_step_take_rows(nib_step *step, uint64_t cols) {
    return nib_step_take(step, step->shape.rows * cols * sizeof(float));
}

#endif
