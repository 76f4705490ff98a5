// Reading settings from the objects of a JSON file.
#ifndef NIB_FORMATS_SAFETENSORS_CONFIG_H
#define NIB_FORMATS_SAFETENSORS_CONFIG_H

#include <math.h>

#include "formats/reader.h"

typedef struct nib_keys {
    const nib_json *object;
    const char *path;
} nib_keys;

// NULL for a null too.
static inline const nib_json *nib_key(const nib_keys *from, const char *key) {
    const nib_json *value = nib_json_get(from->object, key);
    return nib_json_kind_of(value) == NIB_JSON_NULL ? NULL : value;
}

static inline nib_keys nib_keys_in(const nib_keys *from, const char *key) {
    return (nib_keys){nib_key(from, key), from->path};
}

// For messages.
static inline const char *nib_spelling(const nib_json *value) {
    const char *text = nib_json_string(value, NULL);
    return text ? text : "?";
}

// NaN if the value is no number.
static inline double nib_number_or(const nib_keys *from, const char *key, double fallback) {
    const nib_json *value = nib_key(from, key);
    double number;
    return !value ? fallback : nib_json_number(value, &number) ? number : NAN;
}

static inline nib_status nib_key_count(const nib_keys *from, const char *key, double fallback, uint32_t limit,
                                       uint32_t *count, nib_error *err) {
    return nib_take_count(nib_number_or(from, key, fallback), limit, key, from->path, count, err);
}

static inline nib_status nib_key_positive(const nib_keys *from, const char *key, double fallback, double *number,
                                          nib_error *err) {
    return nib_take_positive(nib_number_or(from, key, fallback), key, from->path, number, err);
}

nib_status nib_read_config_rope(const nib_keys *config, const nib_family *family, nib_settings *settings,
                                nib_error *err);

// Finds the scheme of a quantized folder, and checks its settings.
nib_status nib_read_scheme(nib_checkpoint *checkpoint, const nib_keys *config, nib_error *err);

// The same, once the tensors are listed, for writers that kept the settings in a file of their own.
nib_status nib_read_older_scheme(nib_checkpoint *checkpoint, const char *folder, nib_error *err);

#endif
