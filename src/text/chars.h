// Runs of bytes, and UTF-8.
#ifndef NIB_TEXT_CHARS_H
#define NIB_TEXT_CHARS_H

#include <string.h>

#include "base/json.h"

// Borrowed. It may hold NUL, and need not end in one.
typedef struct nib_chars {
    const char *bytes;
    size_t length;
} nib_chars;

// The arguments for "%.*s", cut to suit a message.
#define NIB_QUOTED(chars) (int)nib_utf8_floor(chars, 80), (chars).length ? (chars).bytes : ""

static inline nib_chars nib_chars_of(const char *text) {
    return (nib_chars){text, strlen(text)};
}

static inline nib_chars nib_chars_cut(nib_chars text, size_t start, size_t end) {
    return (nib_chars){start ? text.bytes + start : text.bytes, end - start};
}

static inline bool nib_chars_at(nib_chars text, size_t at, nib_chars part) {
    return part.length <= text.length - at && (!part.length || memcmp(text.bytes + at, part.bytes, part.length) == 0);
}

static inline bool nib_chars_equal(nib_chars a, nib_chars b) {
    return a.length == b.length && nib_chars_at(a, 0, b);
}

static inline bool nib_chars_are(nib_chars text, const char *word) {
    return nib_chars_equal(text, nib_chars_of(word));
}

// The first place from `start` on, or SIZE_MAX. For short parts: it takes the product of the lengths.
static inline size_t nib_chars_find(nib_chars text, size_t start, nib_chars part) {
    for (; start <= text.length; start++)
        if (nib_chars_at(text, start, part))
            return start;
    return SIZE_MAX;
}

// Empty for anything but a string.
static inline nib_chars nib_json_chars(const nib_json *value) {
    size_t length;
    const char *bytes = nib_json_string(value, &length);
    return bytes ? (nib_chars){bytes, length} : nib_chars_of("");
}

// Starts from zeros; free `bytes`.
typedef struct nib_char_buffer {
    char *bytes;
    size_t length, capacity;
} nib_char_buffer;

// These return false if out of memory.
bool nib_append(nib_char_buffer *buffer, nib_chars text);
bool nib_append_repeated(nib_char_buffer *buffer, char byte, size_t count);
bool nib_append_point(nib_char_buffer *buffer, uint32_t point);

static inline nib_chars nib_contents(const nib_char_buffer *buffer) {
    return (nib_chars){buffer->bytes, buffer->length};
}

typedef enum nib_utf8_state { NIB_UTF8_WHOLE, NIB_UTF8_CUT, NIB_UTF8_INVALID } nib_utf8_state;

// Looks at the first character of a text that is not empty. *length gets the bytes that belong to it, at least 1.
nib_utf8_state nib_utf8_scan(nib_chars text, size_t *length);

// Fails with `status` unless all is UTF-8. `name` says in the message what the text is.
nib_status nib_utf8_check(nib_chars text, nib_status status, const char *name, nib_error *err);

// The largest length, up to `limit`, that cuts no character.
size_t nib_utf8_floor(nib_chars text, size_t limit);

// These step over one character of valid UTF-8, and return its code point.
static inline uint32_t nib_utf8_next(const char *bytes, size_t *at) {
    uint32_t point = (uint8_t)bytes[(*at)++];
    if (point < 0x80)
        return point;
    unsigned more = point < 0xE0 ? 1 : point < 0xF0 ? 2 : 3;
    point &= 0x3FU >> more;
    while (more-- > 0)
        point = point << 6 | ((uint8_t)bytes[(*at)++] & 0x3FU);
    return point;
}

uint32_t nib_utf8_previous(const char *bytes, size_t *at);

// Writes up to 4 bytes, and returns how many.
size_t nib_utf8_put(uint32_t point, char *bytes);

// Unicode's White_Space property.
bool nib_is_space(uint32_t point);

#endif
