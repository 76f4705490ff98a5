// Telling the user things. Whatever may quote a file, a name or the network is printed through these, and so through
// nib_escape, which leaves no control code for a terminal to obey.
#ifndef NIB_APPS_COMMON_REPORT_H
#define NIB_APPS_COMMON_REPORT_H

#include <stdarg.h>
#include <stdio.h>

#include "nibble/base.h"

enum { EXIT_FAILED = 1, EXIT_WRONG_CALL = 2 };

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define TRY(call) \
    do { \
        nib_status tried_ = (call); \
        if (tried_ != NIB_OK) \
            return tried_; \
    } while (0)

void cli_print_escaped(FILE *out, const char *text, size_t length);

// Prints one line, and adds its line end.
void cli_print_line(FILE *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

// These print one line on stderr, and return the exit status.
int cli_wrong_call(const char *format, ...) __attribute__((format(printf, 1, 2)));
int cli_report(const nib_error *err);

// A nib_log_fn that prints warnings on stderr.
void cli_log_warning(void *user, nib_log_level level, const char *message);

// These fill *err and return its status. An argument may be the old message.
nib_status cli_fail(nib_error *err, nib_status status, const char *format, ...) __attribute__((format(printf, 3, 4)));
nib_status cli_vfail(nib_error *err, nib_status status, const char *format, va_list args)
    __attribute__((format(printf, 3, 0)));

nib_status cli_flush_stdout(nib_error *err);

#endif
