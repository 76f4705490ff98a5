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

typedef struct nib_checkpoint nib_checkpoint;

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

// Calls `log`, which may be NULL, for each fault in the files that opening made up for.
void nib_checkpoint_log_warnings(const nib_checkpoint *checkpoint, nib_log_fn *log, void *log_user);

const nib_settings *nib_checkpoint_settings(const nib_checkpoint *checkpoint);
bool nib_checkpoint_is_float_folder(const nib_checkpoint *checkpoint);

// The matrix or vector in a role, or NULL if the layer has none. The roles outside the layers count as layer 0's, so a
// loop over every layer and every role meets each tensor once.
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
