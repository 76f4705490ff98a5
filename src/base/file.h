// Paths, which are UTF-8, and the disk. Read files through source.h, and write them through nibble/file.h.
#ifndef NIB_BASE_FILE_H
#define NIB_BASE_FILE_H

#include "nibble/base.h"

typedef struct nib_disk_file nib_disk_file;

typedef enum nib_path_kind { NIB_PATH_MISSING, NIB_PATH_FILE, NIB_PATH_FOLDER } nib_path_kind;

// Follows links. What exists or cannot be looked at, and is no folder, counts as a file: opening it gives the reason.
nib_path_kind nib_path_kind_of(const char *path);

// "folder/name", or NULL if out of memory.
char *nib_path_join(const char *folder, const char *name);

// What follows the last separator, and a copy of what comes before that: "." if nothing does, or NULL if out of memory.
const char *nib_path_name(const char *path);
char *nib_path_folder(const char *path);

// Skips any "./" at its start.
const char *nib_path_without_dots(const char *path);

// Whether both paths exist and lead to one file or folder, through any links or hard links.
bool nib_path_same_file(const char *a, const char *b);

// Calls `visit` with each name in a folder but "." and "..", in no order, until it fails.
typedef nib_status nib_visit_fn(void *user, const char *name, nib_error *err);
nib_status nib_folder_list(const char *path, nib_visit_fn *visit, void *user, nib_error *err);

// Opens only regular files: a pipe or a device could block for ever.
nib_status nib_disk_open(const char *path, nib_disk_file **file, nib_error *err);
void nib_disk_close(nib_disk_file *file);
uint64_t nib_disk_size(const nib_disk_file *file);

// Reads all `size` bytes, which lie inside the file, or fails. Several threads may read one file.
nib_status nib_disk_read(const nib_disk_file *file, uint64_t offset, void *bytes, size_t size, nib_error *err);

#endif
