// dump_gguf FILE KEY... prints what each accessor of gguf.h answers for each key, as a line of JSON.
#include <inttypes.h>
#include <stdio.h>

#include "formats/gguf/gguf.h"

// As hexadecimal, with the NUL that ends it.
static void print_string(const char *text, size_t length) {
    printf("\"string\": \"");
    for (size_t i = 0; i <= length; i++)
        printf("%02x", (unsigned char)text[i]);
    printf("\", ");
}

static void print_item(const nib_gguf_value *array, size_t index) {
    int64_t integer;
    double number;
    size_t length;
    const char *text = nib_gguf_string_at(array, index, &length);
    printf("%s{", index ? ", " : "");
    if (text)
        print_string(text, length);
    if (nib_gguf_integer_at(array, index, &integer))
        printf("\"integer\": %" PRId64 ", ", integer);
    if (nib_gguf_number_at(array, index, &number))
        printf("\"number\": %.17e, ", number);
    printf("\"index\": %zu}", index);
}

static void print_value(const nib_gguf_value *value) {
    int64_t integer;
    double number;
    bool truth;
    size_t length;
    const char *text = nib_gguf_string(value, &length);
    printf("{");
    if (text)
        print_string(text, length);
    if (nib_gguf_integer(value, &integer))
        printf("\"integer\": %" PRId64 ", ", integer);
    if (nib_gguf_number(value, &number))
        printf("\"number\": %.17e, ", number);
    if (nib_gguf_bool(value, &truth))
        printf("\"bool\": %s, ", truth ? "true" : "false");
    printf("\"items\": [");
    for (size_t i = 0; i <= nib_gguf_count(value); i++) // one past the end, which must have no answer
        print_item(value, i);
    puts("]}");
}

int main(int argc, char **argv) {
    nib_gguf *gguf;
    nib_error err = {0};
    if (argc < 2 || nib_gguf_open(NULL, argv[1], &gguf, &err) != NIB_OK) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    for (int i = 2; i < argc; i++)
        print_value(nib_gguf_get(gguf, argv[i]));
    nib_gguf_close(gguf);
    return 0;
}
