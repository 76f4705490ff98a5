#include "serve/page.h"

#include <string.h>

// The page may use only its own files and this server, and no other page may frame it. The hash is that of the import
// map in index.html.
const char page_policy[] =
    "default-src 'none'; script-src 'self' 'sha256-gXah7uPnoxBQ6DM67pg5u6xFDaATLWrS1w5QK4YCosg='; "
    "style-src 'self'; img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'";

const page_file *page_find(const char *path) {
    for (const page_file *file = page_files; file->path; file++)
        if (strcmp(file->path, strcmp(path, "/") == 0 ? "/index.html" : path) == 0)
            return file;
    return NULL;
}

const char *page_media_type(const page_file *file) {
    const char *ending = strrchr(file->path, '.');
    if (strcmp(ending, ".html") == 0)
        return "text/html; charset=utf-8";
    return strcmp(ending, ".css") == 0 ? "text/css; charset=utf-8" : "text/javascript; charset=utf-8";
}
