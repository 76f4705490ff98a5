#include "serve/text_buffer.h"

#include <stdlib.h>
#include <string.h>

enum { LEAST_CAPACITY = 64 };

bool text_append(text_buffer *text, const char *bytes, size_t length) {
    if (length >= text->capacity - text->length) {
        size_t capacity = text->length + length + text->length / 2 + LEAST_CAPACITY;
        char *grown = realloc(text->bytes, capacity);
        if (!grown)
            return false;
        text->bytes = grown;
        text->capacity = capacity;
    }
    memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
    text->bytes[text->length] = '\0';
    return true;
}

bool text_add(text_buffer *text, const char *string) {
    return string && text_append(text, string, strlen(string));
}

void text_free(text_buffer *text) {
    free(text->bytes);
    *text = (text_buffer){0};
}
