// Reading and making JSON values with json-c, whose own accessors abort on a value of the wrong type.
#ifndef NIB_APPS_COMMON_JSON_H
#define NIB_APPS_COMMON_JSON_H

#include <json-c/json.h>
#include <stdbool.h>

// Parsing a model's file, or the hub's answer, with or without a byte order mark. Both give NULL if it is not JSON, and
// so does the second if the file cannot be read or is larger than `most_bytes`. Free the value with json_object_put.
json_object *json_parse(const char *text, size_t length);
json_object *json_parse_file(const char *path, size_t most_bytes);

// The length of the byte order mark that the text starts with, or 0.
size_t json_skip_mark(const char *text, size_t length);

// Reading. To json-c a null is the null pointer, so it looks the same as a member that is missing. These take that, or
// a value of the wrong type, and then answer NULL, 0 or false.
json_object *json_get(json_object *object, const char *key);
const char *json_get_text(json_object *value); // it ends in NUL, but may hold one too
size_t json_get_length(json_object *string);
bool json_is_text(json_object *value, const char *text);
size_t json_count_items(json_object *array);
json_object *json_get_item(json_object *array, size_t index);

// Making. Here NULL means that memory ran out, and json_null() stands for a null. A function that is given values takes
// them over, and fails if any is NULL, so a whole tree needs only one check.
json_object *json_null(void);
json_object *json_text(const char *text);                  // a null for NULL
json_object *json_bytes(const char *bytes, size_t length); // of UTF-8
json_object *json_integer(uint64_t number);
json_object *json_real(double number); // written with eight digits; a null unless it is finite

// A value that is written as `text`, which is JSON already.
json_object *json_verbatim(const char *text);

typedef struct json_member {
    const char *key;
    json_object *value;
} json_member;

// Both take a list that ends with a key of NULL. Use them through the macros: JSON_OBJECT({"id", json_text(id)}, ...).
json_object *json_make_object(const json_member *members);
bool json_add_members(json_object *object, const json_member *members);
#define JSON_OBJECT(...) json_make_object((const json_member[]){__VA_ARGS__, {0}})
#define JSON_ADD(object, ...) json_add_members(object, (const json_member[]){__VA_ARGS__, {0}})

bool json_append(json_object *array, json_object *item);
json_object *json_array_of(json_object *item);

// The value's text, on one line unless it is `indented`. It lasts until the value changes or is freed.
const char *json_print(json_object *value, bool indented);

#endif
