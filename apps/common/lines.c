#include "common/lines.h"

#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

enum { HISTORY_LINES = 1000 };

// No person types a key so soon after Enter.
enum { PASTE_MILLISECONDS = 10 };

static const char QUOTES[] = "\"\"\"";
enum { QUOTES_LENGTH = sizeof QUOTES - 1 };

// xterm's "bracketed paste", which most terminals have.
static const char MARK_PASTES[] = "\033[?2004h", STOP_MARKING_PASTES[] = "\033[?2004l", PASTE_START[] = "\033[200~";
static const wchar_t PASTE_END[] = L"\033[201~";

static line_reader *reader_of(EditLine *editor) {
    line_reader *reader;
    el_get(editor, EL_CLIENTDATA, &reader);
    return reader;
}

static const char *prompt(EditLine *editor) {
    return reader_of(editor)->prompt;
}

static bool is_input_waiting(int milliseconds) {
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, milliseconds) > 0;
}

static void insert(EditLine *editor, wchar_t character) {
    el_winsertstr(editor, (wchar_t[]){character, L'\0'});
}

// Nothing in a paste acts as a key. The editor's mode swaps CR and LF, so a CRLF arrives as LF and then CR.
static unsigned char take_paste(EditLine *editor, int key) {
    (void)key;
    size_t matched = 0;
    for (wchar_t next, last = 0; PASTE_END[matched] && el_wgetc(editor, &next) == 1; last = next) {
        if (next != PASTE_END[matched]) {
            for (size_t i = 0; i < matched; i++)
                insert(editor, PASTE_END[i]);
            matched = 0;
        }
        if (next == PASTE_END[matched])
            matched++;
        else if (next != L'\r' || last != L'\n')
            insert(editor, next == L'\r' ? L'\n' : next);
    }
    return CC_REFRESH;
}

// A paste with no marks shows in that more follows its line ends at once. So do lines that were typed during a reply,
// among which a command has to stay one.
static bool is_inside_paste(EditLine *editor) {
    const LineInfoW *line = el_wline(editor);
    if (!is_input_waiting(PASTE_MILLISECONDS))
        return false;
    if (!reader_of(editor)->was_typed_ahead)
        return true;
    wchar_t next[2] = {0};
    if ((line->lastchar > line->buffer && line->buffer[0] == L'/') || el_wgetc(editor, next) != 1)
        return false;
    bool starts_command = reader_of(editor)->has_read_slash = next[0] == L'/';
    if (!starts_command)
        el_wpush(editor, next);
    return !starts_command;
}

static unsigned char take_enter(EditLine *editor, int key) {
    (void)key;
    if (is_inside_paste(editor)) {
        insert(editor, L'\n');
        return CC_REFRESH;
    }
    const LineInfoW *line = el_wline(editor);
    el_cursor(editor, (int)(line->lastchar - line->cursor));
    el_wpush(editor, L"\033\n"); // libedit's own ed-newline, which leaves the cursor below all the text
    return CC_CURSOR;
}

static unsigned char drop_line(EditLine *editor, int key) {
    (void)key;
    line_reader *reader = reader_of(editor);
    reader->dropped = true;
    return CC_EOF;
}

// As a signal, Ctrl-C would be missed whenever it came between two of the editor's reads.
static void make_ctrl_c_a_key(line_reader *reader) {
    el_set(reader->editor, EL_SETTY, "-d", "intr=", "-intr", NULL);
    el_set(reader->editor, EL_ADDFN, "drop-line", "Drop the line", drop_line);
    el_set(reader->editor, EL_BIND, "^C", "drop-line", NULL);
}

static void recognize_pastes(line_reader *reader) {
    const char *terminal = getenv("TERM");
    reader->marks_pastes = isatty(STDERR_FILENO) && terminal && strcmp(terminal, "dumb") != 0;
    el_set(reader->editor, EL_ADDFN, "take-paste", "Insert what is pasted", take_paste);
    el_set(reader->editor, EL_ADDFN, "take-enter", "End the line, unless it is part of a paste", take_enter);
    el_set(reader->editor, EL_BIND, PASTE_START, "take-paste", NULL);
    el_set(reader->editor, EL_BIND, "^J", "take-enter", NULL);
    el_set(reader->editor, EL_BIND, "^M", "take-enter", NULL);
    el_set(reader->editor, EL_BIND, "^[^J", "ed-newline", NULL);
    el_set(reader->editor, EL_BIND, "^I", "ed-insert", NULL);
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
    el_set(reader->editor, EL_CLIENTDATA, reader);
    el_set(reader->editor, EL_HIST, history, reader->history);
    el_set(reader->editor, EL_EDITOR, "emacs");
    el_set(reader->editor, EL_PROMPT, prompt);
    el_set(reader->editor, EL_SIGNAL, 1); // restores the terminal before a signal stops or ends the program
    el_source(reader->editor, NULL);
    make_ctrl_c_a_key(reader);
    recognize_pastes(reader);
    return NIB_OK;
}

void lines_close(line_reader *reader) {
    if (reader->editor)
        el_end(reader->editor);
    if (reader->history)
        history_end(reader->history);
    free(reader->line);
    free(reader->block);
}

static nib_status fail_to_read(nib_error *err) {
    return cli_fail(err, NIB_IO_ERROR, "could not read standard input: %s", strerror(errno));
}

static nib_status read_edited(line_reader *reader, const char **line, nib_error *err) {
    int count;
    reader->dropped = false;
    reader->was_typed_ahead = is_input_waiting(0);
    if (reader->has_read_slash)
        el_push(reader->editor, "/");
    reader->has_read_slash = false;
    if (reader->marks_pastes)
        fputs(MARK_PASTES, stderr);
    const char *typed = el_gets(reader->editor, &count);
    nib_status status = !typed && count < 0 && errno != EINTR ? fail_to_read(err) : NIB_OK;
    if (reader->marks_pastes)
        fputs(STOP_MARKING_PASTES, stderr);
    TRY(status);
    if (!typed) {
        fputc('\n', stderr);
        reader->dropped |= count < 0;
        *line = reader->dropped ? "" : NULL;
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

static nib_status read_line(line_reader *reader, const char *shown, const char **line, nib_error *err) {
    reader->prompt = shown;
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
