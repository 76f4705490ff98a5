// Reporting failures.
#ifndef NIB_BASE_ERROR_H
#define NIB_BASE_ERROR_H

#include "nibble/base.h"

// To mingw's gcc, "printf" means Microsoft's old one, with no %zu. The build asks for mingw's own.
#if defined(__MINGW32__) && !defined(__clang__)
#define NIB_FORMAT(format_at, first_at) __attribute__((format(gnu_printf, format_at, first_at)))
#elif defined(__GNUC__)
#define NIB_FORMAT(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#else
#define NIB_FORMAT(format_at, first_at)
#endif
#define NIB_PRINTF(format_at) NIB_FORMAT(format_at, (format_at) + 1)
#define NIB_VPRINTF(format_at) NIB_FORMAT(format_at, 0)

// The message goes through nib_escape: it may quote a file, and end up in a terminal. An argument may be the old
// message.
void nib_error_set(nib_error *err, nib_status status, const char *format, ...) NIB_PRINTF(3);

// Puts "<text>: " before the message.
void nib_error_prefix(nib_error *err, const char *format, ...) NIB_PRINTF(2);

// Macros, so that static analysis sees which status comes back.
#define nib_fail(err, status, ...) (nib_error_set(err, status, __VA_ARGS__), (nib_status)(status))
#define nib_out_of_memory(err) nib_fail(err, NIB_NO_MEMORY, "out of host memory")

#define NIB_TRY(call) \
    do { \
        nib_status tried_ = (call); \
        if (tried_ != NIB_OK) \
            return tried_; \
    } while (0)

// Copies a caller's growable struct into ours, zeroing the members that the caller's release lacks. A struct from a
// later release passes if all that we do not know of it is zero.
nib_status nib_read_struct(void *ours, size_t size, const void *theirs, const char *name, nib_error *err);
#define NIB_READ_STRUCT(type, ours, theirs, err) nib_read_struct(ours, sizeof(type), theirs, #type, err)

#endif
