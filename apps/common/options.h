// Reading a command's arguments by its table of options, and printing its help.
#ifndef NIB_APPS_COMMON_OPTIONS_H
#define NIB_APPS_COMMON_OPTIONS_H

#include "nibble/base.h"

typedef enum cli_kind {
    CLI_FLAG,   // bool
    CLI_TEXT,   // const char *
    CLI_TEXTS,  // cli_texts: the option may be given several times
    CLI_U32,    // uint32_t
    CLI_U64,    // uint64_t
    CLI_FLOAT,  // float, from 0 up
    CLI_SHARE,  // float, from 0 to 1
    CLI_LIST,   // cli_list: numbers between commas
    CLI_CHOICE, // uint32_t: 1 for the first of the words in `value`, which has "|" between them, and so on
    CLI_GROUP,  // the target is more options
    CLI_EXAMPLE_LINE,
    CLI_RARE_FROM_HERE,
} cli_kind;

typedef struct cli_list {
    uint32_t *items; // to be freed
    size_t count;
} cli_list;

enum { CLI_MOST_TEXTS = 64 };
typedef struct cli_texts {
    const char *items[CLI_MOST_TEXTS];
    size_t count;
} cli_texts;

// A list of options ends with one of all zeros. One with no dash in its name is positional, and optional if in
// brackets. Whole numbers whose value is called N or BYTES may have a unit, as 8k and 1.5G do.
typedef struct cli_option {
    const char *name;
    const char *value; // what the help calls its value
    cli_kind kind;
    void *target;
    const char *help;
} cli_option;

// The help opens with the examples: what follows "nibble COMMAND".
#define CLI_EXAMPLE(arguments) {"", NULL, CLI_EXAMPLE_LINE, NULL, arguments}

// The rest of this list is shown only by --help-all.
#define CLI_RARE {"", NULL, CLI_RARE_FROM_HERE}

// args[0] is the command's name. Returns false, with the status to exit with, after a wrong call or --help.
bool cli_parse(int count, char **args, const cli_option *options, int *status);

#endif
