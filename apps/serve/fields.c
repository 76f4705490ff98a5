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

static bool is_instruction(json_object *role) {
    return json_is_text(role, "system") || json_is_text(role, "developer");
}

static bool has_content(json_object *message) {
    return json_get_text(json_get(message, "content")) || json_count_items(json_get(message, "content"));
}

static bool append_parts(json_object *parts, json_object *content) {
    if (json_get_text(content))
        return json_append(parts, JSON_OBJECT({"type", json_text("text")}, {"text", json_object_get(content)}));
    bool is_whole = true;
    for (size_t i = 0; is_whole && i < json_count_items(content); i++)
        is_whole =
            json_append(parts, json_get_item(content, i) ? json_object_get(json_get_item(content, i)) : json_null());
    return is_whole;
}

bool append_message(json_object *messages, json_object *message) {
    json_object *last = json_get_item(messages, json_count_items(messages) - 1);
    json_object *role = json_get(message, "role"), *last_role = json_get(last, "role");
    bool is_same = (is_instruction(role) && is_instruction(last_role)) ||
                   (json_is_text(role, "user") && json_is_text(last_role, "user"));
    if (!is_same || !has_content(message) || !has_content(last))
        return json_append(messages, message);
    json_object *before = json_object_get(json_get(last, "content"));
    bool is_whole = json_count_items(before) || (JSON_ADD(last, {"content", json_object_new_array()}) &&
                                                 append_parts(json_get(last, "content"), before));
    is_whole = is_whole && append_parts(json_get(last, "content"), json_get(message, "content"));
    json_object_put(before);
    json_object_put(message);
    return is_whole;
}
