#include "chat/json_text.h"

#include "base/error.h"

nib_status nib_json_text_parse(nib_json_budget *budget, nib_chars text, const char *name, nib_json **parsed,
                               const nib_json **value, nib_error *err) {
    *parsed = NULL;
    size_t start = 0, end = text.length;
    while (start < end && (uint8_t)text.bytes[start] <= ' ')
        start++;
    while (start < end && (uint8_t)text.bytes[end - 1] <= ' ')
        end--;
    // The parser wants an object or an array, and a schema may be one of these.
    bool is_true = nib_chars_are(nib_chars_cut(text, start, end), "true");
    bool is_boolean = is_true || nib_chars_are(nib_chars_cut(text, start, end), "false");
    if (is_boolean)
        text = nib_chars_of(is_true ? "[true]" : "[false]");
    nib_status status = nib_json_parse_within(budget, text.bytes, text.length, name, parsed, err);
    *value = is_boolean ? nib_json_at(*parsed, 0) : *parsed;
    status = status == NIB_BAD_FILE ? NIB_BAD_ARGUMENT : status;
    if (status && err)
        err->status = status;
    return status;
}
