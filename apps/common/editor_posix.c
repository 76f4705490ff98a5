// editor.h on libedit.
#include "common/editor.h"

#include <errno.h>
#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#include "common/report.h"

enum { HISTORY_LINES = 1000 };

// No person types a key so soon after Enter.
enum { PASTE_MILLISECONDS = 10 };

// xterm's "bracketed paste", which most terminals have.
static const char MARK_PASTES[] = "\033[?2004h", STOP_MARKING_PASTES[] = "\033[?2004l", PASTE_START[] = "\033[200~";
static const wchar_t PASTE_END[] = L"\033[201~";

struct line_editor {
    EditLine *libedit;
    History *history;
    const char *prompt;
    bool marks_pastes;    // the terminal is asked to put marks around what is pasted
    bool was_typed_ahead; // the line was waiting before its prompt was shown
    bool has_read_slash;  // that starts the next line
    bool dropped;
};

static line_editor *editor_of(EditLine *libedit) {
    line_editor *editor;
    el_get(libedit, EL_CLIENTDATA, &editor);
    return editor;
}

static const char *prompt_of(EditLine *libedit) {
    return editor_of(libedit)->prompt;
}

static bool is_input_waiting(int milliseconds) {
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, milliseconds) > 0;
}

static void insert(EditLine *libedit, wchar_t character) {
    el_winsertstr(libedit, (wchar_t[]){character, L'\0'});
}

// Nothing in a paste acts as a key. The editor's mode swaps CR and LF, so a CRLF arrives as LF and then CR.
static unsigned char take_paste(EditLine *libedit, int key) {
    (void)key;
    size_t matched = 0;
    for (wchar_t next, last = 0; PASTE_END[matched] && el_wgetc(libedit, &next) == 1; last = next) {
        if (next != PASTE_END[matched]) {
            for (size_t i = 0; i < matched; i++)
                insert(libedit, PASTE_END[i]);
            matched = 0;
        }
        if (next == PASTE_END[matched])
            matched++;
        else if (next != L'\r' || last != L'\n')
            insert(libedit, next == L'\r' ? L'\n' : next);
    }
    return CC_REFRESH;
}

// A paste with no marks shows in that more follows its line ends at once. So do lines that were typed during a reply,
// among which a command has to stay one.
static bool is_inside_paste(EditLine *libedit) {
    const LineInfoW *line = el_wline(libedit);
    if (!is_input_waiting(PASTE_MILLISECONDS))
        return false;
    if (!editor_of(libedit)->was_typed_ahead)
        return true;
    wchar_t next[2] = {0};
    if ((line->lastchar > line->buffer && line->buffer[0] == L'/') || el_wgetc(libedit, next) != 1)
        return false;
    bool starts_command = editor_of(libedit)->has_read_slash = next[0] == L'/';
    if (!starts_command)
        el_wpush(libedit, next);
    return !starts_command;
}

static unsigned char take_enter(EditLine *libedit, int key) {
    (void)key;
    if (is_inside_paste(libedit)) {
        insert(libedit, L'\n');
        return CC_REFRESH;
    }
    const LineInfoW *line = el_wline(libedit);
    el_cursor(libedit, (int)(line->lastchar - line->cursor));
    el_wpush(libedit, L"\033\n"); // libedit's own ed-newline, which leaves the cursor below all the text
    return CC_CURSOR;
}

static unsigned char drop_line(EditLine *libedit, int key) {
    (void)key;
    line_editor *editor = editor_of(libedit);
    editor->dropped = true;
    return CC_EOF;
}

// As a signal, Ctrl-C would be missed whenever it came between two of the editor's reads.
static void make_ctrl_c_a_key(line_editor *editor) {
    el_set(editor->libedit, EL_SETTY, "-d", "intr=", "-intr", NULL);
    el_set(editor->libedit, EL_ADDFN, "drop-line", "Drop the line", drop_line);
    el_set(editor->libedit, EL_BIND, "^C", "drop-line", NULL);
}

static void recognize_pastes(line_editor *editor) {
    const char *terminal = getenv("TERM");
    editor->marks_pastes = isatty(STDERR_FILENO) && terminal && strcmp(terminal, "dumb") != 0;
    el_set(editor->libedit, EL_ADDFN, "take-paste", "Insert what is pasted", take_paste);
    el_set(editor->libedit, EL_ADDFN, "take-enter", "End the line, unless it is part of a paste", take_enter);
    el_set(editor->libedit, EL_BIND, PASTE_START, "take-paste", NULL);
    el_set(editor->libedit, EL_BIND, "^J", "take-enter", NULL);
    el_set(editor->libedit, EL_BIND, "^M", "take-enter", NULL);
    el_set(editor->libedit, EL_BIND, "^[^J", "ed-newline", NULL);
    el_set(editor->libedit, EL_BIND, "^I", "ed-insert", NULL);
}

nib_status editor_open(line_editor **opened, nib_error *err) {
    line_editor *editor = *opened = calloc(1, sizeof *editor);
    if (!editor)
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    // libedit drops what the locale cannot spell, and containers often set none.
    if (!setlocale(LC_CTYPE, "") || strcmp(nl_langinfo(CODESET), "UTF-8") != 0)
        setlocale(LC_CTYPE, "C.UTF-8");
    editor->history = history_init();
    editor->libedit = el_init("nibble", stdin, stderr, stderr);
    if (!editor->history || !editor->libedit)
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    HistEvent event;
    history(editor->history, &event, H_SETSIZE, HISTORY_LINES);
    history(editor->history, &event, H_SETUNIQUE, 1);
    el_set(editor->libedit, EL_CLIENTDATA, editor);
    el_set(editor->libedit, EL_HIST, history, editor->history);
    el_set(editor->libedit, EL_EDITOR, "emacs");
    el_set(editor->libedit, EL_PROMPT, prompt_of);
    el_set(editor->libedit, EL_SIGNAL, 1); // restores the terminal before a signal stops or ends the program
    el_source(editor->libedit, NULL);
    make_ctrl_c_a_key(editor);
    recognize_pastes(editor);
    return NIB_OK;
}

void editor_close(line_editor *editor) {
    if (editor && editor->libedit)
        el_end(editor->libedit);
    if (editor && editor->history)
        history_end(editor->history);
    free(editor);
}

nib_status editor_read(line_editor *editor, const char *prompt, char **line, bool *dropped, nib_error *err) {
    int count;
    *line = NULL;
    editor->prompt = prompt;
    editor->dropped = false;
    editor->was_typed_ahead = is_input_waiting(0);
    if (editor->has_read_slash)
        el_push(editor->libedit, "/");
    editor->has_read_slash = false;
    if (editor->marks_pastes)
        fputs(MARK_PASTES, stderr);
    const char *typed = el_gets(editor->libedit, &count);
    int failure = !typed && count < 0 && errno != EINTR ? errno : 0;
    if (editor->marks_pastes)
        fputs(STOP_MARKING_PASTES, stderr);
    if (failure)
        return cli_fail(err, NIB_IO_ERROR, "could not read standard input: %s", strerror(failure));
    *dropped = !typed && (editor->dropped || count < 0);
    if (!typed) {
        fputc('\n', stderr);
        return NIB_OK;
    }
    size_t length = strlen(typed);
    *line = strndup(typed, length - (length > 0 && typed[length - 1] == '\n'));
    if (!*line)
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    HistEvent event;
    if (**line)
        history(editor->history, &event, H_ENTER, *line);
    return NIB_OK;
}
