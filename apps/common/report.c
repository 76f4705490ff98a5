#include "common/report.h"

#include <errno.h>
#include <string.h>

// Longer than an error's message, so that it is nib_escape that cuts one, between characters.
enum { LINE_SIZE = 1024 };

void cli_print_escaped(FILE *out, const char *text, size_t length) {
    for (size_t done = 0; done < length;) {
        char piece[4 * LINE_SIZE];
        done += nib_escape(piece, sizeof piece, text + done, length - done);
        fputs(piece, out);
    }
}

__attribute__((format(printf, 3, 0))) static void print_line(FILE *out, const char *prefix, const char *format,
                                                             va_list args) {
    char line[LINE_SIZE];
    vsnprintf(line, sizeof line, format, args);
    flockfile(out);
    fputs(prefix, out);
    cli_print_escaped(out, line, strlen(line));
    fputc('\n', out);
    funlockfile(out);
}

void cli_print_line(FILE *out, const char *format, ...) {
    va_list args;
    va_start(args, format);
    print_line(out, "", format, args);
    va_end(args);
}

int cli_wrong_call(const char *format, ...) {
    va_list args;
    va_start(args, format);
    print_line(stderr, "nibble: ", format, args);
    va_end(args);
    return EXIT_WRONG_CALL;
}

int cli_report(const nib_error *err) {
    cli_print_line(stderr, "nibble: %s", err->message);
    return EXIT_FAILED;
}

void cli_log_warning(void *user, nib_log_level level, const char *message) {
    (void)user;
    if (level == NIB_LOG_WARNING)
        cli_print_line(stderr, "nibble: %s", message);
}

nib_status cli_vfail(nib_error *err, nib_status status, const char *format, va_list args) {
    char line[LINE_SIZE];
    vsnprintf(line, sizeof line, format, args);
    nib_escape(err->message, sizeof err->message, line, strlen(line));
    return err->status = status;
}

nib_status cli_fail(nib_error *err, nib_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    cli_vfail(err, status, format, args);
    va_end(args);
    return status;
}

nib_status cli_flush_stdout(nib_error *err) {
    if (fflush(stdout) != 0 || ferror(stdout))
        return cli_fail(err, NIB_IO_ERROR, "could not write to standard output: %s", strerror(errno));
    return NIB_OK;
}
