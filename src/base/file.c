// The part of file.h that is the same on every system.
#include "base/file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"

char *nib_path_join(const char *folder, const char *name) {
    size_t length = strlen(folder), size = length + strlen(name) + 2;
    char *path = nib_alloc(size, 1);
    if (path)
        snprintf(path, size, "%s%s%s", folder, length > 0 && folder[length - 1] == '/' ? "" : "/", name);
    return path;
}

#ifdef _WIN32
#define SEPARATORS "/\\:"
#else
#define SEPARATORS "/"
#endif

const char *nib_path_name(const char *path) {
    for (const char *separator; (separator = strpbrk(path, SEPARATORS));)
        path = separator + 1;
    return path;
}

char *nib_path_folder(const char *path) {
    size_t length = (size_t)(nib_path_name(path) - path);
    return length ? nib_copy_text(path, length) : nib_copy_text(".", 1);
}

static nib_status load_open_file(const nib_file *file, size_t limit, char **text, nib_error *err) {
    if (nib_file_size(file) > limit)
        return nib_fail(err, NIB_BAD_FILE, "%s has %" PRIu64 " bytes, more than the limit of %zu", nib_file_path(file),
                        nib_file_size(file), limit);
    *text = nib_alloc(nib_file_size(file) + 1, 1);
    return *text ? nib_file_read(file, 0, *text, (size_t)nib_file_size(file), err) : nib_out_of_memory(err);
}

nib_status nib_file_load(const char *path, size_t limit, char **text, size_t *length, nib_error *err) {
    *text = NULL;
    nib_file *file;
    NIB_TRY(nib_file_open(path, &file, err));
    nib_status status = load_open_file(file, limit, text, err);
    *length = (size_t)nib_file_size(file);
    nib_file_close(file);
    if (status != NIB_OK) {
        free(*text);
        *text = NULL;
    }
    return status;
}
