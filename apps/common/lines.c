#include "common/lines.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char QUOTES[] = "\"\"\"";
enum { QUOTES_LENGTH = sizeof QUOTES - 1 };

nib_status lines_open(line_reader *reader, nib_error *err) {
    return isatty(STDIN_FILENO) ? editor_open(&reader->editor, err) : NIB_OK;
}

void lines_close(line_reader *reader) {
    editor_close(reader->editor);
    free(reader->line);
    free(reader->block);
}

static nib_status fail_to_read(nib_error *err) {
    return cli_fail(err, NIB_IO_ERROR, "could not read standard input: %s", strerror(errno));
}

static nib_status read_line(line_reader *reader, const char *shown, const char **line, nib_error *err) {
    *line = NULL;
    if (reader->editor) {
        free(reader->line);
        TRY(editor_read(reader->editor, shown, &reader->line, &reader->dropped, err));
        *line = reader->dropped ? "" : reader->line;
        return NIB_OK;
    }
    ssize_t count = getline(&reader->line, &reader->capacity, stdin);
    if (count < 0)
        return feof(stdin) ? NIB_OK : fail_to_read(err);
    size_t length = (size_t)count;
    TRY(cli_clean_text(reader->line, &length, CLI_STDIN, err));
    char *end = strchr(reader->line, '\n');
    if (end)
        *end = '\0';
    *line = reader->line;
    return NIB_OK;
}

nib_status lines_read(line_reader *reader, const char **line, nib_error *err) {
    return read_line(reader, "> ", line, err);
}

// The quotes that end a line, or NULL.
static const char *closing_quotes(const char *line) {
    size_t length = strlen(line);
    while (length > 0 && strchr(" \t\n", line[length - 1]))
        length--;
    bool closes = length >= QUOTES_LENGTH && memcmp(line + length - QUOTES_LENGTH, QUOTES, QUOTES_LENGTH) == 0;
    return closes ? line + length - QUOTES_LENGTH : NULL;
}

static nib_status copy_block(line_reader *reader, const char *line, FILE *block, bool *is_whole, nib_error *err) {
    while (!closing_quotes(line)) {
        fprintf(block, "%s\n", line);
        TRY(read_line(reader, ". ", &line, err));
        if (!line && !reader->editor)
            return cli_fail(err, NIB_BAD_ARGUMENT, "standard input ends inside a message that %s opened", QUOTES);
        if (!line || reader->dropped)
            return NIB_OK;
    }
    fwrite(line, 1, (size_t)(closing_quotes(line) - line), block);
    *is_whole = true;
    return NIB_OK;
}

nib_status lines_read_block(line_reader *reader, const char **text, nib_error *err) {
    if (strncmp(*text, QUOTES, QUOTES_LENGTH) != 0)
        return NIB_OK;
    const char *rest = *text + QUOTES_LENGTH;
    if (strstr(rest, QUOTES) && !closing_quotes(rest)) // such as pasted Python, which opens with its docstring
        return NIB_OK;
    size_t length;
    bool is_whole = false;
    free(reader->block);
    reader->block = NULL;
    FILE *block = open_memstream(&reader->block, &length);
    if (!block)
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    nib_status status = copy_block(reader, rest, block, &is_whole, err);
    bool is_cut = ferror(block);
    if (fclose(block) != 0 || is_cut)
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    // Quotes on lines of their own add no empty lines.
    if (length > 0 && reader->block[length - 1] == '\n')
        reader->block[length - 1] = '\0';
    *text = is_whole ? reader->block + (*reader->block == '\n') : NULL;
    return status;
}
