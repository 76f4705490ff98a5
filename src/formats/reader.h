// What the readers of each container share. A reader fills in the family and the settings, and lists the tensors that
// its files hold. bind.c then gives them their roles.
#ifndef NIB_FORMATS_READER_H
#define NIB_FORMATS_READER_H

#include "base/source.h"
#include "base/warnings.h"
#include "formats/checkpoint.h"
#include "formats/families/family.h"
#include "formats/gguf/gguf.h"
#include "formats/json_limits.h"

enum {
    NIB_MAX_HEADS = 1024,
    NIB_MAX_WIDTH = 1 << 20,
    NIB_MAX_VOCABULARY = 1 << 24,
    NIB_MAX_CONTEXT = 1 << 30,
    NIB_MAX_TENSORS = NIB_GGUF_MAX_TENSORS,
    NIB_MAX_NAME = 192, // of a tensor that has a role
    NIB_MAX_SEGMENTS = 1024,
    NIB_MAX_SHARDS = 512,
    // For a folder's settings, index and safetensors headers together:
    NIB_MAX_JSON_SIZE = 16 << 20,
    NIB_MAX_JSON_VALUES = 750000,
    NIB_MAX_JSON_OBJECTS = 100000,
};

// Both containers call it this. It is listed as bytes, since it means nothing without its scales.
#define NIB_FP8_TYPE "F8_E4M3"

// Of a draft head's tensors in a folder.
#define NIB_DRAFT_HEAD_PREFIX "mtp."

// A tensor as its file lists it.
typedef struct nib_stored {
    const char *name;
    const char *type;            // static
    nib_layout layout;           // 0 for integers
    uint32_t integer_bytes;      // of one integer; 0 for floats and blocks
    uint64_t planes, rows, cols; // planes is the product of any further dimensions
    uint64_t outermost;          // the first dimension in a safetensors file
    const nib_file *file;
    uint64_t offset, size; // nib_add_stored works out the size
    uint32_t *order;       // for a g_idx: the columns, sorted by group
    bool used;
} nib_stored;

typedef struct nib_layer_tensors {
    nib_tensor *weights[NIB_ROLE_COUNT], *biases[NIB_ROLE_COUNT]; // NULL, or one, or one for each expert
} nib_layer_tensors;

struct nib_checkpoint {
    const nib_source *source; // of all its files; NULL for the disk
    const nib_family *family;
    nib_container container;
    nib_settings settings;
    bool has_vision;                 // the text model is part of a larger one, whose other tensors are left out
    uint32_t skipped_tensors;        // how many of those there are
    const struct nib_scheme *scheme; // NULL unless it is a quantized folder
    nib_layout usual_layout;         // as the scheme's settings have it; a module's own tensors can overrule it
    uint32_t usual_group_size;       // likewise
    uint32_t block_rows;             // that share a scale, in FP8 with blocks
    bool may_be_tied;    // the embedding or the output matrix may be missing, and the other then serves as both
    bool takes_any_bias; // a layer's matrix may have a bias although the settings do not call for one
    nib_stored *stored;
    size_t stored_count, stored_capacity;
    nib_layer_tensors *layers;       // the first also holds the roles outside the layers
    nib_gguf *parts[NIB_MAX_SHARDS]; // the first has the keys
    nib_file *shards[NIB_MAX_SHARDS];
    nib_json *headers[NIB_MAX_SHARDS]; // of the shards
    size_t part_count, shard_count;
    nib_json_budget json_budget;
    nib_warnings warnings;
};

// The readers: gguf/ and safetensors/.

nib_status nib_open_gguf_parts(nib_checkpoint *checkpoint, const char *path, nib_error *err);
nib_status nib_read_gguf(nib_checkpoint *checkpoint, const char *path, nib_error *err);
nib_status nib_read_config(nib_checkpoint *checkpoint, const char *folder, nib_error *err);
nib_status nib_read_safetensors(nib_checkpoint *checkpoint, const char *folder, nib_error *err);

// sentence-transformers' files, if the folder has them, once its own tensors have been listed.
nib_status nib_read_sentence_modules(nib_checkpoint *checkpoint, const char *folder, nib_error *err);

// Lists the tensors of GGUF parts that are open.
nib_status nib_list_gguf_tensors(nib_checkpoint *checkpoint, const char *path, nib_error *err);

// Once the list of tensors is sorted: the settings for which GGUF has no key, and that show in which tensors there are.
void nib_follow_gguf_tensors(nib_checkpoint *checkpoint);

// The list of tensors: stored.c.

// Sets the tensor's layout to the floats or blocks that a file calls `type`.
nib_status nib_take_layout(const char *type, const char *path, nib_stored *stored, nib_error *err);

// Checks that the tensor lies inside its file, and adds a copy of it to the list.
nib_status nib_add_stored(nib_checkpoint *checkpoint, nib_stored *tensor, nib_error *err);

// Refuses tensors that overlap or share a name, and sorts the list by name, as nib_find_stored needs it.
nib_status nib_sort_stored(nib_checkpoint *checkpoint, const char *path, nib_error *err);

// The tensor "module.suffix", or NULL. With a suffix of NULL it is "module". families/family.h says what a module's
// name means if it ends in "_".
nib_stored *nib_find_stored(const nib_checkpoint *checkpoint, const char *module, const char *suffix);

// The tensors whose names start so are neighbours in the list. Returns the first, and sets *count.
nib_stored *nib_stored_under(const nib_checkpoint *checkpoint, const char *prefix, size_t *count);

// Giving tensors their roles, once the list is sorted: bind.c.

void nib_free_layer_tensors(nib_layer_tensors *tensors);

nib_status nib_bind_roles(nib_checkpoint *checkpoint, const char *path, nib_error *err);

// The settings: settings.c.

// These check one setting, which is NaN if the file's value is no number. `name` and `path` are for the message.
nib_status nib_take_count(double value, uint32_t limit, const char *name, const char *path, uint32_t *count,
                          nib_error *err);
nib_status nib_take_count_or_zero(double value, uint32_t limit, const char *name, const char *path, uint32_t *count,
                                  nib_error *err);
nib_status nib_take_positive(double value, const char *name, const char *path, double *number, nib_error *err);
nib_status nib_take_window(double tokens, const char *path, uint32_t *window, nib_error *err); // 0 means none

// Gives a layer the main rope, no window and a score gain of 1.
void nib_reset_layer(nib_layer_settings *layer);

// Makes every layer a reset copy of `layer`. `settings` has its width and its count of layers. A head size of 0 means
// the width divided among the heads.
void nib_start_layers(nib_settings *settings, const nib_family *family, nib_layer_settings layer);

// Refuses sizes that do not agree, or that nibble does not run.
nib_status nib_check_layers(const nib_settings *settings, const char *path, nib_error *err);

// Has each of the last `count` layers read the cache of the last layer of its kind before them.
nib_status nib_share_caches(nib_settings *settings, uint32_t count, const char *path, nib_error *err);

// Makes it an assistant, all of whose layers read the caches of a model that is `width` wide.
nib_status nib_make_assistant(nib_settings *settings, double width, const char *key, const char *path, nib_error *err);

// Has scores multiplied by `scale`, and not divided by the root of the head size.
void nib_set_score_scale(nib_settings *settings, double scale);

void nib_grow_queries(nib_settings *settings, double growth, uint32_t interval);

// True for layers 3, 7, 11 and so on if `interval` is 4, and never if it is 0.
bool nib_is_last_of_each(uint32_t layer, uint32_t interval);

void nib_remove_rope(nib_layer_settings *layer);

// Has attention go both ways, with half of any window on each side. Such a model only embeds, by default with a mean.
void nib_make_encoder(nib_settings *settings, const nib_family *family);

// Whether its layers keep nothing but their own keys and values, which embedding has no other room for.
bool nib_can_embed(const nib_settings *settings);

// Also gives it the rope that the family has for such layers. A window of 0 changes nothing.
void nib_give_window(nib_layer_settings *layer, const nib_family *family, uint32_t window);

#endif
