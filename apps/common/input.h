// Reading the user's text from a file or from standard input.
#ifndef NIB_APPS_COMMON_INPUT_H
#define NIB_APPS_COMMON_INPUT_H

#include "nibble/base.h"

// All of a file, or of stdin if `path` is NULL, with a NUL after it. Free *text after a failure too.
nib_status cli_read(const char *path, char **text, size_t *length, nib_error *err);

// Drops a byte-order mark and the CR of each CRLF, and refuses UTF-16 and NULs. `name` is for the message.
nib_status cli_clean_text(char *text, size_t *length, const char *name, nib_error *err);

#endif
