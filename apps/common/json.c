#include "common/json.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { DEEPEST_NESTING = 256 }; // more than the library allows a model's file

size_t json_skip_mark(const char *text, size_t length) {
    static const char mark[] = "\xEF\xBB\xBF";
    return length >= strlen(mark) && memcmp(text, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
}

json_object *json_parse(const char *text, size_t length) {
    json_tokener *tokener = length <= INT_MAX ? json_tokener_new_ex(DEEPEST_NESTING) : NULL;
    if (!tokener)
        return NULL;
    size_t start = json_skip_mark(text, length);
    json_object *value = json_tokener_parse_ex(tokener, text + start, (int)(length - start));
    json_tokener_free(tokener);
    return value;
}

json_object *json_parse_file(const char *path, size_t most_bytes) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return NULL;
    struct stat info;
    bool fits = fstat(fileno(file), &info) == 0 && (uint64_t)info.st_size <= most_bytes;
    char *text = fits ? malloc((size_t)info.st_size + 1) : NULL;
    json_object *value = text ? json_parse(text, fread(text, 1, (size_t)info.st_size, file)) : NULL;
    free(text);
    fclose(file);
    return value;
}

json_object *json_get(json_object *object, const char *key) {
    return json_object_object_get(object, key);
}

const char *json_get_text(json_object *value) {
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;
}

size_t json_get_length(json_object *string) {
    return (size_t)json_object_get_string_len(string);
}

bool json_is_text(json_object *value, const char *text) {
    const char *own = json_get_text(value);
    return own && json_get_length(value) == strlen(text) && strcmp(own, text) == 0;
}

size_t json_count_items(json_object *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

json_object *json_get_item(json_object *array, size_t index) {
    return index < json_count_items(array) ? json_object_array_get_idx(array, index) : NULL;
}

json_object *json_verbatim(const char *text) {
    json_object *value = json_object_new_boolean(0); // any value serves: only its serializer is used
    char *copy = strdup(text);
    if (!value || !copy) {
        json_object_put(value);
        free(copy);
        return NULL;
    }
    json_object_set_serializer(value, json_object_userdata_to_json_string, copy, json_object_free_userdata);
    return value;
}

json_object *json_null(void) {
    return json_verbatim("null");
}

json_object *json_text(const char *text) {
    return text ? json_object_new_string(text) : json_null();
}

json_object *json_bytes(const char *bytes, size_t length) {
    return length < INT_MAX ? json_object_new_string_len(bytes, (int)length) : NULL;
}

json_object *json_integer(uint64_t number) {
    return json_object_new_uint64(number);
}

json_object *json_real(double number) {
    if (!isfinite(number))
        return json_null();
    json_object *value = json_object_new_double(number);
    if (value)
        json_object_set_serializer(value, json_object_double_to_json_string, "%.8g", NULL);
    return value;
}

bool json_add_members(json_object *object, const json_member *members) {
    bool is_whole = object != NULL;
    for (const json_member *member = members; member->key; member++) {
        is_whole = is_whole && member->value && json_object_object_add(object, member->key, member->value) == 0;
        if (!is_whole)
            json_object_put(member->value);
    }
    return is_whole;
}

json_object *json_make_object(const json_member *members) {
    json_object *object = json_object_new_object();
    if (json_add_members(object, members))
        return object;
    json_object_put(object);
    return NULL;
}

bool json_append(json_object *array, json_object *item) {
    if (array && item && json_object_array_add(array, item) == 0)
        return true;
    json_object_put(item);
    return false;
}

json_object *json_array_of(json_object *item) {
    json_object *array = json_object_new_array();
    if (json_append(array, item))
        return array;
    json_object_put(array);
    return NULL;
}

const char *json_print(json_object *value, bool indented) {
    int layout = indented ? JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED : JSON_C_TO_STRING_PLAIN;
    return value ? json_object_to_json_string_ext(value, layout | JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;
}
