// The files of the chat page, which are those of bindings/web/page, built in.
#ifndef NIB_APPS_SERVE_PAGE_H
#define NIB_APPS_SERVE_PAGE_H

#include <stddef.h>

typedef struct page_file {
    const char *path;
    const unsigned char *bytes;
    size_t size;
} page_file;

// It ends with one of all zeros.
extern const page_file page_files[];

// The page's Content-Security-Policy.
extern const char page_policy[];

// NULL if the page has no such file.
const page_file *page_find(const char *path);
const char *page_media_type(const page_file *file);

#endif
