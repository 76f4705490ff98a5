// How values are written: in JSON, or in one of the ways in which models write a tool's arguments.
#ifndef NIB_TEXT_SCHEMA_NOTATION_H
#define NIB_TEXT_SCHEMA_NOTATION_H

#include <stdbool.h>

// Its texts are markup: see nib_markup_next.
typedef struct nib_notation {
    const char *open, *close, *comma; // of an object
    const char *before_key, *after_key, *after_value;
    const char *quotes[2];             // either goes around a string; the second may be NULL
    const char *bare_string_end;       // if strings have no quotes: what they cannot hold
    const struct nib_notation *nested; // of the arrays and objects inside an object, if it is not this one
    bool has_escapes;                  // with a backslash, as in JSON
    bool has_bare_keys, has_sorted_keys;
    bool is_spaced;        // white space may follow a bracket or a comma, and a space a key
    bool has_python_words; // None, True and False as well as JSON's
} nib_notation;

extern const nib_notation nib_json_notation;

#endif
