// Reading the members of a request, and moving them into another.
#ifndef NIB_APPS_SERVE_FIELDS_H
#define NIB_APPS_SERVE_FIELDS_H

#include "common/json.h"
#include "serve/refusal.h"

// These leave *target alone if the key is absent.
bool read_flag(json_object *object, const char *key, bool *target, refusal *why);
bool read_float(json_object *object, const char *key, double least, double most, float *target, refusal *why);
bool read_integer(json_object *object, const char *key, int least, int most, int *target, refusal *why);
bool read_text(json_object *object, const char *key, const char **target, refusal *why);

// These return false when out of memory. What is absent is not copied, and `keys` ends with NULL.
bool copy_field(json_object *from, const char *key, json_object *to, const char *new_key);
bool copy_fields(json_object *from, const char *const *keys, json_object *to);

// Takes over `item`, and starts the array if there is none.
bool append_to_field(json_object *object, const char *key, json_object *item);

// Takes over `message`. Its content joins the last message's if both are the system's or both the user's, since many
// templates refuse or drop a second one.
bool append_message(json_object *messages, json_object *message);

#endif
