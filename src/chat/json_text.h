// JSON that a caller gives as text: a schema, tools, arguments or variables.
#ifndef NIB_CHAT_JSON_TEXT_H
#define NIB_CHAT_JSON_TEXT_H

#include "formats/json_limits.h"
#include "text/chars.h"

// For all of one request's.
static inline nib_json_budget nib_request_budget(void) {
    return (nib_json_budget){.limit = {.bytes = 16 << 20, .values = 1 << 19, .objects = 1 << 17}};
}

// Takes an object, an array, true or false, and gives NIB_BAD_ARGUMENT for a bad one. Free *parsed, in which *value
// lies.
nib_status nib_json_text_parse(nib_json_budget *budget, nib_chars text, const char *name, nib_json **parsed,
                               const nib_json **value, nib_error *err);

#endif
