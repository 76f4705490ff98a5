#include "serve/body.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "serve/text_buffer.h"

size_t body_valid_length(const char *bytes, size_t length) {
    size_t at = 0;
    while (at < length) {
        utf8proc_int32_t point;
        utf8proc_ssize_t size =
            (unsigned char)bytes[at] < 0x80
                ? 1
                : utf8proc_iterate((const utf8proc_uint8_t *)bytes + at, (utf8proc_ssize_t)(length - at), &point);
        if (size < 0)
            break;
        at += (size_t)size;
    }
    return at;
}

json_object *body_string(const char *bytes, size_t length, const char *prefix) {
    if (body_valid_length(bytes, length) == length)
        return json_bytes(bytes, length);
    text_buffer escaped = {0};
    bool is_whole = text_add(&escaped, prefix);
    for (size_t i = 0; is_whole && i < length; i++) {
        char piece[sizeof "\\xff"];
        int size = snprintf(piece, sizeof piece, bytes[i] & 0x80 ? "\\x%02x" : "%c", (unsigned char)bytes[i]);
        is_whole = text_append(&escaped, piece, (size_t)size);
    }
    json_object *string = is_whole ? json_bytes(escaped.bytes, escaped.length) : NULL;
    text_free(&escaped);
    return string;
}

static bool refuse_syntax(const char *problem, size_t at, refusal *why) {
    return refuse(why, BAD_REQUEST, NULL, "the body is not JSON: %s, at byte %zu", problem, at);
}

enum { ESCAPE_SIZE = sizeof "\\u0000" - 1, HIGH_SURROGATE = 0xD800, LOW_SURROGATE = 0xDC00, SURROGATES = 0x400 };

// The value of the \uXXXX that `text` starts with, or -1.
static long code_unit(const char *text) {
    if (text[0] != '\\' || text[1] != 'u')
        return -1;
    char digits[sizeof "0000"] = "";
    memcpy(digits, text + 2, strnlen(text + 2, sizeof digits - 1));
    return strspn(digits, "0123456789abcdefABCDEF") == sizeof digits - 1 ? strtol(digits, NULL, 16) : -1;
}

// json-c takes a surrogate pair for half of one if the character's low 16 bits look like a surrogate, as U+2D800's do.
// So it is given the characters themselves. Returns the new length.
static size_t join_surrogates(char *text) {
    char *out = text;
    for (const char *in = text; *in;) {
        long high = code_unit(in) - HIGH_SURROGATE;
        long low = high >= 0 && high < SURROGATES ? code_unit(in + ESCAPE_SIZE) - LOW_SURROGATE : -1;
        if (low >= 0 && low < SURROGATES) {
            out += utf8proc_encode_char((utf8proc_int32_t)(0x10000 + high * SURROGATES + low), (utf8proc_uint8_t *)out);
            in += 2 * (size_t)ESCAPE_SIZE;
            continue;
        }
        if (in[0] == '\\' && in[1])
            *out++ = *in++;
        *out++ = *in++;
    }
    return (size_t)(out - text);
}

// The place of the quote that closes the string which opens at `at`. *nul gets a \u0000 in the string, or NULL.
static size_t skip_string(char *text, size_t at, size_t length, char **nul) {
    *nul = NULL;
    for (at++; at < length && text[at] != '"'; at += text[at] == '\\' ? 2 : 1)
        if (!*nul && code_unit(text + at) == 0)
            *nul = text + at;
    return at;
}

// A parsed value takes up to three hundred times the memory of its text, so values are counted first. This also refuses
// what json-c allows beyond JSON where that could upset the count: its strict mode, in 0.18, takes only ASCII.
static bool count_values(char *text, size_t length, size_t most_values, refusal *why) {
    static const char replacement[ESCAPE_SIZE] = {'\\', 'u', 'f', 'f', 'f', 'd'};
    char *nul = NULL, previous = 0;
    for (size_t at = 0, values = 0; at < length; at++) {
        char c = text[at];
        if (c == '"')
            at = skip_string(text, at, length, &nul);
        else if (c == '\'' || c == '/' || (previous == ',' && (c == ']' || c == '}')))
            return refuse_syntax("unexpected character", at, why);
        else if (c == ':' && nul) // json-c would cut the key there, and so take "stream\u0000x" for "stream"
            memcpy(nul, replacement, sizeof replacement);
        else if ((c == '[' || c == '{' || c == ',') && ++values > most_values)
            return refuse(why, BAD_REQUEST, NULL, "the body has more than %zu values", most_values);
        if (c > ' ')
            previous = c;
    }
    return true;
}

static bool parse(json_tokener *tokener, const char *text, size_t length, json_object **body, refusal *why) {
    errno = 0;
    *body = json_tokener_parse_ex(tokener, text, (int)length);
    int cause = errno;
    enum json_tokener_error problem = json_tokener_get_error(tokener);
    size_t end = json_tokener_get_parse_end(tokener);
    if (end == length && json_object_is_type(*body, json_type_object))
        return true;
    json_object_put(*body);
    *body = NULL;
    if (cause == ENOMEM)
        return refuse_for_memory(why);
    if (problem == json_tokener_error_depth)
        return refuse(why, BAD_REQUEST, NULL, "the body is nested more than %d deep", MAX_JSON_DEPTH);
    if (problem == json_tokener_success)
        return refuse(why, BAD_REQUEST, NULL, "the body needs to be a JSON object");
    problem = problem == json_tokener_continue ? json_tokener_error_parse_eof : problem;
    return refuse_syntax(json_tokener_error_desc(problem), end, why);
}

bool body_parse(char *text, size_t length, size_t most_values, json_object **body, refusal *why) {
    if (length > INT_MAX)
        return refuse(why, BAD_REQUEST, NULL, "the body is larger than the %d bytes that can be parsed", INT_MAX);
    size_t valid = body_valid_length(text, length);
    if (valid < length)
        return refuse_syntax("it is not UTF-8", valid, why);
    if (strlen(text) < length)
        return refuse_syntax("a NUL byte", strlen(text), why);
    memset(text, ' ', json_skip_mark(text, length));
    if (!count_values(text, length, most_values, why))
        return false;
    length = join_surrogates(text);
    json_tokener *tokener = json_tokener_new_ex(MAX_JSON_DEPTH + 1); // it counts the innermost value as a level
    if (!tokener)
        return refuse_for_memory(why);
    bool is_parsed = parse(tokener, text, length, body, why);
    json_tokener_free(tokener);
    return is_parsed;
}
