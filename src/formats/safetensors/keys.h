// Reading settings from the objects of a JSON file. A key whose value is null counts as missing.
#ifndef NIB_FORMATS_SAFETENSORS_KEYS_H
#define NIB_FORMATS_SAFETENSORS_KEYS_H

#include "formats/reader.h"

// Parses a file within the checkpoint's budget for JSON. On failure *root is NULL.
nib_status nib_load_json(nib_checkpoint *checkpoint, const char *path, nib_json **root, nib_error *err);

typedef struct nib_keys {
    const nib_json *object; // may be NULL
    const char *path;       // for messages
} nib_keys;

const nib_json *nib_key(const nib_keys *from, const char *key);
nib_keys nib_keys_in(const nib_keys *from, const char *key);

// A string's text for a message, or "?" for any other value.
const char *nib_spelling(const nib_json *value);

// These give `fallback` if the key is missing. A value that is no number gives NaN.
double nib_number_or(const nib_keys *from, const char *key, double fallback);
bool nib_flag_or(const nib_keys *from, const char *key, bool fallback);

// As nib_take_count and its kin. A fallback of NaN makes the key required.
nib_status nib_key_count(const nib_keys *from, const char *key, double fallback, uint32_t limit, uint32_t *count,
                         nib_error *err);
nib_status nib_key_count_or_zero(const nib_keys *from, const char *key, double fallback, uint32_t limit,
                                 uint32_t *count, nib_error *err);
nib_status nib_key_positive(const nib_keys *from, const char *key, double fallback, double *number, nib_error *err);

// A setting that can be switched off: a missing key gives `usual`, and a null 0.
double nib_number_or_none(const nib_keys *from, const char *key, double usual);

// Whether a list of whole numbers has this one.
bool nib_lists(const nib_json *list, uint32_t number);

// Refuses, by name, a setting that is there and is not false or empty.
nib_status nib_need_unset(const nib_keys *from, const char *key, nib_error *err);

#endif
