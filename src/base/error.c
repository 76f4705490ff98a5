#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"

static void drop_cut_character(char *text) {
    size_t end = strlen(text);
    while (end > 0 && ((unsigned char)text[end - 1] & 0xC0) == 0x80)
        end--;
    if (end > 0 && (unsigned char)text[end - 1] >= 0xC0)
        text[end - 1] = '\0';
}

void nib_error_set(nib_error *err, nib_status status, const char *format, ...) {
    if (!err)
        return;
    va_list args;
    va_start(args, format);
    int length = vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    if (length >= (int)sizeof err->message)
        drop_cut_character(err->message);
    for (unsigned char *c = (unsigned char *)err->message; *c; c++) {
        if (c[0] == 0xC2 && c[1] >= 0x80 && c[1] <= 0x9F)
            c[0] = c[1] = '?';
        else if (*c < 0x20 || *c == 0x7F)
            *c = '?';
    }
    err->status = status;
}

void nib_error_prefix(nib_error *err, const char *format, ...) {
    if (!err)
        return;
    char prefix[sizeof err->message / 2];
    va_list args;
    va_start(args, format);
    int length = vsnprintf(prefix, sizeof prefix, format, args);
    va_end(args);
    if (length >= (int)sizeof prefix)
        drop_cut_character(prefix);
    nib_error inner = *err;
    nib_error_set(err, inner.status, "%s: %s", prefix, inner.message);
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
