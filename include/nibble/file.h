// Writing a file whole or not at all. Needs no GPU.
//
// The bytes go to a draft in the same folder, which takes the file's name in one step once they have reached the disk.
// Until then an older file of that name is untouched. A nib_new_file belongs to one thread at a time.
#ifndef NIBBLE_FILE_H
#define NIBBLE_FILE_H

#include "base.h"

typedef struct nib_new_file nib_new_file;

// `path` is UTF-8. A symbolic link is followed, and stays. An older file has to be writable, and passes on its
// permissions. On POSIX systems a pipe, a device such as /dev/null, and a descriptor such as /dev/stdout have no draft,
// and get the bytes as they come. A terminal is refused.
NIB_API nib_status nib_new_file_create(const char *path, nib_new_file **file, nib_error *err);

// After a failure of either, the file can only be closed.
NIB_API nib_status nib_new_file_write(nib_new_file *file, const void *bytes, size_t size, nib_error *err);
NIB_API nib_status nib_new_file_commit(nib_new_file *file, nib_error *err);

// Removes the draft of a file that was not committed.
NIB_API void nib_new_file_close(nib_new_file *file);

// The draft's path, or NULL if there is none. The library handles no signals, so a program that a signal may end
// removes the draft in its own handler. The string lasts until the file is committed or closed.
NIB_API const char *nib_new_file_draft(const nib_new_file *file);

#endif
