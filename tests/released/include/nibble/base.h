// As release 0.1.0 declared it. Never edit this copy: today's header, with the comments, is checked against it.
#ifndef NIBBLE_BASE_H
#define NIBBLE_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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

typedef enum nib_status {
    NIB_OK = 0,
    NIB_BAD_ARGUMENT = 1,
    NIB_BAD_FILE = 2,
    NIB_UNSUPPORTED = 3,
    NIB_NO_MEMORY = 4,
    NIB_IO_ERROR = 5,
    NIB_NO_DEVICE = 6,
    NIB_DEVICE_LOST = 7,
    NIB_DRIVER_ERROR = 8,
    NIB_CONTEXT_FULL = 9,
} nib_status;

typedef struct nib_error {
    nib_status status;
    char message[508];
} nib_error;

typedef enum nib_log_level { NIB_LOG_WARNING = 1, NIB_LOG_INFO = 2 } nib_log_level;

typedef void nib_log_fn(void *user, nib_log_level level, const char *message);
NIB_API const char *nib_version(void);
NIB_API void nib_free(void *memory);

#endif
