// The one place that decides which bytes may reach a terminal. The kernels' library links nothing but libc, so this
// checks UTF-8 by itself.
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "nibble/base.h"

// The well-formed sequences of UTF-8 (the Unicode Standard, table 3-7), less the control characters. Any third and
// fourth byte is from 0x80 to 0xBF.
static const struct {
    uint8_t first[2], second[2]; // the least and the greatest value of each
    uint8_t length;
} printable[] = {
    {.first = {0x20, 0x7E}, .length = 1},                         // not C0 or DEL
    {.first = {0xC2, 0xC2}, .second = {0xA0, 0xBF}, .length = 2}, // not C1
    {.first = {0xC3, 0xDF}, .second = {0x80, 0xBF}, .length = 2},
    {.first = {0xE0, 0xE0}, .second = {0xA0, 0xBF}, .length = 3},
    {.first = {0xE1, 0xEC}, .second = {0x80, 0xBF}, .length = 3},
    {.first = {0xED, 0xED}, .second = {0x80, 0x9F}, .length = 3},
    {.first = {0xEE, 0xEF}, .second = {0x80, 0xBF}, .length = 3},
    {.first = {0xF0, 0xF0}, .second = {0x90, 0xBF}, .length = 4},
    {.first = {0xF1, 0xF3}, .second = {0x80, 0xBF}, .length = 4},
    {.first = {0xF4, 0xF4}, .second = {0x80, 0x8F}, .length = 4},
};

static bool is_within(uint8_t byte, const uint8_t range[2]) {
    return byte >= range[0] && byte <= range[1];
}

// The length of the printable character that `bytes` starts with, or 0 if it starts with none.
static size_t printable_length(const uint8_t *bytes, size_t available) {
    static const uint8_t continuation[2] = {0x80, 0xBF};
    for (size_t row = 0; row < NIB_COUNT(printable); row++) {
        if (!is_within(bytes[0], printable[row].first))
            continue;
        for (size_t i = 1; i < printable[row].length; i++)
            if (i == available || !is_within(bytes[i], i == 1 ? printable[row].second : continuation))
                return 0;
        return printable[row].length;
    }
    return 0;
}

size_t nib_escape(char *out, size_t size, const char *text, size_t length) {
    enum { ESCAPE_LENGTH = sizeof "\\x9B" - 1 };
    size_t read = 0, written = 0;
    while (read < length) {
        size_t character = printable_length((const uint8_t *)text + read, length - read);
        size_t needed = character ? character : ESCAPE_LENGTH;
        if (written + needed >= size)
            break;
        if (character)
            memcpy(out + written, text + read, character);
        else
            snprintf(out + written, ESCAPE_LENGTH + 1, "\\x%02X", (unsigned)(uint8_t)text[read]);
        written += needed;
        read += character ? character : 1;
    }
    if (size > 0)
        out[written] = '\0';
    return read;
}
