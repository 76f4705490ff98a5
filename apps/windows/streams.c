// The calls of posix.h for streams and strings.
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "windows/posix.h"

#undef fclose

enum { CONSOLE_BUFFER_BYTES = 16384 };

// A stream in memory is a temporary file, which Windows keeps in its cache. The thread that opens one closes it.
typedef struct memory_stream {
    FILE *file;
    char **bytes;
    size_t *size;
    struct memory_stream *older;
} memory_stream;

static _Thread_local memory_stream *newest;

FILE *open_memstream(char **bytes, size_t *size) {
    char folder[MAX_PATH + 1], path[MAX_PATH];
    memory_stream *stream = malloc(sizeof *stream);
    bool is_named = stream && GetTempPathA(sizeof folder, folder) && GetTempFileNameA(folder, "nib", 0, path);
    FILE *file = is_named ? fopen(path, "w+bTD") : NULL; // temporary, and deleted when it is closed
    if (!file) {
        free(stream);
        return NULL;
    }
    *stream = (memory_stream){.file = file, .bytes = bytes, .size = size, .older = newest};
    newest = stream;
    *bytes = NULL;
    *size = 0;
    return file;
}

static bool read_back(const memory_stream *stream) {
    long long size = _ftelli64(stream->file);
    *stream->bytes = size >= 0 && fseek(stream->file, 0, SEEK_SET) == 0 ? calloc((size_t)size + 1, 1) : NULL;
    *stream->size = *stream->bytes ? fread(*stream->bytes, 1, (size_t)size, stream->file) : 0;
    return *stream->bytes && *stream->size == (size_t)size;
}

int win_fclose(FILE *file) {
    memory_stream **link = &newest;
    while (*link && (*link)->file != file)
        link = &(*link)->older;
    memory_stream *stream = *link;
    bool is_whole = !stream || read_back(stream);
    if (stream)
        *link = stream->older;
    free(stream);
    return fclose(file) == 0 && is_whole ? 0 : EOF;
}

static HANDLE handle_of(int descriptor) {
    return (HANDLE)_get_osfhandle(descriptor); // NOLINT(*no-int-to-ptr)
}

// Windows' own takes NUL for a terminal.
int win_isatty(int descriptor) {
    DWORD mode;
    return GetConsoleMode(handle_of(descriptor), &mode) != 0;
}

static bool is_console[STDERR_FILENO + 1];

__attribute__((constructor)) static void buffer_consoles(void) {
    for (int descriptor = STDOUT_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if ((is_console[descriptor] = win_isatty(descriptor)))
            setvbuf(descriptor == STDOUT_FILENO ? stdout : stderr, NULL, _IOFBF, CONSOLE_BUFFER_BYTES);
}

int win_shown(FILE *file, int result) {
    if ((file == stdout && is_console[STDOUT_FILENO]) || (file == stderr && is_console[STDERR_FILENO]))
        fflush(file);
    return result;
}

long win_bytes_in_pipe(int descriptor) {
    DWORD count;
    return PeekNamedPipe(handle_of(descriptor), NULL, 0, NULL, &count, NULL) ? (long)count : -1;
}

ssize_t getline(char **line, size_t *capacity, FILE *file) {
    size_t length = 0;
    for (int byte = 0; byte != '\n' && (byte = getc(file)) != EOF;) {
        if (length + 2 > *capacity) {
            char *grown = realloc(*line, 2 * (length + 2));
            if (!grown)
                return -1;
            *line = grown;
            *capacity = 2 * (length + 2);
        }
        (*line)[length++] = (char)byte;
        (*line)[length] = '\0';
    }
    return length ? (ssize_t)length : -1;
}

char *strndup(const char *text, size_t most) {
    size_t length = strnlen(text, most);
    char *copy = calloc(length + 1, 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

char *stpcpy(char *to, const char *from) {
    size_t length = strlen(from);
    return (char *)memcpy(to, from, length + 1) + length;
}
