// Lines from standard input: edited, with a history, if it is a terminal.
#ifndef NIB_APPS_COMMON_LINES_H
#define NIB_APPS_COMMON_LINES_H

#include <histedit.h>

#include "common/cli.h"

typedef struct line_reader {
    EditLine *editor; // NULL unless standard input is a terminal
    History *history;
    bool dropped;
    char *line;
    size_t capacity;
} line_reader;

// Starts from zeros. The prompt and the echo go to stderr.
nib_status lines_open(line_reader *reader, nib_error *err);
void lines_close(line_reader *reader);

// *line has no line end, lasts until the next call, and is NULL at the end of the input. A line that Ctrl-C or a
// handled signal interrupts comes back empty.
nib_status lines_read(line_reader *reader, const char **line, nib_error *err);

#endif
