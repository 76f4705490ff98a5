// One description of a model, whichever files it came from.
//
// Opening checks everything: the settings are sane, every tensor that they call for is there with the right shape, and
// its bytes lie inside its file. A tensor that would change the model's output, and that nibble does not use, is an
// error.
#ifndef NIB_FORMATS_CHECKPOINT_H
#define NIB_FORMATS_CHECKPOINT_H

#include "base/layouts.h"

typedef struct nib_checkpoint nib_checkpoint;

enum { NIB_MAX_HEAD_SIZE = 256, NIB_MAX_LAYERS = 1024 };

typedef enum nib_rope { NIB_ROPE_MAIN, NIB_ROPE_LONG, NIB_ROPE_WINDOWED, NIB_ROPE_NONE, NIB_ROPE_COUNT } nib_rope;

// What the files said of rope, for writing it again. Any divisors are only in the frequencies.
typedef struct nib_rope_source {
    double base, windowed_base; // the second is 0 if layers with a window have the main rope
    double factor;              // of linear scaling or yarn
    double yarn_context;        // 0 if it is not yarn
    double gain;                // on sines and cosines, beyond yarn's usual one
    bool has_odd_yarn;          // not with the usual turns
} nib_rope_source;

typedef struct nib_settings {
    const char *family;          // static
    uint32_t layers, vocabulary; // at least 1
    uint32_t width, ffn_width;   // multiples of 4
    uint32_t heads, kv_heads;    // kv_heads divides heads
    uint32_t head_size;          // a multiple of 8
    uint32_t trained_context;    // in tokens
    float norm_epsilon;          //
    float embedding_gain;
    bool is_gelu;
    double attention_gain; // on the scores, beside 1 / sqrt(head_size)
    uint32_t window;       // how many keys a row sees in the layers that have one
    bool windowed[NIB_MAX_LAYERS], unroped[NIB_MAX_LAYERS];
    double ropes[NIB_ROPE_COUNT][NIB_MAX_HEAD_SIZE / 2]; // radians a position for each pair of a head, scaling included
    uint32_t short_context; // if not 0, a longer context has the long rope in place of the main one
    nib_rope_source rope_source;
} nib_settings;

static inline nib_rope nib_layer_rope(const nib_settings *settings, uint32_t layer) {
    if (settings->unroped[layer])
        return NIB_ROPE_NONE;
    return settings->windowed[layer] && settings->rope_source.windowed_base != 0 ? NIB_ROPE_WINDOWED : NIB_ROPE_MAIN;
}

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
    // Most families lack these.
    NIB_ROLE_Q_NORM,              // [head_size]
    NIB_ROLE_K_NORM,              // [head_size]
    NIB_ROLE_ATTENTION_POST_NORM, // [width]
    NIB_ROLE_FFN_POST_NORM,       // [width]
    NIB_ROLE_COUNT,
} nib_role;

static inline bool nib_role_is_norm(nib_role role) {
    return role == NIB_ROLE_OUTPUT_NORM || role == NIB_ROLE_ATTENTION_NORM || role == NIB_ROLE_FFN_NORM ||
           role >= NIB_ROLE_Q_NORM;
}

// A vector has one column, so that it is cut and reordered by rows just like a matrix.
typedef struct nib_tensor {
    const char *name;
    nib_layout layout;
    uint32_t rows, cols;
    uint32_t group_size; // this and the next two are for grouped layouts
    nib_type scale_type;
    const uint32_t *order; // as nib_order_by_group gives it, or NULL
    uint32_t rope_head;    // if not 0, the file holds each head of this many rows as two halves, to be interleaved
    // How it is stored: for src/formats alone.
    struct {
        const struct nib_file *file;
        uint64_t offset;
    } places[NIB_ARRAYS];
    uint32_t first_row, stored_rows; // several roles may be stacked in one tensor
    bool lacks_one;                  // a norm's weight, stored less 1
} nib_tensor;

// `path` is a GGUF file or a Hugging Face folder.
nib_status nib_checkpoint_open(const char *path, nib_checkpoint **checkpoint, nib_error *err);
void nib_checkpoint_close(nib_checkpoint *checkpoint);

const nib_settings *nib_checkpoint_settings(const nib_checkpoint *checkpoint);
bool nib_checkpoint_is_float_folder(const nib_checkpoint *checkpoint);

// The matrix or vector in a role. `layer` is 0 for the roles outside the layers. NULL only where nib_role says so.
const nib_tensor *nib_checkpoint_weight(const nib_checkpoint *checkpoint, nib_role role, uint32_t layer);

// The bias of a layer's matrix, or NULL.
const nib_tensor *nib_checkpoint_bias(const nib_checkpoint *checkpoint, nib_role role, uint32_t layer);

// Reads `count` rows, tightly packed in `layout`, in bounded pieces. Rows of Q and K, and of their biases, always come
// with rope's pairs as neighbours. `layout` is the tensor's own, or F32, or for a float tensor whose rows are whole
// blocks Q4_0 or Q8_0, rounded exactly as ggml rounds. The tensor is not grouped. Several threads may read one.
nib_status nib_tensor_read(const nib_tensor *tensor, uint32_t first_row, uint32_t count, nib_layout layout, void *bytes,
                           nib_error *err);

// A grouped tensor is read as it is stored, in whole heads or runs of 8 rows. This gives the stored rows that hold some
// of the tensor's, and how many of them come before the first.
nib_rows nib_tensor_cover(const nib_tensor *tensor, nib_rows rows, uint32_t *skipped);

// Writes the arrays that a matrix of just those stored rows would have.
nib_status nib_tensor_read_arrays(const nib_tensor *tensor, nib_rows stored, uint8_t *const *arrays, nib_error *err);

// The stored tensor that holds this one and any others that are stacked with it, its rows in the file's order.
nib_tensor nib_tensor_as_stored(const nib_tensor *tensor);

#endif
