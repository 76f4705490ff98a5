#include "common/lines.h"

#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HISTORY_LINES = 1000 };

static const char *prompt(EditLine *editor) {
    (void)editor;
    return "> ";
}

static unsigned char drop_line(EditLine *editor, int key) {
    (void)key;
    line_reader *reader;
    el_get(editor, EL_CLIENTDATA, &reader);
    reader->dropped = true;
    return CC_EOF;
}

// As a signal, Ctrl-C would be missed whenever it came between two of the editor's reads.
static void make_ctrl_c_a_key(line_reader *reader) {
    el_set(reader->editor, EL_CLIENTDATA, reader);
    el_set(reader->editor, EL_SETTY, "-d", "intr=", "-intr", NULL);
    el_set(reader->editor, EL_ADDFN, "drop-line", "Drop the line", drop_line);
    el_set(reader->editor, EL_BIND, "^C", "drop-line", NULL);
}

nib_status lines_open(line_reader *reader, nib_error *err) {
    if (!isatty(STDIN_FILENO))
        return NIB_OK;
    // libedit drops what the locale cannot spell, and containers often set none.
    if (!setlocale(LC_CTYPE, "") || strcmp(nl_langinfo(CODESET), "UTF-8") != 0)
        setlocale(LC_CTYPE, "C.UTF-8");
    reader->history = history_init();
    reader->editor = el_init("nibble", stdin, stderr, stderr);
    if (!reader->history || !reader->editor)
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    HistEvent event;
    history(reader->history, &event, H_SETSIZE, HISTORY_LINES);
    history(reader->history, &event, H_SETUNIQUE, 1);
    el_set(reader->editor, EL_HIST, history, reader->history);
    el_set(reader->editor, EL_EDITOR, "emacs");
    el_set(reader->editor, EL_PROMPT, prompt);
    el_set(reader->editor, EL_SIGNAL, 1); // restores the terminal before a signal stops or ends the program
    el_source(reader->editor, NULL);
    make_ctrl_c_a_key(reader);
    return NIB_OK;
}

void lines_close(line_reader *reader) {
    if (reader->editor)
        el_end(reader->editor);
    if (reader->history)
        history_end(reader->history);
    free(reader->line);
}

static nib_status fail_to_read(nib_error *err) {
    return cli_fail(err, NIB_IO_ERROR, "could not read standard input: %s", strerror(errno));
}

static nib_status read_edited(line_reader *reader, const char **line, nib_error *err) {
    int count;
    reader->dropped = false;
    const char *typed = el_gets(reader->editor, &count);
    if (!typed) {
        if (count < 0 && errno != EINTR)
            return fail_to_read(err);
        fputc('\n', stderr);
        *line = count < 0 || reader->dropped ? "" : NULL;
        return NIB_OK;
    }
    size_t length = strlen(typed);
    free(reader->line);
    *line = reader->line = strndup(typed, length - (length > 0 && typed[length - 1] == '\n'));
    if (!reader->line)
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    HistEvent event;
    if (**line)
        history(reader->history, &event, H_ENTER, *line);
    return NIB_OK;
}

nib_status lines_read(line_reader *reader, const char **line, nib_error *err) {
    *line = NULL;
    if (reader->editor)
        return read_edited(reader, line, err);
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
