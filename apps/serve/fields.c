#include "serve/fields.h"

bool read_flag(json_object *object, const char *key, bool *target, refusal *why) {
    json_object *value = json_get(object, key);
    if (!value)
        return true;
    if (!json_object_is_type(value, json_type_boolean))
        return refuse(why, BAD_REQUEST, key, "'%s' needs to be true or false", key);
    *target = json_object_get_boolean(value);
    return true;
}

bool read_float(json_object *object, const char *key, double least, double most, float *target, refusal *why) {
    json_object *value = json_get(object, key);
    if (!value)
        return true;
    bool is_number = json_object_is_type(value, json_type_double) || json_object_is_type(value, json_type_int);
    double number = json_object_get_double(value);
    if (!(is_number && number >= least && number <= most)) // which a NaN fails too
        return refuse(why, BAD_REQUEST, key, "'%s' needs to be a number from %g to %g", key, least, most);
    *target = (float)number;
    return true;
}

bool read_integer(json_object *object, const char *key, int least, int most, int *target, refusal *why) {
    json_object *value = json_get(object, key);
    if (!value)
        return true;
    int64_t number = json_object_get_int64(value);
    if (!json_object_is_type(value, json_type_int) || number < least || number > most)
        return refuse(why, BAD_REQUEST, key, "'%s' needs to be a whole number from %d to %d", key, least, most);
    *target = (int)number;
    return true;
}

bool read_text(json_object *object, const char *key, const char **target, refusal *why) {
    json_object *value = json_get(object, key);
    if (value && !json_get_text(value))
        return refuse(why, BAD_REQUEST, key, "'%s' needs to be a string", key);
    *target = value ? json_get_text(value) : *target;
    return true;
}

bool copy_field(json_object *from, const char *key, json_object *to, const char *new_key) {
    return !json_get(from, key) || JSON_ADD(to, {new_key, json_object_get(json_get(from, key))});
}

bool copy_fields(json_object *from, const char *const *keys, json_object *to) {
    for (; *keys; keys++)
        if (!copy_field(from, *keys, to, *keys))
            return false;
    return true;
}

bool append_to_field(json_object *object, const char *key, json_object *item) {
    if (!json_get(object, key))
        JSON_ADD(object, {key, json_object_new_array()});
    return json_append(json_get(object, key), item);
}
