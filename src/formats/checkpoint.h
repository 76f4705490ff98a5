// One description of a model, whichever files it came from.
//
// Opening checks everything: the settings are sane, every tensor that they call for is there with the right shape, and
// its bytes lie inside its file. A tensor that would change the model's output, and that nibble does not use, is an
// error.
#ifndef NIB_FORMATS_CHECKPOINT_H
#define NIB_FORMATS_CHECKPOINT_H

#include "base/layouts.h"
#include "formats/roles.h"
#include "formats/settings.h"
#include "nibble/source.h"

typedef struct nib_checkpoint nib_checkpoint;

typedef struct nib_file_place {
    const struct nib_file *file;
    uint64_t offset;
} nib_file_place;

// What reading does to each value that a file holds.
typedef enum nib_value_change { NIB_AS_STORED, NIB_ADD_ONE, NIB_NEGATED_EXP } nib_value_change;

// bitsandbytes quantizes the scales too: scale i is table[its byte] * scales[i / block] + offset.
typedef struct nib_nested_scales {
    nib_file_place table, scales; // f32
    uint32_t block;               // 0 if the scales are plain
    float offset;
} nib_nested_scales;

// A vector has one column, so that it is cut and reordered by rows just like a matrix.
typedef struct nib_tensor {
    const char *name;
    nib_layout layout;
    uint32_t rows, cols;
    uint32_t group_size; // this and the next two are for grouped layouts
    nib_type scale_type;
    const uint32_t *order; // as nib_order_by_group gives it, or NULL
    float factor;          // on every weight, in NVFP4
    nib_rope_rows rope;    // if it has a head, the file holds each one's turned rows as two halves, to be interleaved
    bool is_repeat;        // another role has the same tensor

    // How it is stored: for src/formats alone.
    nib_file_place places[NIB_ARRAYS]; // FP8 with no place for its scales has `factor` for all
    uint32_t stored_rows;              // several roles may share one tensor
    uint32_t first_row, row_step;      // among those
    bool is_transposed;
    nib_value_change change;
    uint32_t scale_rows; // how many rows have the same scales
    nib_nested_scales nested;
    // If `tiling` is set, these heads are read in the order that nib_delta_settings.are_heads_tiled describes.
    nib_value_heads value_heads;
    const nib_delta_settings *tiling;
} nib_tensor;

// `path` is a GGUF file or a Hugging Face folder in `source`, which is NULL for the disk.
nib_status nib_checkpoint_open(const nib_source *source, const char *path, nib_checkpoint **checkpoint, nib_error *err);
void nib_checkpoint_close(nib_checkpoint *checkpoint);

// Calls `log`, which may be NULL, for each fault in the files that opening made up for.
void nib_checkpoint_log_warnings(const nib_checkpoint *checkpoint, nib_log_fn *log, void *log_user);

const nib_settings *nib_checkpoint_settings(const nib_checkpoint *checkpoint);
bool nib_checkpoint_is_float_folder(const nib_checkpoint *checkpoint);

const struct nib_family *nib_checkpoint_family(const nib_checkpoint *checkpoint);

// How many its tensors hold, as the files count them.
uint64_t nib_checkpoint_values(const nib_checkpoint *checkpoint);

// A hash of the start of each layer's matrices, which tells a model even from its own fine-tunes. Saved states have it,
// so no release may change it.
nib_status nib_checkpoint_identity(const nib_checkpoint *checkpoint, uint64_t *identity, nib_error *err);

// How many tensors for images and sound it has left out.
uint32_t nib_checkpoint_skipped(const nib_checkpoint *checkpoint);

// The matrix or vector in a role, or NULL if the layer has none. The roles outside the layers count as layer 0's, so a
// loop over every layer and every role meets each tensor once. For a role that each expert has, this is the first of an
// array.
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

// The stored row that is row `row` once rope's pairs are neighbours.
static inline uint32_t nib_unpaired_row(nib_rope_rows rope, uint32_t row) {
    uint32_t place = rope.head ? row % rope.head : 0;
    return place < rope.turned ? row - place + place % 2 * (rope.turned / 2) + place / 2 : row;
}

#endif
