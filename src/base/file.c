// The part of file.h that is the same on every system.
#include "base/file.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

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

const char *nib_path_without_dots(const char *path) {
    while (path[0] == '.' && path[1] == '/')
        path += 2;
    return path;
}
