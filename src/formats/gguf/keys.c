#include "formats/gguf/keys.h"

#include <math.h>
#include <stdio.h>

#include "base/error.h"

const nib_gguf_value *nib_gguf_key(const nib_gguf_keys *from, const char *key) {
    char full[NIB_MAX_NAME];
    snprintf(full, sizeof full, "%s.%s", from->architecture, key);
    return nib_gguf_get(from->gguf, full);
}

double nib_gguf_number_or(const nib_gguf_keys *from, const char *key, double fallback) {
    const nib_gguf_value *value = nib_gguf_key(from, key);
    double number;
    return !value ? fallback : nib_gguf_number(value, &number) ? number : NAN;
}

double nib_gguf_layer_number_or(const nib_gguf_keys *from, const char *key, uint32_t layer, double fallback) {
    double number;
    return nib_gguf_number_at(nib_gguf_key(from, key), layer, &number) ? number
                                                                       : nib_gguf_number_or(from, key, fallback);
}

nib_status nib_gguf_take_count(const nib_gguf_keys *from, const char *key, double fallback, uint32_t limit,
                               uint32_t *count, nib_error *err) {
    return nib_take_count(nib_gguf_number_or(from, key, fallback), limit, key, from->path, count, err);
}

nib_status nib_gguf_take_positive(const nib_gguf_keys *from, const char *key, double fallback, double *number,
                                  nib_error *err) {
    return nib_take_positive(nib_gguf_number_or(from, key, fallback), key, from->path, number, err);
}

nib_status nib_gguf_take_any_count(const nib_gguf_keys *from, const char *key, uint32_t limit, uint32_t *count,
                                   nib_error *err) {
    return nib_take_count_or_zero(nib_gguf_number_or(from, key, 0), limit, key, from->path, count, err);
}

nib_status nib_gguf_take_any_number(const nib_gguf_keys *from, const char *key, double fallback, double *number,
                                    nib_error *err) {
    *number = nib_gguf_number_or(from, key, fallback);
    return *number == 0 ? NIB_OK : nib_take_positive(*number, key, from->path, number, err);
}

nib_status nib_gguf_refuse_unless(const nib_gguf_keys *from, const char *key, double neutral, const char *feature,
                                  nib_error *err) {
    double value = nib_gguf_number_or(from, key, neutral);
    if (value != neutral)
        return nib_fail(err, NIB_UNSUPPORTED, "%s uses %s (%s is %g), which nibble does not run", from->path, feature,
                        key, value);
    return NIB_OK;
}
