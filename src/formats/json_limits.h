// Parsing JSON that comes from a file. A parsed value takes up to three hundred times the memory of its text, so
// the text is measured first.
#ifndef NIB_FORMATS_JSON_LIMITS_H
#define NIB_FORMATS_JSON_LIMITS_H

#include "base/json.h"

enum {
    NIB_JSON_MAX_DEPTH = 64,
    NIB_JSON_MAX_ITEMS = 1 << 22, // in one array or object
    NIB_JSON_MAX_TEXT = 8 << 20,  // the bytes of one key, string or number
};

// Objects, which cost the most, also count as values.
typedef struct nib_json_size {
    size_t bytes, values, objects;
} nib_json_size;

// Texts that may be in memory together share one.
typedef struct nib_json_budget {
    nib_json_size limit, used;
} nib_json_budget;

// As nib_json_parse, for a text that is within the limits above and what is left of `budget`.
nib_status nib_json_parse_within(nib_json_budget *budget, const char *text, size_t length, const char *name,
                                 nib_json **root, nib_error *err);

#endif
