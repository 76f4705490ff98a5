#include "chat/transcript.h"

#include "text/grammar/compiler.h"

enum { BITS_PER_BYTE = 6, CONTINUATION = 0x80 };

nib_chars nib_control_bytes(nib_token token, char room[NIB_CONTROL_BYTES]) {
    room[0] = (char)NIB_CONTROL_LEAD;
    for (size_t i = 1; i < NIB_CONTROL_BYTES; i++, token >>= BITS_PER_BYTE)
        room[i] = (char)(CONTINUATION | token % (1 << BITS_PER_BYTE));
    return (nib_chars){room, NIB_CONTROL_BYTES};
}

nib_token nib_control_at(nib_chars text, size_t at) {
    if ((uint8_t)text.bytes[at] != NIB_CONTROL_LEAD)
        return NIB_NO_TOKEN;
    nib_token token = 0;
    for (size_t i = NIB_CONTROL_BYTES - 1; i > 0; i--)
        token = token << BITS_PER_BYTE | ((uint8_t)text.bytes[at + i] ^ CONTINUATION);
    return token;
}

int nib_peek_byte(nib_transcript_reader *r) {
    r->has_hit_end |= r->at == r->text.length;
    return r->at < r->text.length ? (uint8_t)r->text.bytes[r->at] : -1;
}

void nib_skip_symbol(nib_transcript_reader *r) {
    do
        r->at++;
    while (r->at < r->text.length && ((uint8_t)r->text.bytes[r->at] & 0xC0) == CONTINUATION);
}

static bool is_space(int byte) {
    return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

void nib_skip_space(nib_transcript_reader *r) {
    while (is_space(nib_peek_byte(r)))
        r->at++;
}

static bool take(nib_transcript_reader *r, nib_chars markup, bool is_loose) {
    size_t start = r->at;
    for (size_t at = 0; at < markup.length;) {
        if (is_loose && is_space(markup.bytes[at])) {
            at++;
            continue;
        }
        if (is_loose)
            nib_skip_space(r);
        char room[NIB_CONTROL_BYTES];
        int next = nib_peek_byte(r);
        bool may_match = next == NIB_CONTROL_LEAD || next == (uint8_t)markup.bytes[at];
        uint32_t symbol = may_match ? nib_markup_next(r->vocabulary, markup, &at) : 0;
        nib_chars bytes = symbol >= NIB_FIRST_CONTROL ? nib_control_bytes(symbol - NIB_FIRST_CONTROL, room)
                                                      : (nib_chars){room, nib_utf8_put(symbol, room)};
        if (!may_match || !nib_chars_at(r->text, r->at, bytes)) {
            r->at = start;
            return false;
        }
        r->at += bytes.length;
    }
    return true;
}

bool nib_take_markup(nib_transcript_reader *r, nib_chars markup) {
    return take(r, markup, false);
}

bool nib_take_loosely(nib_transcript_reader *r, nib_chars markup) {
    return take(r, markup, true);
}
