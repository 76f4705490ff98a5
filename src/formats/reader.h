// What the readers of each container share. A reader fills in the family and the settings, and lists the tensors that
// its files hold. checkpoint.c then gives them their roles.
#ifndef NIB_FORMATS_READER_H
#define NIB_FORMATS_READER_H

#include "base/file.h"
#include "base/json.h"
#include "formats/family.h"
#include "formats/gguf.h"

enum {
    NIB_MAX_HEADS = 1024,
    NIB_MAX_WIDTH = 1 << 20,
    NIB_MAX_VOCABULARY = 1 << 24,
    NIB_MAX_CONTEXT = 1 << 30,
    NIB_MAX_TENSORS = NIB_GGUF_MAX_TENSORS,
    NIB_MAX_SHARDS = 512,
    NIB_MAX_JSON_SIZE = 16 << 20, // a file, or a safetensors header
};

// A tensor as its file lists it.
typedef struct nib_stored {
    const char *name;
    nib_layout layout;
    uint64_t planes, rows, cols; // planes is the product of any further dimensions
    const nib_file *file;
    uint64_t offset, size; // nib_checkpoint_add works out the size
    bool used;
} nib_stored;

// What the settings say about a tensor that some models lack.
typedef enum nib_presence { NIB_OPTIONAL, NIB_REQUIRED, NIB_ABSENT } nib_presence;

typedef struct nib_layer_tensors {
    nib_tensor weights[NIB_ROLE_COUNT], biases[NIB_ROLE_COUNT]; // absent where the name is NULL
} nib_layer_tensors;

struct nib_checkpoint {
    const nib_family *family;
    nib_settings settings;
    nib_presence output, qkv_biases, attention_output_biases, ffn_biases;
    nib_stored *stored;
    size_t stored_count, stored_capacity;
    nib_layer_tensors *layers;       // the first also holds the roles outside the layers
    nib_gguf *parts[NIB_MAX_SHARDS]; // the first has the keys
    nib_file *shards[NIB_MAX_SHARDS];
    size_t part_count, shard_count;
};

nib_status nib_open_gguf_parts(nib_checkpoint *checkpoint, const char *path, nib_error *err);
nib_status nib_read_gguf(nib_checkpoint *checkpoint, const char *path, nib_error *err);
nib_status nib_read_config(nib_checkpoint *checkpoint, const char *folder, nib_error *err);
nib_status nib_read_safetensors(nib_checkpoint *checkpoint, const char *folder, nib_error *err);

// On failure *root is NULL.
nib_status nib_load_json(const char *path, nib_json **root, nib_error *err);

// Checks that the tensor lies inside its file, and copies its name.
nib_status nib_checkpoint_add(nib_checkpoint *checkpoint, nib_stored *tensor, nib_error *err);

// Take one setting, which is NaN if the file's value is no number. `name` and `path` are for the message.
nib_status nib_take_count(double value, uint32_t limit, const char *name, const char *path, uint32_t *count,
                          nib_error *err);
nib_status nib_take_positive(double value, const char *name, const char *path, double *number, nib_error *err);

// The layout that a file calls `type`.
nib_status nib_take_layout(const char *type, const char *tensor, const char *path, nib_layout *layout, nib_error *err);

// Checks the sizes against each other, and fills in rope's frequencies, unscaled. A head size of 0 means the width
// divided among the heads.
nib_status nib_settings_complete(nib_settings *settings, double rope_base, const char *path, nib_error *err);

// Lowers longest_sequence to `tokens`, unless that is 0.
nib_status nib_limit_sequence(nib_settings *settings, double tokens, const char *name, const char *path,
                              nib_error *err);

typedef struct nib_yarn {
    double base, factor, original_context, fast_turns, slow_turns;
    bool whole_pairs; // the blend starts and ends on whole pairs
} nib_yarn;

// Scales the frequencies, and returns the usual factor on their sines and cosines.
double nib_scale_yarn(nib_settings *settings, nib_yarn yarn);

void nib_unrope_every(nib_settings *settings, uint32_t interval);

#endif
