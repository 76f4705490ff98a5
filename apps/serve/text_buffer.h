// A run of bytes that grows at its end.
#ifndef NIB_APPS_SERVE_TEXT_BUFFER_H
#define NIB_APPS_SERVE_TEXT_BUFFER_H

#include <stdbool.h>
#include <stddef.h>

// Starts from zeros. After the first append, `bytes` ends in NUL.
typedef struct text_buffer {
    char *bytes;
    size_t length, capacity;
} text_buffer;

// These return false when out of memory. So does text_add for a `string` of NULL, which is how its maker says the same.
bool text_append(text_buffer *text, const char *bytes, size_t length);
bool text_add(text_buffer *text, const char *string);

// Leaves the buffer as it started.
void text_free(text_buffer *text);

#endif
