// JSON as it travels: parsing a request's body within limits, and making strings that a response can hold.
#ifndef NIB_APPS_SERVE_BODY_H
#define NIB_APPS_SERVE_BODY_H

#include "common/json.h"
#include "serve/refusal.h"

enum { MAX_JSON_DEPTH = 64 };

// Gives an object, to be freed with json_object_put. Its strings are valid UTF-8, with U+FFFD for half a surrogate
// pair, and may hold NUL. The text has a NUL after it, and may be changed.
bool body_parse(char *text, size_t length, size_t most_values, json_object **body, refusal *why);

// How many of the first bytes are valid UTF-8.
size_t body_valid_length(const char *bytes, size_t length);

// A JSON string. If the bytes are not UTF-8, it starts with `prefix` and has \xNN for each byte outside ASCII.
json_object *body_string(const char *bytes, size_t length, const char *prefix);

#endif
