// What the readers of each container share. A reader fills in the family and the settings, and lists the tensors that
// its files hold. bind.c then gives them their roles.
#ifndef NIB_FORMATS_READER_H
#define NIB_FORMATS_READER_H

#include "base/file.h"
#include "formats/families/family.h"
#include "formats/gguf/gguf.h"
#include "formats/json_limits.h"

enum {
    NIB_MAX_HEADS = 1024,
    NIB_MAX_WIDTH = 1 << 20,
    NIB_MAX_VOCABULARY = 1 << 24,
    NIB_MAX_CONTEXT = 1 << 30,
    NIB_MAX_TENSORS = NIB_GGUF_MAX_TENSORS,
    NIB_MAX_NAME = 160, // of a tensor that has a role
    NIB_MAX_SHARDS = 512,
    // For a folder's settings, index and safetensors headers together:
    NIB_MAX_JSON_SIZE = 16 << 20,
    NIB_MAX_JSON_VALUES = 750000,
    NIB_MAX_JSON_OBJECTS = 100000,
};

// A tensor as its file lists it.
typedef struct nib_stored {
    const char *name;
    const char *type;            // static
    nib_layout layout;           // 0 for integers
    uint32_t integer_bytes;      //
    uint64_t planes, rows, cols; // planes is the product of any further dimensions
    uint64_t outermost;          // the first dimension in a safetensors file
    const nib_file *file;
    uint64_t offset, size; // nib_checkpoint_add works out the size
    uint32_t *order;       // what a g_idx comes to
    bool used;
} nib_stored;

// What the settings say about a tensor that some models lack.
typedef enum nib_presence { NIB_OPTIONAL, NIB_REQUIRED, NIB_ABSENT } nib_presence;

typedef struct nib_layer_tensors {
    nib_tensor weights[NIB_ROLE_COUNT], biases[NIB_ROLE_COUNT]; // absent where the name is NULL
} nib_layer_tensors;

struct nib_checkpoint {
    const nib_family *family;
    nib_container container;
    nib_settings settings;
    bool has_vision;                 // the text model is part of a larger one, whose other tensors are left out
    const struct nib_scheme *scheme; // NULL unless it is a quantized folder
    nib_layout usual_layout;
    uint32_t usual_group_size;
    bool has_spare_biases; // that the settings do not call for
    nib_presence output, qkv_biases, attention_output_biases, ffn_biases;
    nib_stored *stored;
    size_t stored_count, stored_capacity;
    nib_layer_tensors *layers;       // the first also holds the roles outside the layers
    nib_gguf *parts[NIB_MAX_SHARDS]; // the first has the keys
    nib_file *shards[NIB_MAX_SHARDS];
    nib_json *headers[NIB_MAX_SHARDS]; // of the shards
    size_t part_count, shard_count;
    nib_json_budget json_budget;
};

nib_status nib_open_gguf_parts(nib_checkpoint *checkpoint, const char *path, nib_error *err);
nib_status nib_read_gguf(nib_checkpoint *checkpoint, const char *path, nib_error *err);
nib_status nib_read_config(nib_checkpoint *checkpoint, const char *folder, nib_error *err);
nib_status nib_read_safetensors(nib_checkpoint *checkpoint, const char *folder, nib_error *err);

// These need the stored tensors sorted by name.
nib_stored *nib_find_stored(const nib_checkpoint *checkpoint, const char *module, const char *suffix);
nib_status nib_bind_roles(nib_checkpoint *checkpoint, const char *path, nib_error *err);

// `tensor` has its sizes. Leaves its name NULL if the scheme has not quantized that module.
nib_status nib_bind_grouped(const nib_checkpoint *checkpoint, const char *module, nib_tensor *tensor, nib_error *err);

// On failure *root is NULL.
nib_status nib_load_json(nib_checkpoint *checkpoint, const char *path, nib_json **root, nib_error *err);

// Checks that the tensor lies inside its file, and copies its name.
nib_status nib_checkpoint_add(nib_checkpoint *checkpoint, nib_stored *tensor, nib_error *err);

// Take one setting, which is NaN if the file's value is no number. `name` and `path` are for the message.
nib_status nib_take_count(double value, uint32_t limit, const char *name, const char *path, uint32_t *count,
                          nib_error *err);
nib_status nib_take_positive(double value, const char *name, const char *path, double *number, nib_error *err);

// The layout of floats or blocks that a file calls `type`.
nib_status nib_take_layout(const char *type, const char *path, nib_stored *stored, nib_error *err);

// Checks the sizes against each other, and fills in what the family fixes, and rope's frequencies from rope_source's
// bases, unscaled. A head size of 0 means the width divided among the heads.
nib_status nib_settings_complete(nib_settings *settings, const nib_family *family, const char *path, nib_error *err);

// Gives a window of `tokens`, unless that is 0, to each layer but every so-manyth, if that is not 0.
nib_status nib_take_window(nib_settings *settings, double tokens, uint32_t full_every, const char *path,
                           nib_error *err);

void nib_scale_linear(nib_settings *settings, double factor);

typedef struct nib_yarn {
    double factor, original_context, fast_turns, slow_turns;
    bool whole_pairs; // the blend starts and ends on whole pairs
} nib_yarn;

// Scales the frequencies, and returns the usual factor on their sines and cosines.
double nib_scale_yarn(nib_settings *settings, nib_yarn yarn);

void nib_unrope_every(nib_settings *settings, uint32_t interval);

#endif
