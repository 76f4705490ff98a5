#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"

enum { MESSAGE_SIZE = sizeof((nib_error *)NULL)->message, LONGEST_CHARACTER = 4 };

// `size` is at most MESSAGE_SIZE. The raw text has room to spare, so that only nib_escape cuts, between characters.
static NIB_VPRINTF(3) void format_escaped(char *out, size_t size, const char *format, va_list args) {
    char raw[MESSAGE_SIZE + LONGEST_CHARACTER];
    vsnprintf(raw, sizeof raw, format, args);
    nib_escape(out, size, raw, strlen(raw));
}

void nib_error_set(nib_error *err, nib_status status, const char *format, ...) {
    if (!err)
        return;
    va_list args;
    va_start(args, format);
    format_escaped(err->message, sizeof err->message, format, args);
    va_end(args);
    err->status = status;
}

void nib_error_prefix(nib_error *err, const char *format, ...) {
    if (!err)
        return;
    char prefix[MESSAGE_SIZE / 2];
    va_list args;
    va_start(args, format);
    format_escaped(prefix, sizeof prefix, format, args);
    va_end(args);
    nib_error_set(err, err->status, "%s: %s", prefix, err->message);
}

nib_status nib_read_struct(void *ours, size_t size, const void *theirs, const char *name, nib_error *err) {
    enum { LARGEST_STRUCT = 4096 };
    if (!theirs)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the %s is NULL", name);
    size_t given;
    memcpy(&given, theirs, sizeof given);
    if (given <= sizeof given || given > LARGEST_STRUCT || given % sizeof(uint32_t) != 0)
        return nib_fail(err, NIB_BAD_ARGUMENT, "struct_size is %zu, needs to be sizeof(%s)", given, name);
    for (size_t i = size; i < given; i++)
        if (((const unsigned char *)theirs)[i] != 0)
            return nib_fail(err, NIB_UNSUPPORTED, "the %s sets members that nibble %s does not have", name,
                            nib_version());
    memset(ours, 0, size);
    memcpy(ours, theirs, NIB_MIN(size, given));
    memcpy(ours, &size, sizeof size);
    return NIB_OK;
}

const char *nib_version(void) {
    return NIB_VERSION;
}
