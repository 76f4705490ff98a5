// What a reader found wrong in a model's files and made up for. The library never prints, so the messages are kept
// until the files have opened, and then go to the caller's log.
#ifndef NIB_BASE_WARNINGS_H
#define NIB_BASE_WARNINGS_H

#include "base/error.h"

enum { NIB_MAX_WARNINGS = 8 };

// Starts from zeros.
typedef struct nib_warnings {
    nib_error kept[NIB_MAX_WARNINGS]; // a warning is cut and escaped just as an error's message is
    size_t count;                     // may be more than are kept
} nib_warnings;

// The place for one more message, or NULL if there is no room.
nib_error *nib_warnings_next(nib_warnings *warnings);

#define nib_warn(warnings, ...) nib_error_set(nib_warnings_next(warnings), NIB_BAD_FILE, __VA_ARGS__)

// `log` may be NULL.
void nib_warnings_log(const nib_warnings *warnings, nib_log_fn *log, void *user);

#endif
