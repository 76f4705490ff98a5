#include "text/stream.h"

#include "base/arith.h"
#include "text/wordpiece.h"

enum { REPLACEMENT = 0xFFFD };

static int hex_digit(char c) {
    return c >= '0' && c <= '9' ? c - '0' : c >= 'A' && c <= 'F' ? c - 'A' + 10 : -1;
}

// The byte that <0xHH> stands for, or -1.
static int byte_of_token(nib_chars spelling) {
    if (spelling.length != 6 || !nib_chars_at(spelling, 0, nib_chars_of("<0x")) || spelling.bytes[5] != '>')
        return -1;
    int high = hex_digit(spelling.bytes[3]), low = hex_digit(spelling.bytes[4]);
    return high < 0 || low < 0 ? -1 : high * 16 + low;
}

// 0 if a character stands for no byte.
static size_t unspell_bytes(nib_chars spelling, char *out) {
    size_t length = 0;
    for (size_t at = 0; at < spelling.length;) {
        int byte = nib_byte_of_point(nib_utf8_next(spelling.bytes, &at));
        if (byte < 0)
            return 0;
        out[length++] = (char)byte;
    }
    return length;
}

static bool clings(nib_chars spelling) {
    static const char *const openings[] = {".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"};
    for (size_t i = 0; i < NIB_COUNT(openings); i++)
        if (nib_chars_at(spelling, 0, nib_chars_of(openings[i])))
            return true;
    return false;
}

static size_t bytes_of_word_piece(nib_chars spelling, bool tidies, char *out) {
    nib_chars prefix = nib_chars_of(NIB_CONTINUATION);
    size_t length = 0;
    if (nib_chars_at(spelling, 0, prefix))
        spelling = nib_chars_cut(spelling, prefix.length, spelling.length);
    else if (!(tidies && clings(spelling)) && spelling.length < NIB_LONGEST_SPELLING)
        out[length++] = ' ';
    memcpy(out + length, spelling.bytes, spelling.length);
    return length + spelling.length;
}

// Writes at most one byte more than the spelling has, and never more than NIB_LONGEST_SPELLING.
static size_t bytes_of_token(const nib_text_stream *stream, nib_token id, char *out) {
    unsigned flags = nib_flags_of(stream->vocabulary, id);
    if (flags == 0 || flags & NIB_TOKEN_CONTROL)
        return 0;
    nib_chars spelling = nib_spelling_of(stream->vocabulary, id);
    if (stream->decoding.word_pieces)
        return bytes_of_word_piece(spelling, stream->decoding.tidies, out);
    int byte = stream->decoding.byte_tokens ? byte_of_token(spelling) : -1;
    if (byte >= 0) {
        out[0] = (char)byte;
        return 1;
    }
    size_t length = stream->decoding.byte_level && flags & NIB_TOKEN_PIECE ? unspell_bytes(spelling, out) : 0;
    if (length > 0)
        return length;
    for (size_t at = 0; at < spelling.length;) {
        uint32_t point = nib_utf8_next(spelling.bytes, &at);
        length += nib_utf8_put(stream->decoding.metaspace && point == NIB_METASPACE_POINT ? ' ' : point, out + length);
    }
    return length;
}

static nib_chars release(nib_text_stream *stream, nib_chars bytes, bool at_end) {
    size_t length = 0, at = 0;
    for (size_t size; at < bytes.length; at += size) {
        nib_utf8_state state = nib_utf8_scan(nib_chars_cut(bytes, at, bytes.length), &size);
        if (state == NIB_UTF8_CUT && !at_end)
            break;
        if (state != NIB_UTF8_WHOLE) {
            length += nib_utf8_put(REPLACEMENT, stream->text + length);
        } else if (stream->started || !stream->decoding.strip_space || bytes.bytes[at] != ' ') {
            memcpy(stream->text + length, bytes.bytes + at, size);
            length += size;
        }
        stream->started = true;
    }
    stream->held = bytes.length - at;
    memmove(stream->bytes, bytes.bytes + at, stream->held);
    stream->text[length] = '\0';
    return (nib_chars){stream->text, length};
}

nib_chars nib_text_stream_push(nib_text_stream *stream, nib_token id) {
    size_t length = stream->held + bytes_of_token(stream, id, stream->bytes + stream->held);
    return release(stream, (nib_chars){stream->bytes, length}, false);
}

nib_chars nib_text_stream_flush(nib_text_stream *stream) {
    nib_chars text = release(stream, (nib_chars){stream->bytes, stream->held}, true);
    stream->started = false;
    return text;
}

nib_chars nib_text_stream_bytes(nib_text_stream *stream, nib_token id) {
    size_t length = bytes_of_token(stream, id, stream->text);
    stream->text[length] = '\0';
    return (nib_chars){stream->text, length};
}
