// Lines from standard input: edited, with a history, if it is a terminal. What is pasted there counts as one line.
#ifndef NIB_APPS_COMMON_LINES_H
#define NIB_APPS_COMMON_LINES_H

#include "common/cli.h"
#include "common/editor.h"

typedef struct line_reader {
    line_editor *editor; // NULL unless standard input is a terminal
    bool dropped;
    char *line;
    size_t capacity;
    char *block;
} line_reader;

// Starts from zeros. The prompt and the echo go to stderr.
nib_status lines_open(line_reader *reader, nib_error *err);
void lines_close(line_reader *reader);

// *line has no line end, lasts until the next call, and is NULL at the end of the input. A line that Ctrl-C or a
// handled signal interrupts comes back empty.
nib_status lines_read(line_reader *reader, const char **line, nib_error *err);

// If *text, which is the end of the last line, opens with """, reads on to the line that ends with """ and sets *text
// to what is between them. In a terminal, Ctrl-C and Ctrl-D drop it all, and set *text to NULL.
nib_status lines_read_block(line_reader *reader, const char **text, nib_error *err);

#endif
