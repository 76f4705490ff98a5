#include "common/input.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utf8proc.h>

#include "common/report.h"

enum { MAX_TEXT_BYTES = 1 << 30 };

static const char *name_of(const char *path) {
    return strcmp(path, CLI_STDIN) == 0 ? "standard input" : path;
}

static nib_status read_all(FILE *file, const char *name, char **text, size_t *length, nib_error *err) {
    for (size_t capacity = 1 << 16; capacity <= MAX_TEXT_BYTES; capacity *= 2) {
        char *grown = realloc(*text, capacity + 1);
        if (!grown)
            return cli_fail(err, NIB_NO_MEMORY, "out of host memory");
        *text = grown;
        memset(grown + *length, 0, capacity + 1 - *length);
        *length += fread(grown + *length, 1, capacity - *length, file);
        if (ferror(file))
            return cli_fail(err, NIB_IO_ERROR, "could not read %s: %s", name, strerror(errno));
        if (feof(file))
            return NIB_OK;
    }
    return cli_fail(err, NIB_UNSUPPORTED, "%s holds 1 GiB or more", name);
}

nib_status cli_read(const char *path, char **text, size_t *length, nib_error *err) {
    *text = NULL;
    *length = 0;
    if (strcmp(path, CLI_STDIN) == 0)
        return read_all(stdin, name_of(path), text, length, err);
    FILE *file = fopen(path, "rb");
    if (!file)
        return cli_fail(err, NIB_IO_ERROR, "cannot open %s: %s", path, strerror(errno));
    nib_status status = read_all(file, path, text, length, err);
    fclose(file);
    return status;
}

static nib_status check_utf8(const char *text, size_t length, const char *name, nib_error *err) {
    for (size_t at = 0; at < length;) {
        utf8proc_int32_t character;
        utf8proc_ssize_t size =
            utf8proc_iterate((const uint8_t *)text + at, (utf8proc_ssize_t)(length - at), &character);
        if (size < 0)
            return cli_fail(err, NIB_BAD_ARGUMENT, "%s is not valid UTF-8 at byte %zu", name, at);
        at += (size_t)size;
    }
    return NIB_OK;
}

nib_status cli_clean_text(char *text, size_t *length, const char *path, nib_error *err) {
    const char *name = name_of(path);
    if (strncmp(text, "\xFF\xFE", 2) == 0 || strncmp(text, "\xFE\xFF", 2) == 0)
        return cli_fail(err, NIB_BAD_ARGUMENT, "%s is UTF-16: it needs to be saved as UTF-8", name);
    if (strlen(text) != *length)
        return cli_fail(err, NIB_BAD_ARGUMENT, "%s holds a NUL byte: it needs to be UTF-8 text", name);
    TRY(check_utf8(text, *length, name, err));
    *length = 0;
    for (const char *c = text + (strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0); *c; c++)
        if (c[0] != '\r' || c[1] != '\n')
            text[(*length)++] = *c;
    text[*length] = '\0';
    return NIB_OK;
}

nib_status cli_read_text(const char *path, char **text, nib_error *err) {
    size_t length;
    nib_status status = cli_read(path, text, &length, err);
    if (status || !*text)
        return status;
    TRY(cli_clean_text(*text, &length, path, err));
    (*text)[length] = '\0';
    return NIB_OK;
}

bool cli_has_unread_input(void) {
    struct stat info;
    if (fstat(STDIN_FILENO, &info) != 0)
        return false;
    if (S_ISREG(info.st_mode))
        return lseek(STDIN_FILENO, 0, SEEK_CUR) < info.st_size;
#ifdef _WIN32
    return S_ISFIFO(info.st_mode) && win_bytes_in_pipe(STDIN_FILENO) >= 0;
#else
    int waiting = 0;
    if ((S_ISFIFO(info.st_mode) || S_ISSOCK(info.st_mode)) && ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 &&
        waiting > 0)
        return true;
    // A pipe that is empty but still open may have a slow writer. A socket is more often left open by a parent.
    return S_ISFIFO(info.st_mode) && poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) == 0;
#endif
}
