#include "common/input.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/report.h"

enum { MAX_TEXT_BYTES = 1 << 30 };

static nib_status read_all(FILE *file, const char *name, char **text, size_t *length, nib_error *err) {
    for (size_t capacity = 1 << 16; capacity <= MAX_TEXT_BYTES; capacity *= 2) {
        char *grown = realloc(*text, capacity + 1);
        if (!grown)
            return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
        *text = grown;
        memset(grown + *length, 0, capacity + 1 - *length);
        *length += fread(grown + *length, 1, capacity - *length, file);
        if (ferror(file))
            return cli_fail(err, NIB_IO_ERROR, "could not read %s: %s", name, strerror(errno));
        if (feof(file))
            return NIB_OK;
    }
    return cli_fail(err, NIB_UNSUPPORTED, "%s holds 1 GiB or more", name);
}

nib_status cli_read(const char *path, char **text, size_t *length, nib_error *err) {
    *text = NULL;
    *length = 0;
    if (!path)
        return read_all(stdin, "standard input", text, length, err);
    FILE *file = fopen(path, "rb");
    if (!file)
        return cli_fail(err, NIB_IO_ERROR, "cannot open %s: %s", path, strerror(errno));
    nib_status status = read_all(file, path, text, length, err);
    fclose(file);
    return status;
}

nib_status cli_clean_text(char *text, size_t *length, const char *name, nib_error *err) {
    if (strncmp(text, "\xFF\xFE", 2) == 0 || strncmp(text, "\xFE\xFF", 2) == 0)
        return cli_fail(err, NIB_BAD_ARGUMENT, "%s is UTF-16: it needs to be saved as UTF-8", name);
    if (strlen(text) != *length)
        return cli_fail(err, NIB_BAD_ARGUMENT, "%s holds a NUL byte: it needs to be UTF-8 text", name);
    *length = 0;
    for (const char *c = text + (strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0); *c; c++)
        if (c[0] != '\r' || c[1] != '\n')
            text[(*length)++] = *c;
    text[*length] = '\0';
    return NIB_OK;
}
