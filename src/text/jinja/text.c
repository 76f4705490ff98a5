// Building and searching marked text.
#include "text/jinja/text.h"

#include "base/arith.h"

static char *copy_into_room(nib_jinja *j, const char *bytes, size_t length, size_t capacity) {
    char *room = NIB_JINJA_NEW(j, char, capacity);
    return bytes ? memcpy(room, bytes, length) : room;
}

void nib_writer_reserve(nib_jinja *j, nib_writer *writer, size_t more) {
    if (more > j->longest_string - writer->length)
        nib_jinja_fail(j, "it makes a text of more than %zu bytes", j->longest_string);
    if (writer->bytes && writer->length + more <= writer->capacity)
        return;
    writer->capacity = NIB_MAX(writer->length + more, 2 * writer->capacity);
    writer->bytes = copy_into_room(j, writer->bytes, writer->length, writer->capacity);
    if (writer->marks)
        writer->marks = copy_into_room(j, writer->marks, writer->length, writer->capacity);
}

void nib_write_chars(nib_jinja *j, nib_writer *writer, nib_chars text, bool marked) {
    nib_jinja_spend(j, 1);
    if (text.length == 0)
        return;
    nib_writer_reserve(j, writer, text.length);
    memcpy(writer->bytes + writer->length, text.bytes, text.length);
    if (marked) {
        if (!writer->marks)
            writer->marks = NIB_JINJA_NEW(j, char, writer->capacity);
        memset(writer->marks + writer->length, 1, text.length);
    }
    writer->length += text.length;
}

void nib_write(nib_jinja *j, nib_writer *writer, nib_marked_text text) {
    size_t start = writer->length;
    nib_write_chars(j, writer, text.chars, text.marks != NULL);
    if (text.marks && text.chars.length > 0)
        memcpy(writer->marks + start, text.marks, text.chars.length);
}

void nib_write_trusted(nib_jinja *j, nib_writer *writer, const char *text) {
    nib_write_chars(j, writer, nib_chars_of(text), false);
}

void nib_write_repeated(nib_jinja *j, nib_writer *writer, nib_marked_text text, int64_t times) {
    for (; times > 0; times--)
        nib_write(j, writer, text);
}

nib_marked_text nib_written(const nib_writer *writer) {
    return (nib_marked_text){.chars = {writer->bytes ? writer->bytes : "", writer->length}, .marks = writer->marks};
}

// Many templates gather the whole prompt in a variable, with `set ns.text = ns.text + more`. So the writers of the
// latest long results are kept, and a text that ends where one of them ends is continued in place. That changes no
// earlier text, since each has its own length.
nib_marked_text nib_text_join(nib_jinja *j, nib_marked_text a, nib_marked_text b) {
    enum { KEPT = 8, SHORTEST_KEPT = 256 };
    if (!j->joined)
        j->joined = NIB_JINJA_NEW(j, nib_writer, KEPT);
    size_t found = 0;
    while (found < KEPT && (j->joined[found].bytes != a.chars.bytes || j->joined[found].length != a.chars.length ||
                            j->joined[found].marks != a.marks))
        found++;
    nib_writer writer = found < KEPT ? j->joined[found] : (nib_writer){0};
    if (found == KEPT) {
        nib_writer_reserve(j, &writer, a.chars.length + b.chars.length);
        nib_write(j, &writer, a);
    }
    nib_write(j, &writer, b);
    if (writer.length >= SHORTEST_KEPT) {
        memmove(j->joined + 1, j->joined, NIB_MIN(found, KEPT - 1) * sizeof writer);
        j->joined[0] = writer;
    }
    return nib_written(&writer);
}

void nib_write_escaped(nib_jinja *j, nib_writer *writer, nib_marked_text text, nib_escaper *escaper) {
    size_t written = 0;
    nib_jinja_spend_bytes(j, 2 * (uint64_t)text.chars.length);
    for (size_t at = 0; at < text.chars.length;) {
        size_t start = at;
        char escape[NIB_ESCAPE_SIZE] = "";
        escaper(nib_utf8_next(text.chars.bytes, &at), escape);
        if (!escape[0])
            continue;
        nib_write(j, writer, nib_marked_cut(text, written, start));
        nib_write_chars(j, writer, nib_chars_of(escape), text.marks && text.marks[start]);
        written = at;
    }
    nib_write(j, writer, nib_text_from(text, written));
}

bool nib_text_is_marked(nib_jinja *j, nib_marked_text text) {
    nib_jinja_spend_bytes(j, text.chars.length);
    return text.marks && memchr(text.marks, 1, text.chars.length);
}

int64_t nib_text_length(nib_jinja *j, nib_chars text) {
    int64_t length = 0;
    nib_jinja_spend_bytes(j, text.length);
    for (size_t at = 0; at < text.length; length++)
        nib_utf8_next(text.bytes, &at);
    return length;
}

nib_marked_text nib_text_part(nib_jinja *j, nib_marked_text text, int64_t start, int64_t count) {
    size_t at = 0;
    for (; start > 0 && at < text.chars.length; start--)
        nib_utf8_next(text.chars.bytes, &at);
    size_t end = at;
    for (; count > 0 && end < text.chars.length; count--)
        nib_utf8_next(text.chars.bytes, &end);
    nib_jinja_spend_bytes(j, end);
    return nib_marked_cut(text, at, end);
}

static size_t find(nib_jinja *j, nib_chars text, nib_chars part, bool backwards) {
    if (part.length == 0)
        return backwards ? text.length : 0;
    size_t places = part.length <= text.length ? text.length - part.length + 1 : 0, tried = 0, found = SIZE_MAX;
    for (; tried < places && found == SIZE_MAX; tried++) {
        size_t at = backwards ? places - 1 - tried : tried;
        if (text.bytes[at] != part.bytes[0])
            continue;
        nib_jinja_spend_bytes(j, part.length);
        if (nib_chars_at(text, at, part))
            found = at;
    }
    nib_jinja_spend_bytes(j, tried);
    return found;
}

size_t nib_text_find(nib_jinja *j, nib_chars text, nib_chars part) {
    return find(j, text, part, false);
}

size_t nib_text_find_last(nib_jinja *j, nib_chars text, nib_chars part) {
    return find(j, text, part, true);
}

static bool ends_line(uint32_t point) {
    enum { NEXT_LINE = 0x85, LINE_SEPARATOR = 0x2028, PARAGRAPH_SEPARATOR = 0x2029 };
    return nib_is_one_of(point, "\n\r\v\f\x1c\x1d\x1e") || point == NEXT_LINE || point == LINE_SEPARATOR ||
           point == PARAGRAPH_SEPARATOR;
}

nib_marked_text nib_text_take_line(nib_jinja *j, nib_marked_text *text, nib_marked_text *end) {
    size_t length = 0, next = 0;
    while (next < text->chars.length && !ends_line(nib_utf8_next(text->chars.bytes, &next)))
        length = next;
    next += nib_chars_at(text->chars, length, nib_chars_of("\r\n"));
    nib_jinja_spend_bytes(j, 2 * (uint64_t)next);
    nib_marked_text line = nib_marked_cut(*text, 0, length);
    *end = nib_marked_cut(*text, length, next);
    *text = nib_text_from(*text, next);
    return line;
}

static bool is_stripped(nib_jinja *j, nib_chars character, const nib_chars *set) {
    size_t at = 0;
    nib_jinja_spend(j, 1);
    return set ? nib_text_find(j, *set, character) != SIZE_MAX
               : nib_jinja_is_space(nib_utf8_next(character.bytes, &at));
}

nib_marked_text nib_text_strip(nib_jinja *j, nib_marked_text text, const nib_chars *set, nib_text_side sides) {
    size_t start = 0, end = text.chars.length;
    for (size_t next = start; (sides & NIB_SIDE_LEFT) && start < end; start = next) {
        nib_utf8_next(text.chars.bytes, &next);
        if (!is_stripped(j, nib_chars_cut(text.chars, start, next), set))
            break;
    }
    for (size_t last = end; (sides & NIB_SIDE_RIGHT) && start < end; end = last) {
        nib_utf8_previous(text.chars.bytes, &last);
        if (!is_stripped(j, nib_chars_cut(text.chars, last, end), set))
            break;
    }
    return nib_marked_cut(text, start, end);
}
