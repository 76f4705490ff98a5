// Reading JSON, behind an interface small enough for another host's parser to stand in.
//
// Whatever Python's json module writes is read, as long as its root is an object or an array:
// - NaN, Infinity and -Infinity are numbers. So is an integer that 64 bits cannot hold, which may read as an infinity.
// - Strings and keys may hold NUL. Half a surrogate pair becomes U+FFFD, so they are always valid UTF-8.
// - A key that is repeated has its last value, at its first place.
//
// Every accessor takes NULL, or a value of the wrong kind, and then answers NULL, 0 or false.
#ifndef NIB_BASE_JSON_H
#define NIB_BASE_JSON_H

#include "nibble/base.h"

typedef struct nib_json nib_json;

typedef enum nib_json_kind {
    NIB_JSON_NULL, // also a missing value
    NIB_JSON_BOOL,
    NIB_JSON_NUMBER,
    NIB_JSON_STRING,
    NIB_JSON_ARRAY,
    NIB_JSON_OBJECT,
} nib_json_kind;

// Skips a byte-order mark. `name` says in a message what was being read.
nib_status nib_json_parse(const char *text, size_t length, const char *name, nib_json **root, nib_error *err);
void nib_json_free(nib_json *root);

nib_json_kind nib_json_kind_of(const nib_json *value);
bool nib_json_is_true(const nib_json *value);
bool nib_json_integer(const nib_json *value, int64_t *integer); // false for one with a point or an exponent
bool nib_json_number(const nib_json *value, double *number);

// Ends in NUL, but may hold one too. `length` may be NULL.
const char *nib_json_string(const nib_json *value, size_t *length);
bool nib_json_equals(const nib_json *value, const char *text);

// The items of an array or the members of an object.
size_t nib_json_count(const nib_json *value);
const nib_json *nib_json_at(const nib_json *array, size_t index);
const nib_json *nib_json_get(const nib_json *object, const char *key);

// Walks an object in the order of its text: for (nib_json_member m = {0}; nib_json_next(object, &m);)
typedef struct nib_json_member {
    const char *key;
    size_t key_length;
    const nib_json *value;
    void *cursor;
} nib_json_member;

bool nib_json_next(const nib_json *object, nib_json_member *member);

#endif
