// A model's files from somewhere other than the disk: memory, a game's pack, a network. Needs no GPU.
//
// Put a source in nib_model_options or nib_write_options, or give it to nib_tokenizer_open_from. The call's path then
// names something in the source: a GGUF file, or a folder, whose files are "folder/config.json" and so on. The folder
// "." is the whole source, so its files are "config.json" and "1_Pooling/config.json". Paths are UTF-8, with "/".
//
// Any threads may share a source. It has to outlast each call that is given it, a nib_loading, and a model that was
// opened with per_layer_in_file. Other models and tokenizers keep nothing of it.
#ifndef NIBBLE_SOURCE_H
#define NIBBLE_SOURCE_H

#include "base.h"

typedef struct nib_source nib_source;

typedef struct nib_memory_file {
    size_t struct_size; // also the stride of an array of files
    const char *path;
    const void *bytes; // not copied, so they have to last as long as the source; they need no alignment
    size_t size;
} nib_memory_file;

NIB_API nib_status nib_source_from_memory(const nib_memory_file *files, size_t count, nib_source **source,
                                          nib_error *err);

// The callbacks come on any thread, but one at a time unless `is_thread_safe`. One that fails returns the status that
// nibble's call is to give, and may write the reason to err->message; `err` is never NULL.
typedef struct nib_source_callbacks {
    size_t struct_size;
    void *user;
    // Sets *file to anything but NULL, and *size. If `path` is no file, as a folder is not, it leaves *file NULL and
    // gives NIB_OK: nibble asks for hundreds of files that a model may have. A file may be open several times at once.
    nib_status (*open)(void *user, const char *path, void **file, uint64_t *size, nib_error *err);
    // Reads up to `size` bytes, which lie inside the file, and sets *count. It is asked again for any that are left,
    // unless the count was 0, which is an error.
    nib_status (*read)(void *user, void *file, uint64_t offset, void *bytes, size_t size, size_t *count,
                       nib_error *err);
    void (*close)(void *user, void *file); // may be NULL
    bool is_thread_safe;
} nib_source_callbacks;

NIB_API nib_status nib_source_from_callbacks(const nib_source_callbacks *callbacks, nib_source **source,
                                             nib_error *err);
NIB_API void nib_source_destroy(nib_source *source);

#endif
