#include "formats/safetensors/keys.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"

nib_status nib_load_json(nib_checkpoint *checkpoint, const char *path, nib_json **root, nib_error *err) {
    *root = NULL;
    NIB_TRY(nib_refuse_lookalike(checkpoint->source, path, err));
    char *text;
    size_t length;
    NIB_TRY(nib_file_load(checkpoint->source, path, NIB_MAX_JSON_SIZE, &text, &length, err));
    nib_status status = nib_json_parse_within(&checkpoint->json_budget, text, length, path, root, err);
    free(text);
    return status;
}

const nib_json *nib_key(const nib_keys *from, const char *key) {
    const nib_json *value = nib_json_get(from->object, key);
    return nib_json_kind_of(value) == NIB_JSON_NULL ? NULL : value;
}

nib_keys nib_keys_in(const nib_keys *from, const char *key) {
    return (nib_keys){.object = nib_key(from, key), .path = from->path};
}

const char *nib_spelling(const nib_json *value) {
    const char *text = nib_json_string(value, NULL);
    return text ? text : "?";
}

double nib_number_or(const nib_keys *from, const char *key, double fallback) {
    const nib_json *value = nib_key(from, key);
    double number;
    return !value ? fallback : nib_json_number(value, &number) ? number : NAN;
}

bool nib_flag_or(const nib_keys *from, const char *key, bool fallback) {
    const nib_json *value = nib_key(from, key);
    return value ? nib_json_is_true(value) : fallback;
}

nib_status nib_key_count(const nib_keys *from, const char *key, double fallback, uint32_t limit, uint32_t *count,
                         nib_error *err) {
    return nib_take_count(nib_number_or(from, key, fallback), limit, key, from->path, count, err);
}

nib_status nib_key_count_or_zero(const nib_keys *from, const char *key, double fallback, uint32_t limit,
                                 uint32_t *count, nib_error *err) {
    return nib_take_count_or_zero(nib_number_or(from, key, fallback), limit, key, from->path, count, err);
}

nib_status nib_key_positive(const nib_keys *from, const char *key, double fallback, double *number, nib_error *err) {
    return nib_take_positive(nib_number_or(from, key, fallback), key, from->path, number, err);
}

double nib_number_or_none(const nib_keys *from, const char *key, double usual) {
    return nib_number_or(from, key, nib_json_get(from->object, key) ? 0 : usual);
}

bool nib_lists(const nib_json *list, uint32_t number) {
    int64_t item;
    for (size_t i = 0; i < nib_json_count(list) && i < NIB_MAX_LAYERS; i++)
        if (nib_json_integer(nib_json_at(list, i), &item) && item == number)
            return true;
    return false;
}

nib_status nib_need_unset(const nib_keys *from, const char *key, nib_error *err) {
    const nib_json *value = nib_key(from, key);
    nib_json_kind kind = nib_json_kind_of(value);
    if (nib_json_is_true(value) || nib_json_count(value) || kind == NIB_JSON_STRING || kind == NIB_JSON_NUMBER)
        return nib_fail(err, NIB_UNSUPPORTED, "%s sets %s, which nibble does not run", from->path, key);
    return NIB_OK;
}
