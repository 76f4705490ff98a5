// The header of a GGUF file, version 2 or 3: its keys and its tensor records. No tensor's bytes are read or checked.
//
// Every accessor takes NULL, a value of the wrong kind or an index out of range, and then answers NULL, 0 or false.
// Whatever it returns lives until nib_gguf_close.
#ifndef NIB_FORMATS_GGUF_GGUF_H
#define NIB_FORMATS_GGUF_GGUF_H

#include "base/source.h"

// The first three are for all the parts of a split file together.
enum {
    NIB_GGUF_MAX_HEADER = 64 << 20, // bytes
    NIB_GGUF_MAX_KEYS = 1 << 16,
    NIB_GGUF_MAX_TENSORS = 1 << 16,
    NIB_GGUF_MAX_ITEMS = 1 << 22, // in one array
    NIB_GGUF_MAX_RANK = 4,
};

typedef struct nib_gguf nib_gguf;
typedef struct nib_gguf_value nib_gguf_value;

typedef struct nib_gguf_tensor {
    const char *name;
    uint32_t type;                    // ggml's number for it
    uint64_t dims[NIB_GGUF_MAX_RANK]; // fastest first; 1 beyond the rank
    uint64_t offset;                  // from the start of the file
} nib_gguf_tensor;

nib_status nib_gguf_open(const nib_source *source, const char *path, nib_gguf **gguf, nib_error *err);
void nib_gguf_close(nib_gguf *gguf);

// Opens the part of a split file that follows `previous`, which is NULL for the first.
nib_status nib_gguf_open_after(const nib_gguf *previous, const nib_source *source, const char *path, nib_gguf **gguf,
                               nib_error *err);

const nib_file *nib_gguf_file(const nib_gguf *gguf);

// Sorted by name. No two have the same.
const nib_gguf_tensor *nib_gguf_tensors(const nib_gguf *gguf, size_t *count);

// NULL if there is no such key.
const nib_gguf_value *nib_gguf_get(const nib_gguf *gguf, const char *key);

// The name of the first key that starts so, or NULL.
const char *nib_gguf_key_under(const nib_gguf *gguf, const char *prefix);

// An integer of any width, if it fits. A number is an integer or a float.
bool nib_gguf_integer(const nib_gguf_value *value, int64_t *integer);
bool nib_gguf_number(const nib_gguf_value *value, double *number);
bool nib_gguf_bool(const nib_gguf_value *value, bool *truth);

// Ends in NUL, but may hold one too, and need not be UTF-8. `length` may be NULL.
const char *nib_gguf_string(const nib_gguf_value *value, size_t *length);
bool nib_gguf_equals(const nib_gguf_value *value, const char *text);

// The items of an array, each in constant time.
size_t nib_gguf_count(const nib_gguf_value *array);
bool nib_gguf_integer_at(const nib_gguf_value *array, size_t index, int64_t *integer);
bool nib_gguf_bool_at(const nib_gguf_value *array, size_t index, bool *truth); // or an integer
bool nib_gguf_number_at(const nib_gguf_value *array, size_t index, double *number);
const char *nib_gguf_string_at(const nib_gguf_value *array, size_t index, size_t *length);

#endif
