#include "formats/json_limits.h"

#include "base/error.h"

static nib_status check(size_t count, size_t limit, const char *what, const char *name, nib_error *err) {
    if (count > limit)
        return nib_fail(err, NIB_BAD_FILE, "%s goes past the limit of %zu %s", name, limit, what);
    return NIB_OK;
}

// A single quote or a comment. The parser would let these pass, and a double quote inside one would upset the counts.
static bool is_extension(int c) {
    return c == '\'' || c == '/';
}

// The place of the next bracket, comma, colon or extension that is outside any string, or `length`.
static size_t next_mark(const char *text, size_t at, size_t length, bool *passed_value) {
    *passed_value = false;
    for (bool in_string = false; at < length; at++) {
        char c = text[at];
        if (in_string && c == '\\')
            at++;
        else if (c == '"')
            in_string = !in_string;
        else if (!in_string &&
                 (c == '[' || c == ']' || c == '{' || c == '}' || c == ',' || c == ':' || is_extension(c)))
            return at;
        *passed_value |= (unsigned char)c > ' ';
    }
    return length;
}

// Syntax is left to the parser, which stops at its first error: up to there, these counts are right.
static nib_status measure(nib_json_budget *budget, const char *text, size_t length, const char *name, nib_error *err) {
    nib_json_size *used = &budget->used;
    size_t depth = 0, items[NIB_JSON_MAX_DEPTH + 1] = {0};
    used->bytes += length;
    NIB_TRY(check(used->bytes, budget->limit.bytes, "bytes of JSON", name, err));
    for (size_t start = 0, at; start < length; start = at + 1) {
        bool passed_value;
        at = next_mark(text, start, length, &passed_value);
        NIB_TRY(check(at - start, NIB_JSON_MAX_TEXT, "bytes in one JSON value", name, err));
        int mark = at < length ? text[at] : 0;
        if (is_extension(mark))
            return nib_fail(err, NIB_BAD_FILE, "%s is not valid JSON: it has a %c outside any string, at byte %zu",
                            name, mark, at);
        bool closes = mark == ']' || mark == '}';
        if (closes && !passed_value && start > 0 && text[start - 1] == ',') // which the parser would let pass too
            return nib_fail(err, NIB_BAD_FILE, "%s is not valid JSON: it has a comma too many, at byte %zu", name,
                            start - 1);
        bool opens = mark == '[' || mark == '{';
        if (opens || (passed_value && mark != ':')) {
            used->objects += mark == '{';
            NIB_TRY(check(used->objects, budget->limit.objects, "JSON objects", name, err));
            NIB_TRY(check(++used->values, budget->limit.values, "JSON values", name, err));
            NIB_TRY(check(++items[depth], NIB_JSON_MAX_ITEMS, "items in one JSON array or object", name, err));
        }
        if (opens) {
            NIB_TRY(check(++depth, NIB_JSON_MAX_DEPTH, "levels of nesting", name, err));
            items[depth] = 0;
        } else if (closes && depth > 0) {
            depth--;
        }
    }
    return NIB_OK;
}

nib_status nib_json_parse_within(nib_json_budget *budget, const char *text, size_t length, const char *name,
                                 nib_json **root, nib_error *err) {
    *root = NULL;
    NIB_TRY(measure(budget, text, length, name, err));
    return nib_json_parse(text, length, name, root, err);
}
