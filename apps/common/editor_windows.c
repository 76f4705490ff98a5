// editor.h on Windows' console, which edits a line and keeps a history by itself.
#include "common/editor.h"

#define WIN32_LEAN_AND_MEAN
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

#include "common/report.h"

enum { PIECE_LENGTH = 8192, PEEKED_EVENTS = 16, CTRL_D = 4, CTRL_Z = 26 };

struct line_editor {
    wchar_t *text;
    size_t length;
};

nib_status editor_open(line_editor **opened, nib_error *err) {
    *opened = calloc(1, sizeof **opened);
    return *opened ? NIB_OK : cli_fail(err, NIB_NO_MEMORY, "out of host memory");
}

void editor_close(line_editor *editor) {
    if (editor)
        free(editor->text);
    free(editor);
}

static bool is_key_waiting(HANDLE console) {
    INPUT_RECORD events[PEEKED_EVENTS];
    DWORD count = 0;
    PeekConsoleInputW(console, events, PEEKED_EVENTS, &count);
    for (DWORD i = 0; i < count; i++)
        if (events[i].EventType == KEY_EVENT && events[i].Event.KeyEvent.bKeyDown &&
            events[i].Event.KeyEvent.uChar.UnicodeChar)
            return true;
    return false;
}

// A paste shows in that more follows its line ends at once. That says nothing of lines that were typed during a reply.
static nib_status read_wide(line_editor *editor, bool *dropped, nib_error *err) {
    HANDLE console = GetStdHandle(STD_INPUT_HANDLE);
    bool was_typed_ahead = is_key_waiting(console);
    editor->length = 0;
    do {
        wchar_t *grown = realloc(editor->text, (editor->length + PIECE_LENGTH) * sizeof *grown);
        if (!grown)
            return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
        editor->text = grown;
        DWORD count = 0;
        SetLastError(0);
        if (!ReadConsoleW(console, grown + editor->length, PIECE_LENGTH, &count, NULL) || count == 0) {
            *dropped = GetLastError() == 0 || GetLastError() == ERROR_OPERATION_ABORTED;
            editor->length = 0;
            return NIB_OK;
        }
        for (const wchar_t *next = grown + editor->length, *end = next + count; next < end; next++)
            if (*next != L'\r')
                grown[editor->length++] = *next;
    } while (!editor->length || editor->text[editor->length - 1] != L'\n' ||
             (!was_typed_ahead && is_key_waiting(console)));
    return NIB_OK;
}

nib_status editor_read(line_editor *editor, const char *prompt, char **line, bool *dropped, nib_error *err) {
    *line = NULL;
    *dropped = false;
    fputs(prompt, stderr);
    fflush(stderr);
    TRY(read_wide(editor, dropped, err));
    if (editor->length == 0 || editor->text[0] == CTRL_D || editor->text[0] == CTRL_Z) {
        fputc('\n', stderr);
        return NIB_OK;
    }
    editor->text[editor->length - 1] = L'\0';
    int size = WideCharToMultiByte(CP_UTF8, 0, editor->text, -1, NULL, 0, NULL, NULL);
    *line = malloc((size_t)size);
    if (!*line)
        return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
    WideCharToMultiByte(CP_UTF8, 0, editor->text, -1, *line, size, NULL, NULL);
    return NIB_OK;
}
