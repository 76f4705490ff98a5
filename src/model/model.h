// A model on the GPU.
#ifndef NIB_MODEL_MODEL_H
#define NIB_MODEL_MODEL_H

#include "formats/checkpoint.h"
#include "nibble/nibble.h"
#include "ops/ops.h"

typedef struct nib_layer {
    nib_span attention_norm, ffn_norm;                       // f32 [width]
    nib_span head_norms, attention_post_norm, ffn_post_norm; // empty in most families
    nib_span rope, long_rope;
    uint32_t window; // 0 for none
    nib_matrix qkv, attention_output;
    nib_matrix gate, up; // joined in `gate` if they are of one type
    nib_matrix down;
} nib_layer;

// Buffers that are freed together.
typedef struct nib_buffers {
    nib_buffer **items;
    size_t count, capacity;
} nib_buffers;

nib_status nib_buffers_add(nib_buffers *buffers, nib_gpu *gpu, uint64_t size, nib_span *span, nib_error *err);
void nib_buffers_free(nib_buffers *buffers);

struct nib_model {
    nib_gpu *gpu;
    nib_model_info info;
    nib_dimensions dims;
    nib_matrix embedding, output; // `output` has no rows if it is the embedding
    nib_span output_norm;
    uint32_t short_context; // see nib_settings
    nib_layer *layers;
    nib_buffers buffers;
};

// What nib_model_open would report, with no GPU and no weights read. `quant` is not AUTO.
nib_status nib_model_measure(const nib_checkpoint *checkpoint, nib_quant quant, nib_model_info *info, nib_error *err);

// Appends a whole step to step->plan. `caches` has one for each layer.
void nib_forward(const nib_model *model, const nib_span *caches, uint32_t context_tokens, nib_step *step);

#endif
