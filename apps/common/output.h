// How every command writes a file: as nibble/file.h does, whole or not at all, and with the draft removed if a signal
// such as Ctrl-C ends the program. One output is open at a time.
#ifndef NIB_APPS_COMMON_OUTPUT_H
#define NIB_APPS_COMMON_OUTPUT_H

#include "nibble/file.h"

// Write and commit the file with the library's calls. Closing takes NULL too.
nib_status cli_create_output(const char *path, nib_new_file **file, nib_error *err);
void cli_close_output(nib_new_file *file);

// All of that, for bytes that are in memory.
nib_status cli_write_file(const char *path, const void *bytes, size_t size, nib_error *err);

#endif
