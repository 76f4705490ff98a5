// Reading the keys of a GGUF file that start with its architecture's name.
#ifndef NIB_FORMATS_GGUF_KEYS_H
#define NIB_FORMATS_GGUF_KEYS_H

#include "formats/reader.h"

typedef struct nib_gguf_keys {
    const nib_gguf *gguf;
    const char *architecture, *path;
} nib_gguf_keys;

const nib_gguf_value *nib_gguf_key(const nib_gguf_keys *from, const char *key);

// NaN if the value is no number.
double nib_gguf_number_or(const nib_gguf_keys *from, const char *key, double fallback);

// The same for a key that may also be a list, with a number for each layer.
double nib_gguf_layer_number_or(const nib_gguf_keys *from, const char *key, uint32_t layer, double fallback);

// As nib_take_count and nib_take_positive. A fallback of NaN makes the key required.
nib_status nib_gguf_take_count(const nib_gguf_keys *from, const char *key, double fallback, uint32_t limit,
                               uint32_t *count, nib_error *err);
nib_status nib_gguf_take_positive(const nib_gguf_keys *from, const char *key, double fallback, double *number,
                                  nib_error *err);

// The same for settings that 0 switches off.
nib_status nib_gguf_take_any_count(const nib_gguf_keys *from, const char *key, uint32_t limit, uint32_t *count,
                                   nib_error *err);
nib_status nib_gguf_take_any_number(const nib_gguf_keys *from, const char *key, double fallback, double *number,
                                    nib_error *err);

// Refuses a key that is there with any value but the one that changes nothing.
nib_status nib_gguf_refuse_unless(const nib_gguf_keys *from, const char *key, double neutral, const char *feature,
                                  nib_error *err);

#endif
