// base/json.h on json-c, which reads NaN and the infinities, and turns half a surrogate pair into U+FFFD.
//
// Its strict mode is of no use: in 0.18 that refuses large integers, and every string with a character outside ASCII.
// So a few things pass that are not JSON but have one meaning, such as True and 01.
#include "base/json.h"

#include <errno.h>
#include <json-c/json.h>
#include <json-c/json_visit.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/alloc.h"
#include "base/error.h"

// json-c needs some bound on nesting. Callers that read files set a lower one.
enum { DEEPEST_NESTING = 256 };

// json-c's null is the null pointer, which here means that a value is missing. So a null gets this address.
static const max_align_t null_value;

static const nib_json *wrap(const json_object *value) {
    return value ? (const nib_json *)value : (const nib_json *)&null_value;
}

static json_object *unwrap(const nib_json *value) {
    return value == (const nib_json *)&null_value ? NULL : (json_object *)value;
}

static bool has_type(const nib_json *value, json_type type) {
    return json_object_is_type(unwrap(value), type);
}

// json-c misreads two kinds of escape, so it is given their characters as bytes:
// - It takes a surrogate pair for half of one if the character's low 16 bits look like a surrogate, as U+2D800's do.
// - It cuts a key short at \u0000, so that "a\u0000b" would replace "a". It gets a byte that UTF-8 never has, and the
//   NULs are put back afterwards.
#define HIDDEN_NUL '\xFF'
enum { ESCAPE_SIZE = sizeof "\\u0000" - 1, HIGH_SURROGATE = 0xD800, LOW_SURROGATE = 0xDC00, SURROGATES = 0x400 };

// The value of the \uXXXX at `at`, or -1.
static long code_unit_at(const char *text, size_t at, size_t length) {
    if (length - at < ESCAPE_SIZE || text[at] != '\\' || text[at + 1] != 'u')
        return -1;
    char digits[] = {text[at + 2], text[at + 3], text[at + 4], text[at + 5], '\0'};
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

// The place of the first such escape from `at` on, or `length`. *point gets its character.
static size_t find_misread(const char *text, size_t at, size_t length, long *point) {
    for (; at < length; at += text[at] == '\\' ? 2 : 1) {
        *point = text[at] == '\\' ? code_unit_at(text, at, length) : -1;
        if (*point == 0)
            return at;
        long high = *point - HIGH_SURROGATE;
        long low = high >= 0 && high < SURROGATES ? code_unit_at(text, at + ESCAPE_SIZE, length) - LOW_SURROGATE : -1;
        if (low >= 0 && low < SURROGATES) {
            *point = 0x10000 + high * SURROGATES + low;
            return at;
        }
    }
    return length;
}

// Returns a copy of the text, to be freed, and updates *length.
static char *replace_misread(const char *text, size_t *length) {
    char *copy = nib_alloc(*length, 1);
    size_t used = 0;
    for (size_t start = 0; copy && start < *length;) {
        long point;
        size_t end = find_misread(text, start, *length, &point);
        memcpy(copy + used, text + start, end - start);
        used += end - start;
        if (end == *length)
            break;
        if (point)
            used += (size_t)utf8proc_encode_char((utf8proc_int32_t)point, (utf8proc_uint8_t *)copy + used);
        else
            copy[used++] = HIDDEN_NUL;
        start = end + (point ? 2 : 1) * (size_t)ESCAPE_SIZE;
    }
    *length = used;
    return copy;
}

static void restore_string(json_object *string) {
    char *bytes = (char *)json_object_get_string(string);
    for (int i = 0, length = json_object_get_string_len(string); i < length; i++)
        if (bytes[i] == HIDDEN_NUL)
            bytes[i] = '\0';
}

static void free_true_keys(json_object *object, void *true_keys) {
    (void)object;
    json_object_put(true_keys);
}

// The key itself has to stay as it is. The object's user data is a second object, which maps it to the true key.
static bool restore_key(json_object *object, const char *key) {
    if (!json_object_get_userdata(object))
        json_object_set_userdata(object, json_object_new_object(), free_true_keys);
    json_object *true_keys = json_object_get_userdata(object), *true_key = json_object_new_string(key);
    if (!true_keys || !true_key || json_object_object_add(true_keys, key, true_key) != 0) {
        json_object_put(true_key);
        return false;
    }
    restore_string(true_key);
    return true;
}

static int restore_nuls(json_object *value, int flags, json_object *parent, const char *key, size_t *index,
                        void *unused) {
    (void)index, (void)unused;
    if (json_object_is_type(value, json_type_string))
        restore_string(value);
    bool is_done = flags == JSON_C_VISIT_SECOND || !key || !strchr(key, HIDDEN_NUL) || restore_key(parent, key);
    return is_done ? JSON_C_VISIT_RETURN_CONTINUE : JSON_C_VISIT_RETURN_ERROR;
}

static nib_status refuse(const char *name, const char *problem, const char *text, size_t at, nib_error *err) {
    size_t line = 1;
    for (size_t i = 0; i < at; i++)
        line += text[i] == '\n';
    return nib_fail(err, NIB_BAD_FILE, "%s is not valid JSON: %s, on line %zu", name, problem, line);
}

// json-c's own check lets in overlong forms and surrogates, which the tokenizer must never meet.
static nib_status check_utf8(const char *text, size_t length, const char *name, nib_error *err) {
    const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)text;
    for (size_t at = 0; at < length;) {
        utf8proc_int32_t point;
        utf8proc_ssize_t size =
            bytes[at] < 0x80 ? 1 : utf8proc_iterate(bytes + at, (utf8proc_ssize_t)(length - at), &point);
        if (size < 0)
            return refuse(name, "it is not UTF-8", text, at, err);
        if (bytes[at] == '\0')
            return refuse(name, "it has a NUL byte", text, at, err);
        at += (size_t)size;
    }
    return NIB_OK;
}

static nib_status parse(const char *text, size_t length, const char *name, json_object **root, nib_error *err) {
    json_tokener *tokener = json_tokener_new_ex(DEEPEST_NESTING);
    if (!tokener)
        return nib_out_of_memory(err);
    errno = 0;
    json_object *value = json_tokener_parse_ex(tokener, text, (int)length);
    int cause = errno;
    enum json_tokener_error problem = json_tokener_get_error(tokener);
    size_t end = json_tokener_get_parse_end(tokener);
    json_tokener_free(tokener);
    if (end == length &&
        (json_object_is_type(value, json_type_object) || json_object_is_type(value, json_type_array))) {
        *root = value;
        return NIB_OK;
    }
    json_object_put(value);
    if (cause == ENOMEM) // json-c 0.16 has no error of its own for this
        return nib_out_of_memory(err);
    if (problem == json_tokener_success)
        return refuse(name, "it needs to be one object or array", text, end, err);
    problem = problem == json_tokener_continue ? json_tokener_error_parse_eof : problem;
    return refuse(name, json_tokener_error_desc(problem), text, end, err);
}

static nib_status parse_replaced(const char *text, size_t length, const char *name, json_object **root,
                                 nib_error *err) {
    char *copy = replace_misread(text, &length);
    nib_status status = copy ? parse(copy, length, name, root, err) : nib_out_of_memory(err);
    free(copy);
    if (status == NIB_OK && json_c_visit(*root, 0, restore_nuls, NULL) != 0) {
        json_object_put(*root);
        return nib_out_of_memory(err);
    }
    return status;
}

nib_status nib_json_parse(const char *text, size_t length, const char *name, nib_json **root, nib_error *err) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    *root = NULL;
    if (length > INT_MAX)
        return nib_fail(err, NIB_BAD_FILE, "%s goes past the limit of %d bytes of JSON", name, INT_MAX);
    if (length >= strlen(byte_order_mark) && memcmp(text, byte_order_mark, strlen(byte_order_mark)) == 0) {
        text += strlen(byte_order_mark);
        length -= strlen(byte_order_mark);
    }
    NIB_TRY(check_utf8(text, length, name, err));
    json_object *value = NULL;
    long point;
    NIB_TRY(find_misread(text, 0, length, &point) < length ? parse_replaced(text, length, name, &value, err)
                                                           : parse(text, length, name, &value, err));
    *root = (nib_json *)value;
    return NIB_OK;
}

void nib_json_free(nib_json *root) {
    json_object_put(unwrap(root));
}

nib_json_kind nib_json_kind_of(const nib_json *value) {
    static const nib_json_kind kinds[] = {
        [json_type_null] = NIB_JSON_NULL,     [json_type_boolean] = NIB_JSON_BOOL,  [json_type_int] = NIB_JSON_NUMBER,
        [json_type_double] = NIB_JSON_NUMBER, [json_type_string] = NIB_JSON_STRING, [json_type_array] = NIB_JSON_ARRAY,
        [json_type_object] = NIB_JSON_OBJECT,
    };
    return kinds[json_object_get_type(unwrap(value))];
}

bool nib_json_is_true(const nib_json *value) {
    return has_type(value, json_type_boolean) && json_object_get_boolean(unwrap(value));
}

// json-c clamps an integer to the range from INT64_MIN to UINT64_MAX, so those two values may stand for any beyond.
static bool is_clamped(json_object *integer) {
    return json_object_get_int64(integer) == INT64_MIN || json_object_get_uint64(integer) == UINT64_MAX;
}

bool nib_json_integer(const nib_json *value, int64_t *integer) {
    if (!has_type(value, json_type_int) || is_clamped(unwrap(value)) ||
        json_object_get_uint64(unwrap(value)) > INT64_MAX)
        return false;
    *integer = json_object_get_int64(unwrap(value));
    return true;
}

bool nib_json_number(const nib_json *value, double *number) {
    if (nib_json_kind_of(value) != NIB_JSON_NUMBER)
        return false;
    *number = json_object_get_double(unwrap(value));
    if (has_type(value, json_type_int) && is_clamped(unwrap(value)))
        *number = copysign(INFINITY, *number);
    return true;
}

const char *nib_json_string(const nib_json *value, size_t *length) {
    if (length)
        *length = (size_t)json_object_get_string_len(unwrap(value));
    return has_type(value, json_type_string) ? json_object_get_string(unwrap(value)) : NULL;
}

bool nib_json_equals(const nib_json *value, const char *text) {
    size_t length;
    const char *string = nib_json_string(value, &length);
    return string && length == strlen(text) && memcmp(string, text, length) == 0;
}

size_t nib_json_count(const nib_json *value) {
    if (has_type(value, json_type_object))
        return (size_t)json_object_object_length(unwrap(value));
    return has_type(value, json_type_array) ? json_object_array_length(unwrap(value)) : 0;
}

const nib_json *nib_json_at(const nib_json *array, size_t index) {
    if (!has_type(array, json_type_array) || index >= json_object_array_length(unwrap(array)))
        return NULL;
    return wrap(json_object_array_get_idx(unwrap(array), index));
}

const nib_json *nib_json_get(const nib_json *object, const char *key) {
    json_object *value;
    return json_object_object_get_ex(unwrap(object), key, &value) ? wrap(value) : NULL;
}

bool nib_json_next(const nib_json *object, nib_json_member *member) {
    if (!has_type(object, json_type_object))
        return false;
    struct lh_entry *entry =
        member->cursor ? lh_entry_next(member->cursor) : lh_table_head(json_object_get_object(unwrap(object)));
    if (!entry)
        return false;
    const char *key = lh_entry_k(entry);
    *member =
        (nib_json_member){.key = key, .key_length = strlen(key), .value = wrap(lh_entry_v(entry)), .cursor = entry};
    json_object *true_key = json_object_object_get(json_object_get_userdata(unwrap(object)), key);
    if (true_key)
        member->key = json_object_get_string(true_key);
    return true;
}
