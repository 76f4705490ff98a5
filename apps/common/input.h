// Reading the user's text from a file or from standard input.
#ifndef NIB_APPS_COMMON_INPUT_H
#define NIB_APPS_COMMON_INPUT_H

#include "nibble/base.h"

// The path that stands for standard input.
#define CLI_STDIN "-"

// All of a file, with a NUL after it. Free *text after a failure too.
nib_status cli_read(const char *path, char **text, size_t *length, nib_error *err);

// Drops a byte-order mark and the CR of each CRLF, and refuses NULs and all but UTF-8. `path` is for the message.
nib_status cli_clean_text(char *text, size_t *length, const char *path, nib_error *err);

// Both of those. Free *text after a failure too.
nib_status cli_read_text(const char *path, char **text, nib_error *err);

// Whether standard input is a pipe or a file that has, or may yet bring, something to read. It reads nothing and never
// waits: a script that loops over its own input has to find the rest still there.
bool cli_has_unread_input(void);

#endif
