#include "base/json.h"

#include <jansson.h>
#include <string.h>

#include "base/error.h"

static json_t *unwrap(const nib_json *value) {
    return (json_t *)value;
}

nib_status nib_json_parse(const char *text, size_t length, const char *name, nib_json **root, nib_error *err) {
    size_t mark = length >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    json_error_t problem;
    *root = (nib_json *)json_loadb(text + mark, length - mark, JSON_ALLOW_NUL, &problem);
    if (*root)
        return NIB_OK;
    // Most of the allocations that can fail in jansson leave no error behind.
    if (!problem.text[0] || json_error_code(&problem) == json_error_out_of_memory)
        return nib_out_of_memory(err);
    return nib_fail(err, NIB_BAD_FILE, "%s is not valid JSON: %s, on line %d", name, problem.text, problem.line);
}

void nib_json_free(nib_json *root) {
    json_decref(unwrap(root));
}

nib_json_kind nib_json_kind_of(const nib_json *value) {
    static const nib_json_kind kinds[] = {
        [JSON_OBJECT] = NIB_JSON_OBJECT,  [JSON_ARRAY] = NIB_JSON_ARRAY, [JSON_STRING] = NIB_JSON_STRING,
        [JSON_INTEGER] = NIB_JSON_NUMBER, [JSON_REAL] = NIB_JSON_NUMBER, [JSON_TRUE] = NIB_JSON_BOOL,
        [JSON_FALSE] = NIB_JSON_BOOL,     [JSON_NULL] = NIB_JSON_NULL,
    };
    return value ? kinds[json_typeof(unwrap(value))] : NIB_JSON_NULL;
}

bool nib_json_is_true(const nib_json *value) {
    return json_is_true(unwrap(value));
}

bool nib_json_integer(const nib_json *value, int64_t *integer) {
    if (!json_is_integer(unwrap(value)))
        return false;
    *integer = json_integer_value(unwrap(value));
    return true;
}

bool nib_json_number(const nib_json *value, double *number) {
    if (!json_is_number(unwrap(value)))
        return false;
    *number = json_number_value(unwrap(value));
    return true;
}

const char *nib_json_string(const nib_json *value, size_t *length) {
    if (length)
        *length = json_string_length(unwrap(value));
    return json_string_value(unwrap(value));
}

bool nib_json_equals(const nib_json *value, const char *text) {
    size_t length;
    const char *string = nib_json_string(value, &length);
    return string && length == strlen(text) && memcmp(string, text, length) == 0;
}

size_t nib_json_count(const nib_json *value) {
    return json_array_size(unwrap(value)) + json_object_size(unwrap(value));
}

const nib_json *nib_json_at(const nib_json *array, size_t index) {
    return (const nib_json *)json_array_get(unwrap(array), index);
}

const nib_json *nib_json_get(const nib_json *object, const char *key) {
    return (const nib_json *)json_object_get(unwrap(object), key);
}

bool nib_json_next(const nib_json *object, nib_json_member *member) {
    void *at =
        member->cursor ? json_object_iter_next(unwrap(object), member->cursor) : json_object_iter(unwrap(object));
    if (!at)
        return false;
    *member = (nib_json_member){.key = json_object_iter_key(at),
                                .key_length = json_object_iter_key_len(at),
                                .value = (const nib_json *)json_object_iter_value(at),
                                .cursor = at};
    return true;
}
