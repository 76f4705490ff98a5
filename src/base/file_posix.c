#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"

struct nib_file {
    int descriptor;
    uint64_t size;
    char path[];
};

static nib_status fail_with_errno(nib_error *err, const char *verb, const char *path) {
    char reason[128] = "unknown error";
    (void)strerror_r(errno, reason, sizeof reason);
    return nib_fail(err, NIB_IO_ERROR, "cannot %s %s: %s", verb, path, reason);
}

nib_path_kind nib_path_kind_of(const char *path) {
    struct stat info;
    if (stat(path, &info) != 0)
        return errno == ENOENT || errno == ENOTDIR ? NIB_PATH_MISSING : NIB_PATH_FILE;
    return S_ISDIR(info.st_mode) ? NIB_PATH_FOLDER : NIB_PATH_FILE;
}

char *nib_path_join(const char *folder, const char *name) {
    size_t length = strlen(folder), size = length + strlen(name) + 2;
    char *path = nib_alloc(size, 1);
    if (path)
        snprintf(path, size, "%s%s%s", folder, length > 0 && folder[length - 1] == '/' ? "" : "/", name);
    return path;
}

static nib_status wrap_descriptor(int descriptor, const char *path, nib_file **file, nib_error *err) {
    struct stat info;
    if (fstat(descriptor, &info) != 0)
        return fail_with_errno(err, "read", path);
    if (!S_ISREG(info.st_mode))
        return nib_fail(err, NIB_IO_ERROR, "cannot read %s: it is not a regular file", path);
    size_t path_size = strlen(path) + 1;
    *file = nib_alloc(sizeof **file + path_size, 1);
    if (!*file)
        return nib_out_of_memory(err);
    (*file)->descriptor = descriptor;
    (*file)->size = (uint64_t)info.st_size;
    memcpy((*file)->path, path, path_size);
    return NIB_OK;
}

nib_status nib_file_open(const char *path, nib_file **file, nib_error *err) {
    *file = NULL;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return fail_with_errno(err, "open", path);
    nib_status status = wrap_descriptor(descriptor, path, file, err);
    if (status != NIB_OK)
        close(descriptor);
    return status;
}

void nib_file_close(nib_file *file) {
    if (file)
        close(file->descriptor);
    free(file);
}

const char *nib_file_path(const nib_file *file) {
    return file->path;
}

uint64_t nib_file_size(const nib_file *file) {
    return file->size;
}

nib_status nib_file_read(const nib_file *file, uint64_t offset, void *bytes, size_t size, nib_error *err) {
    if (offset > file->size || size > file->size - offset)
        return nib_fail(err, NIB_BAD_FILE, "%s is cut short: it ends at byte %" PRIu64, file->path, file->size);
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(file->descriptor, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (count == 0)
            return nib_fail(err, NIB_BAD_FILE, "%s became shorter while it was being read", file->path);
        if (count < 0 && errno != EINTR)
            return fail_with_errno(err, "read", file->path);
        done += count > 0 ? (size_t)count : 0;
    }
    return NIB_OK;
}

static nib_status load_open_file(const nib_file *file, size_t limit, char **text, nib_error *err) {
    if (file->size > limit)
        return nib_fail(err, NIB_BAD_FILE, "%s has %" PRIu64 " bytes, more than the limit of %zu", file->path,
                        file->size, limit);
    *text = nib_alloc(file->size + 1, 1);
    return *text ? nib_file_read(file, 0, *text, (size_t)file->size, err) : nib_out_of_memory(err);
}

nib_status nib_file_load(const char *path, size_t limit, char **text, size_t *length, nib_error *err) {
    *text = NULL;
    nib_file *file;
    NIB_TRY(nib_file_open(path, &file, err));
    nib_status status = load_open_file(file, limit, text, err);
    *length = (size_t)file->size;
    nib_file_close(file);
    if (status != NIB_OK) {
        free(*text);
        *text = NULL;
    }
    return status;
}
