#include "text/chars.h"

#include "base/alloc.h"
#include "base/error.h"

bool nib_append(nib_char_buffer *buffer, nib_chars text) {
    if (text.length == 0)
        return true;
    if (!NIB_RESERVE(buffer->bytes, buffer->capacity, buffer->length + text.length))
        return false;
    memcpy(buffer->bytes + buffer->length, text.bytes, text.length);
    buffer->length += text.length;
    return true;
}

bool nib_append_repeated(nib_char_buffer *buffer, char byte, size_t count) {
    if (count == 0)
        return true;
    if (!NIB_RESERVE(buffer->bytes, buffer->capacity, buffer->length + count))
        return false;
    memset(buffer->bytes + buffer->length, byte, count);
    buffer->length += count;
    return true;
}

bool nib_append_point(nib_char_buffer *buffer, uint32_t point) {
    if (!NIB_RESERVE(buffer->bytes, buffer->capacity, buffer->length + 4))
        return false;
    buffer->length += nib_utf8_put(point, buffer->bytes + buffer->length);
    return true;
}

static bool is_continuation(char byte) {
    return ((uint8_t)byte & 0xC0) == 0x80;
}

nib_utf8_state nib_utf8_scan(nib_chars text, size_t *length) {
    uint8_t lead = (uint8_t)text.bytes[0];
    *length = 1;
    if (lead < 0x80)
        return NIB_UTF8_WHOLE;
    if (lead < 0xC2 || lead > 0xF4)
        return NIB_UTF8_INVALID;
    size_t needed = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    // The second byte's range shuts out overlong forms, surrogates and what lies past U+10FFFF.
    int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    for (; *length < needed; ++*length, low = 0x80, high = 0xBF) {
        if (*length == text.length)
            return NIB_UTF8_CUT;
        uint8_t byte = (uint8_t)text.bytes[*length];
        if (byte < low || byte > high)
            return NIB_UTF8_INVALID;
    }
    return NIB_UTF8_WHOLE;
}

nib_status nib_utf8_check(nib_chars text, nib_status status, const char *name, nib_error *err) {
    for (size_t at = 0, length; at < text.length; at += length)
        if (nib_utf8_scan(nib_chars_cut(text, at, text.length), &length) != NIB_UTF8_WHOLE)
            return nib_fail(err, status, "%s is not valid UTF-8: byte 0x%02X at offset %zu starts no whole character",
                            name, (unsigned)(uint8_t)text.bytes[at], at);
    return NIB_OK;
}

size_t nib_utf8_floor(nib_chars text, size_t limit) {
    if (limit >= text.length)
        return text.length;
    while (limit > 0 && is_continuation(text.bytes[limit]))
        limit--;
    return limit;
}

uint32_t nib_utf8_previous(const char *bytes, size_t *at) {
    do
        --*at;
    while (is_continuation(bytes[*at]));
    size_t start = *at;
    return nib_utf8_next(bytes, &start);
}

size_t nib_utf8_put(uint32_t point, char *bytes) {
    static const uint32_t leads[] = {0, 0, 0xC0, 0xE0, 0xF0};
    size_t length = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, point >>= 6)
        bytes[i] = (char)(0x80 | (point & 0x3F));
    bytes[0] = (char)(leads[length] | point);
    return length;
}

bool nib_is_space(uint32_t point) {
    return (point >= '\t' && point <= '\r') || point == ' ' || point == 0x85 || point == 0xA0 || point == 0x1680 ||
           (point >= 0x2000 && point <= 0x200A) || point == 0x2028 || point == 0x2029 || point == 0x202F ||
           point == 0x205F || point == 0x3000;
}
