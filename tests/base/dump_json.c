// Shows the Python tests what the JSON reader makes of each file that is named: a line with the error, or with the
// tree. There a text is in hexadecimal, an object is {"members": [[key, value], ...]}, and a number that is no integer
// is {"real": its exact digits}.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/source.h"
#include "formats/json_limits.h"

enum { LARGEST_FILE = 128 << 20 };

static void print_text(const char *bytes, size_t length) {
    putchar('"');
    for (size_t i = 0; i < length; i++)
        printf("%02x", (unsigned char)bytes[i]);
    putchar('"');
    if (bytes[length] != '\0')
        abort();
}

static void print_value(const nib_json *value);

static void print_members(const nib_json *object) {
    size_t count = 0;
    printf("{\"members\":[");
    for (nib_json_member member = {0}; nib_json_next(object, &member); count++) {
        printf("%s[", count ? "," : "");
        print_text(member.key, member.key_length);
        putchar(',');
        print_value(member.value);
        putchar(']');
        bool has_nul = strlen(member.key) < member.key_length;
        if (!has_nul && nib_json_get(object, member.key) != member.value)
            abort();
    }
    printf("]}");
    if (count != nib_json_count(object))
        abort();
}

static void print_value(const nib_json *value) {
    int64_t integer;
    double real;
    size_t length;
    const char *text = nib_json_string(value, &length);
    if (!value) // a null is not a missing value
        abort();
    if (text) {
        print_text(text, length);
    } else if (nib_json_integer(value, &integer)) {
        printf("%" PRId64, integer);
    } else if (nib_json_number(value, &real)) {
        printf("{\"real\":\"%a\"}", real);
    } else if (nib_json_kind_of(value) == NIB_JSON_OBJECT) {
        print_members(value);
    } else if (nib_json_kind_of(value) == NIB_JSON_ARRAY) {
        putchar('[');
        for (size_t i = 0; i < nib_json_count(value); i++) {
            fputs(i ? "," : "", stdout);
            print_value(nib_json_at(value, i));
        }
        putchar(']');
    } else {
        fputs(nib_json_kind_of(value) == NIB_JSON_NULL ? "null" : nib_json_is_true(value) ? "true" : "false", stdout);
    }
}

int main(int count, char **args) {
    for (int i = 1; i < count; i++) {
        nib_json_budget budget = {.limit = {.bytes = LARGEST_FILE, .values = LARGEST_FILE, .objects = LARGEST_FILE}};
        nib_json *root = NULL;
        nib_error err;
        char *text = NULL;
        size_t length;
        if (nib_file_load(NULL, args[i], LARGEST_FILE, &text, &length, &err) ||
            nib_json_parse_within(&budget, text, length, "it", &root, &err))
            fputs(err.message, stdout);
        else
            print_value(root);
        putchar('\n');
        nib_json_free(root);
        free(text);
    }
    return 0;
}
