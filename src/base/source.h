// Reading a model's files by 64-bit offset. Every such read goes through here. A source of NULL is the disk, and every
// message names the file.
#ifndef NIB_BASE_SOURCE_H
#define NIB_BASE_SOURCE_H

#include "base/file.h"
#include "nibble/source.h"

typedef struct nib_file nib_file;

// nib_source_from_callbacks, for a source that owns its `user`, and frees it when it is destroyed or cannot be made.
nib_status nib_source_create_owning(const nib_source_callbacks *callbacks, nib_source **source, nib_error *err);

// What cannot be looked at counts as a file: opening it gives the reason. Only the disk can tell a folder from nothing.
nib_path_kind nib_source_kind_of(const nib_source *source, const char *path);

// Whether there is a "folder/name".
nib_status nib_source_has(const nib_source *source, const char *folder, const char *name, bool *found, nib_error *err);

nib_status nib_file_open(const nib_source *source, const char *path, nib_file **file, nib_error *err);
void nib_file_close(nib_file *file);

const char *nib_file_path(const nib_file *file);
uint64_t nib_file_size(const nib_file *file);

// Reads all `size` bytes or fails. Several threads may read one file.
nib_status nib_file_read(const nib_file *file, uint64_t offset, void *bytes, size_t size, nib_error *err);

// A whole file of at most `limit` bytes, with a NUL after it.
nib_status nib_file_load(const nib_source *source, const char *path, size_t limit, char **text, size_t *length,
                         nib_error *err);

#endif
