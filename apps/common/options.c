#include "common/options.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/report.h"
#include "common/spelling.h"

enum { MAX_OPTIONS = 64, MAX_NAME = 48, HELP_COLUMN = 28 };

// One command's table, with its groups opened.
typedef struct command {
    const char *name;
    const cli_option *options[MAX_OPTIONS];
    bool is_rare[MAX_OPTIONS], is_given[MAX_OPTIONS];
    size_t count;
} command;

static void flatten(command *c, const cli_option *options, bool is_rare) {
    for (const cli_option *o = options; o->name && c->count < MAX_OPTIONS; o++) {
        if (o->kind == CLI_RARE_FROM_HERE) {
            is_rare = true;
        } else if (o->kind == CLI_GROUP) {
            flatten(c, o->target, is_rare);
        } else {
            c->is_rare[c->count] = is_rare;
            c->options[c->count++] = o;
        }
    }
}

static bool is_positional(const cli_option *option) {
    return option->name[0] != '-' && option->kind != CLI_EXAMPLE_LINE;
}

static bool takes_units(const cli_option *option) {
    const char *value = option->value ? option->value : "";
    return strcmp(value, "N") == 0 || strcmp(value, "N,...") == 0 || strcmp(value, "BYTES") == 0;
}

// As in GNU's programs, k and KiB are 1024, and kB is 1000. Gives 0 if there is no unit.
static double read_unit(const char *text, const char **end) {
    static const char letters[] = "kmgt";
    const char *letter = *text ? strchr(letters, tolower((unsigned char)*text)) : NULL;
    if (!letter)
        return 0;
    bool is_decimal = tolower((unsigned char)text[1]) == 'b';
    *end = text + (is_decimal ? strlen("kB") : strncasecmp(text + 1, "ib", 2) == 0 ? strlen("KiB") : strlen("k"));
    return pow(is_decimal ? 1000 : 1024, (double)(letter - letters + 1));
}

// Digits alone: strtoull would take a sign and spaces.
static bool read_number(const cli_option *option, const char *text, uint64_t most, uint64_t *number, const char **end) {
    if (*text < '0' || *text > '9')
        return false;
    const char *after_digits = text + strspn(text, "0123456789.");
    double unit = takes_units(option) ? read_unit(after_digits, end) : 0;
    if (unit > 0) {
        char *after_number;
        double value = round(strtod(text, &after_number) * unit);
        bool is_valid = after_number == after_digits && value < (double)most;
        *number = is_valid ? (uint64_t)value : 0;
        return is_valid;
    }
    errno = 0;
    *number = strtoull(text, (char **)end, 10);
    return errno == 0 && *number <= most;
}

static bool read_list(const cli_option *option, const char *text) {
    cli_list *list = option->target;
    free(list->items);
    *list = (cli_list){calloc(strlen(text) / 2 + 1, sizeof *list->items), 0};
    for (uint64_t number; list->items && read_number(option, text + strspn(text, " "), UINT32_MAX, &number, &text);
         text++) {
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
        if (!read_number(option, text, UINT32_MAX, &number, &end) || *end)
            return takes_units(option) ? "a whole number from 0 to 4294967295, such as 500 or 8k"
                                       : "a whole number from 0 to 4294967295";
        *(uint32_t *)option->target = (uint32_t)number;
        return NULL;
    case CLI_U64:
        if (read_number(option, text, UINT64_MAX, option->target, &end) && !*end)
            return NULL;
        return takes_units(option) ? "a whole number from 0 up, such as 500 or 1G" : "a whole number from 0 up";
    case CLI_FLOAT:
    case CLI_SHARE: {
        float value = *(float *)option->target = strtof(text, (char **)&end);
        if (end != text && !*end && value >= 0 && value <= (option->kind == CLI_SHARE ? 1 : 1e6F))
            return NULL;
        return option->kind == CLI_SHARE ? "a number from 0 to 1" : "a number from 0 to 1000000";
    }
    case CLI_LIST:
        return read_list(option, text) ? NULL : "whole numbers with commas between them";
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

static void print_help(const command *c, bool shows_all) {
    printf("Usage: nibble %s", c->name);
    for (size_t i = 0; i < c->count; i++)
        if (is_positional(c->options[i]))
            printf(" %s", c->options[i]->name);
    printf(" [OPTIONS]\n");
    for (size_t i = 0; i < c->count; i++)
        if (c->options[i]->kind == CLI_EXAMPLE_LINE)
            printf("Example: nibble %s%s%s\n", c->name, *c->options[i]->help ? " " : "", c->options[i]->help);
    putchar('\n');
    size_t hidden = 0;
    for (size_t i = 0; i < c->count; i++) {
        const cli_option *option = c->options[i];
        if (c->is_rare[i] && !shows_all) {
            hidden++;
        } else if (option->kind != CLI_EXAMPLE_LINE) {
            int width = printf("  %s %s", option->name, option->value ? option->value : "");
            printf("%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 1, "", option->help);
        }
    }
    if (hidden)
        printf("\n'nibble %s --help-all' lists %zu more options, which limit the device.\n", c->name, hidden);
}

// The index of the option or positional argument of that name, or c->count.
static size_t find(const command *c, const char *name) {
    for (size_t i = 0; name && i < c->count; i++) {
        const char *own = c->options[i]->name + (c->options[i]->name[0] == '[');
        if (strcspn(own, "]") == strlen(name) && strncmp(own, name, strlen(name)) == 0)
            return i;
    }
    return c->count;
}

static int refuse_option(const command *c, const char *arg, const char *name) {
    if (cli_foreign_option_advice(name))
        return cli_wrong_call("no such option as '%s': %s", arg, cli_foreign_option_advice(name));
    cli_guess guess = {.typed = name};
    for (size_t i = 0; i < c->count; i++)
        if (c->options[i]->name[0] == '-')
            cli_offer(&guess, c->options[i]->name);
    cli_offer(&guess, "--help");
    if (guess.best)
        return cli_wrong_call("no such option as '%s'; did you mean %s?", arg, guess.best);
    return cli_wrong_call("no such option as '%s'; see 'nibble %s --help'", arg, c->name);
}

// These give GO_ON, or the status to exit with.
enum { GO_ON = -1 };

static int give(command *c, size_t index, const char *value) {
    const cli_option *option = c->options[index];
    const char *wanted = store(option, value);
    c->is_given[index] = true;
    return wanted ? cli_wrong_call("%s is '%s', needs %s", option->name, value, wanted) : GO_ON;
}

// Takes the option at args[*at], and its value.
static int take_option(command *c, int count, char **args, int *at) {
    const char *arg = args[*at], *equals = strchr(arg, '=');
    char name[MAX_NAME];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(arg, "="), arg);
    for (char *underscore; (underscore = strchr(name, '_'));)
        *underscore = '-';
    size_t index = find(c, name);
    index = index < c->count ? index : find(c, cli_own_option_name(name));
    if (index == c->count)
        return refuse_option(c, arg, name);
    if (c->options[index]->kind == CLI_FLAG) {
        *(bool *)c->options[index]->target = true;
        return equals ? cli_wrong_call("%s takes no value", name) : GO_ON;
    }
    if (!equals && *at + 1 == count)
        return cli_wrong_call("%s needs a value", name);
    return give(c, index, equals ? equals + 1 : args[++*at]);
}

// They come last, since an option such as -m may have given one of them. One of the kind CLI_TEXTS takes all the rest.
static int take_positionals(command *c, char **values, size_t count) {
    size_t next = 0;
    for (size_t i = 0; i < c->count; i++) {
        const cli_option *option = c->options[i];
        int status = GO_ON;
        while (is_positional(option) && status == GO_ON && next < count &&
               (!c->is_given[i] || option->kind == CLI_TEXTS))
            status = give(c, i, values[next++]);
        if (status != GO_ON)
            return status;
        if (is_positional(option) && !c->is_given[i] && option->name[0] != '[')
            return cli_wrong_call("%s is missing; see 'nibble %s --help'", option->name, c->name);
    }
    if (next == count)
        return GO_ON;
    return cli_wrong_call("one argument too many: '%s'; %ssee 'nibble %s --help'", values[next],
                          find(c, "PROMPT") < c->count ? "put a prompt in quotes, and " : "", c->name);
}

static int parse(command *c, int count, char **args) {
    char **positionals = args + 1; // They are gathered in the places of arguments that have been read.
    size_t positional_count = 0;
    bool options_ended = false;
    for (int i = 1; i < count; i++) {
        bool asks_for_all = strcmp(args[i], "--help-all") == 0;
        if (options_ended || args[i][0] != '-' || !args[i][1]) {
            positionals[positional_count++] = args[i];
        } else if (strcmp(args[i], "--") == 0) {
            options_ended = true;
        } else if (asks_for_all || strcmp(args[i], "--help") == 0 || strcmp(args[i], "-h") == 0) {
            print_help(c, asks_for_all);
            return 0;
        } else {
            int status = take_option(c, count, args, &i);
            if (status != GO_ON)
                return status;
        }
    }
    return take_positionals(c, positionals, positional_count);
}

bool cli_parse(int count, char **args, const cli_option *options, int *status) {
    command c = {.name = args[0]};
    flatten(&c, options, false);
    *status = parse(&c, count, args);
    return *status == GO_ON;
}
