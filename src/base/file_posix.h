// What reading and writing files share on POSIX systems.
#ifndef NIB_BASE_FILE_POSIX_H
#define NIB_BASE_FILE_POSIX_H

#include <errno.h>
#include <string.h>

#include "base/error.h"

// "cannot VERB PATH: " and the reason that errno gives.
static inline nib_status nib_fail_with_errno(nib_error *err, const char *verb, const char *path) {
    char reason[128] = "unknown error";
    (void)strerror_r(errno, reason, sizeof reason);
    return nib_fail(err, NIB_IO_ERROR, "cannot %s %s: %s", verb, path, reason);
}

#endif
