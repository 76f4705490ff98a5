// What every part of nibble shares: errors, logging, and the rules for parameter structs.
//
// Structs   A struct that starts with `struct_size` can gain members at its end in later releases. Set struct_size to
//           sizeof the struct and start from zeros: zero picks the default, where a member has one. A count of 0 is no
//           work.
// Errors    A function that can fail returns a status and, if `err` is not NULL, writes a sentence that names the
//           cause. The libraries never print, exit or abort, and keep no global state.
// Cleanup   Every close, destroy and free function accepts NULL.
#ifndef NIBBLE_BASE_H
#define NIBBLE_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A program needs no dllimport to call a DLL's functions, so it compiles the same for either kind of library.
#if defined(_WIN32) && defined(NIB_BUILDING_DLL)
#define NIB_VISIBLE __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define NIB_VISIBLE __attribute__((visibility("default")))
#else
#define NIB_VISIBLE
#endif

#ifdef __cplusplus
#define NIB_API extern "C" NIB_VISIBLE
#else
#define NIB_API NIB_VISIBLE
#endif

// Later releases may add values. Treat any that you do not know as a failure.
typedef enum nib_status {
    NIB_OK = 0,
    NIB_BAD_ARGUMENT = 1,
    NIB_BAD_FILE = 2,     // cut, malformed, or not a model
    NIB_UNSUPPORTED = 3,  // well formed, but not something that nibble or this device runs
    NIB_NO_MEMORY = 4,    // on the host or on the GPU
    NIB_IO_ERROR = 5,     // missing, or could not be read or written
    NIB_NO_DEVICE = 6,    // no driver, or no such GPU
    NIB_DEVICE_LOST = 7,  // close the GPU and open it again
    NIB_DRIVER_ERROR = 8, // any other failure that the driver reports
    NIB_CONTEXT_FULL = 9,
} nib_status;

typedef struct nib_error {
    nib_status status;
    char message[508];
} nib_error;

// Later releases may add levels.
typedef enum nib_log_level { NIB_LOG_WARNING = 1, NIB_LOG_INFO = 2 } nib_log_level;

typedef void nib_log_fn(void *user, nib_log_level level, const char *message);

// "major.minor.patch" of the library that is running.
NIB_API const char *nib_version(void);

// Makes any bytes safe to show in a terminal: each byte of a control character (C0, with tab and line feed, DEL or C1),
// or of what is not UTF-8, becomes \xNN. Errors and warnings have been through this already, and twice does no harm.
// Writes what fits in `size` bytes, with a NUL after it, and cuts no character. Returns how many bytes of `text` that
// was, which for a size of 5 or more is at least one.
NIB_API size_t nib_escape(char *out, size_t size, const char *text, size_t length);

// Frees memory that a nibble function returned for the caller to own.
NIB_API void nib_free(void *memory);

#endif
