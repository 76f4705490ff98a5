// One description of a model, whichever files it came from.
//
// Opening checks everything: the settings are sane, every tensor that they call for is there with the right shape, and
// its bytes lie inside its file. A tensor that would change the model's output, and that nibble does not use, is an
// error.
#ifndef NIB_FORMATS_CHECKPOINT_H
#define NIB_FORMATS_CHECKPOINT_H

#include "nibble/base.h"
#include "nibble/layout.h"

typedef struct nib_checkpoint nib_checkpoint;

enum { NIB_MAX_HEAD_SIZE = 256, NIB_MAX_LAYERS = 1024 };

typedef struct nib_settings {
    const char *family;                 // static
    uint32_t layers, vocabulary;        // at least 1
    uint32_t width, ffn_width;          // multiples of 4
    uint32_t heads, kv_heads;           // kv_heads divides heads
    uint32_t head_size;                 // a multiple of 8
    uint32_t trained_context;           // in tokens
    float norm_epsilon;                 //
    double rope[NIB_MAX_HEAD_SIZE / 2]; // radians a position for each pair of a head, any scaling included
    bool unroped[NIB_MAX_LAYERS];
    double attention_gain; // on the scores, beside 1 / sqrt(head_size)
    // If not 0, these settings hold only for sequences up to this long: a window, or another rope, would apply next.
    uint32_t longest_sequence;
} nib_settings;

typedef enum nib_role {
    NIB_ROLE_EMBEDDING,   // [vocabulary][width]
    NIB_ROLE_OUTPUT_NORM, // [width]
    NIB_ROLE_OUTPUT,      // [vocabulary][width]; absent if tied to the embedding
    // The rest are in each layer.
    NIB_ROLE_ATTENTION_NORM,   // [width]
    NIB_ROLE_Q,                // [heads * head_size][width]
    NIB_ROLE_K,                // [kv_heads * head_size][width]
    NIB_ROLE_V,                // [kv_heads * head_size][width]
    NIB_ROLE_ATTENTION_OUTPUT, // [width][heads * head_size]
    NIB_ROLE_FFN_NORM,         // [width]
    NIB_ROLE_GATE,             // [ffn_width][width]
    NIB_ROLE_UP,               // [ffn_width][width]
    NIB_ROLE_DOWN,             // [width][ffn_width]
    NIB_ROLE_COUNT,
} nib_role;

// A vector has one row.
typedef struct nib_tensor {
    const char *name;
    nib_layout layout; // floats, or ggml's blocks
    uint32_t rows, cols;
    // Where it is stored: for src/formats alone.
    const struct nib_file *file;
    uint64_t offset;
    uint32_t rope_head; // if not 0, the file holds each head of this many rows as two halves, to be interleaved
} nib_tensor;

// `path` is a GGUF file or a Hugging Face folder.
nib_status nib_checkpoint_open(const char *path, nib_checkpoint **checkpoint, nib_error *err);
void nib_checkpoint_close(nib_checkpoint *checkpoint);

const nib_settings *nib_checkpoint_settings(const nib_checkpoint *checkpoint);

// The matrix or vector in a role. `layer` is 0 for the roles outside the layers. NULL only where nib_role says so.
const nib_tensor *nib_checkpoint_weight(const nib_checkpoint *checkpoint, nib_role role, uint32_t layer);

// The bias of a layer's matrix, or NULL. It has one row for each of the matrix's, and one column.
const nib_tensor *nib_checkpoint_bias(const nib_checkpoint *checkpoint, nib_role role, uint32_t layer);

// Reads `count` rows, tightly packed in `layout`, in bounded pieces. Rows of Q and K, and of their biases, always come
// with rope's pairs as neighbours. `layout` is the tensor's own, or F32, or for a float tensor whose rows are whole
// blocks Q4_0 or Q8_0, rounded exactly as ggml rounds. Several threads may read one tensor.
nib_status nib_tensor_read(const nib_tensor *tensor, uint32_t first_row, uint32_t count, nib_layout layout, void *bytes,
                           nib_error *err);

#endif
