#include "common/options.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/report.h"

enum { MAX_OPTIONS = 64 };

static size_t flatten(const cli_option *options, const cli_option **flat, size_t count) {
    for (const cli_option *o = options; o->name && count < MAX_OPTIONS; o++) {
        if (o->kind == CLI_GROUP)
            count = flatten(o->target, flat, count);
        else
            flat[count++] = o;
    }
    return count;
}

// Digits alone: strtoull would take a sign and spaces.
static bool read_number(const char *text, uint64_t most, uint64_t *number, const char **end) {
    if (*text < '0' || *text > '9')
        return false;
    errno = 0;
    *number = strtoull(text, (char **)end, 10);
    return errno == 0 && *number <= most;
}

static bool read_list(const char *text, cli_list *list) {
    free(list->items);
    *list = (cli_list){calloc(strlen(text) / 2 + 1, sizeof *list->items), 0};
    for (uint64_t number; list->items && read_number(text + strspn(text, " "), UINT32_MAX, &number, &text); text++) {
        list->items[list->count++] = (uint32_t)number;
        if (*text != ',')
            return *text == '\0';
    }
    return false;
}

static bool read_choice(const char *text, const char *words, uint32_t *choice) {
    for (*choice = 1; *words; ++*choice) {
        size_t length = strcspn(words, "|");
        if (strlen(text) == length && strncmp(text, words, length) == 0)
            return true;
        words += length + (words[length] == '|');
    }
    return false;
}

// Returns NULL, or what the value should have been.
static const char *store(const cli_option *option, const char *text) {
    const char *end;
    uint64_t number;
    switch (option->kind) {
    case CLI_U32:
        if (!read_number(text, UINT32_MAX, &number, &end) || *end)
            return "a whole number from 0 to 4294967295";
        *(uint32_t *)option->target = (uint32_t)number;
        return NULL;
    case CLI_U64:
        return read_number(text, UINT64_MAX, option->target, &end) && !*end ? NULL : "a whole number from 0 up";
    case CLI_FLOAT:
    case CLI_SHARE: {
        float value = *(float *)option->target = strtof(text, (char **)&end);
        if (end != text && !*end && value >= 0 && value <= (option->kind == CLI_SHARE ? 1 : 1e6F))
            return NULL;
        return option->kind == CLI_SHARE ? "a number from 0 to 1" : "a number from 0 to 1000000";
    }
    case CLI_LIST:
        return read_list(text, option->target) ? NULL : "whole numbers with commas between them";
    case CLI_TEXTS: {
        cli_texts *texts = option->target;
        if (!*text || texts->count == CLI_MOST_TEXTS)
            return *text ? "to be given at most 64 times" : "a value that is not empty";
        texts->items[texts->count++] = text;
        return NULL;
    }
    case CLI_CHOICE:
        return read_choice(text, option->value, option->target) ? NULL : option->value;
    default:
        *(const char **)option->target = text;
        return NULL;
    }
}

static void print_help(const char *command, const cli_option **options, size_t count) {
    printf("Usage: nibble %s", command);
    for (size_t i = 0; i < count; i++)
        if (options[i]->name[0] != '-')
            printf(" %s", options[i]->name);
    printf(" [OPTIONS]\n\n");
    for (size_t i = 0; i < count; i++) {
        int width = printf("  %s %s", options[i]->name, options[i]->value ? options[i]->value : "");
        printf("%*s%s\n", width < 28 ? 28 - width : 1, "", options[i]->help);
    }
}

// The option of that name or, for a length of 0, the next positional one, which is then used up.
static const cli_option *find(const cli_option **options, size_t count, const char *name, size_t length, size_t *next) {
    for (size_t i = length ? 0 : *next; i < count; i++) {
        if (length == 0 && options[i]->name[0] != '-') {
            *next = i + 1;
            return options[i];
        }
        if (length && strlen(options[i]->name) == length && strncmp(options[i]->name, name, length) == 0)
            return options[i];
    }
    return NULL;
}

// Returns -1 to go on.
static int parse(int count, char **args, const cli_option **options, size_t option_count) {
    size_t next_positional = 0;
    bool options_ended = false;
    for (int i = 1; i < count; i++) {
        const char *arg = args[i], *value = arg;
        size_t length = !options_ended && arg[0] == '-' && arg[1] ? strcspn(arg, "=") : 0;
        if (length && strcmp(arg, "--") == 0) {
            options_ended = true;
            continue;
        }
        if (length && (strcmp(arg, "--help") == 0 || strcmp(arg, "-h") == 0)) {
            print_help(args[0], options, option_count);
            return 0;
        }
        const cli_option *option = find(options, option_count, arg, length, &next_positional);
        if (!option)
            return cli_wrong_call("%s '%s'; see 'nibble %s --help'",
                                  length ? "no such option as" : "one argument too many:", arg, args[0]);
        if (option->kind == CLI_FLAG) {
            if (arg[length])
                return cli_wrong_call("%s takes no value", option->name);
            *(bool *)option->target = true;
            continue;
        }
        if (length && !arg[length] && i + 1 == count)
            return cli_wrong_call("%s needs a value", option->name);
        if (length)
            value = arg[length] ? arg + length + 1 : args[++i];
        const char *wanted = store(option, value);
        if (wanted)
            return cli_wrong_call("%s is '%s', needs %s", option->name, value, wanted);
    }
    const cli_option *missing = find(options, option_count, "", 0, &next_positional);
    if (missing && missing->name[0] != '[')
        return cli_wrong_call("%s is missing; see 'nibble %s --help'", missing->name, args[0]);
    return -1;
}

bool cli_parse(int count, char **args, const cli_option *options, int *status) {
    const cli_option *flat[MAX_OPTIONS];
    *status = parse(count, args, flat, flatten(options, flat, 0));
    return *status < 0;
}
