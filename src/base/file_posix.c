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

struct nib_new_file {
    int descriptor;
    char *path, *temporary; // the second is NULL while there is no such file
};

static nib_status create_temporary(nib_new_file *file, const char *path, nib_error *err) {
    enum { TRIES = 100, SUFFIX_SIZE = 48 };
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return nib_fail(err, NIB_IO_ERROR, "cannot write %s: it is not a regular file", path);
    file->path = exists ? realpath(path, NULL) : strdup(path);
    if (!file->path)
        return fail_with_errno(err, "write", path);
    size_t size = strlen(file->path) + SUFFIX_SIZE;
    char *name = nib_alloc(size, 1);
    if (!name)
        return nib_out_of_memory(err);
    // Not mkstemp: giving its file the usual mode means reading the umask, which is not safe among threads.
    for (int i = 0; i < TRIES; i++) {
        snprintf(name, size, "%s.%ld-%d.part", file->path, (long)getpid(), i);
        file->descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? old.st_mode & 0777 : 0666);
        if (file->descriptor >= 0) {
            file->temporary = name;
            return NIB_OK;
        }
        if (errno != EEXIST)
            break;
    }
    nib_status status = fail_with_errno(err, "write", path);
    free(name);
    return status;
}

nib_status nib_new_file_create(const char *path, nib_new_file **file, nib_error *err) {
    *file = NIB_NEW(nib_new_file, 1);
    if (!*file)
        return nib_out_of_memory(err);
    (*file)->descriptor = -1;
    nib_status status = create_temporary(*file, path, err);
    if (status != NIB_OK) {
        nib_new_file_close(*file);
        *file = NULL;
    }
    return status;
}

nib_status nib_new_file_write(nib_new_file *file, const void *bytes, size_t size, nib_error *err) {
    for (size_t done = 0; done < size;) {
        ssize_t count = write(file->descriptor, (const char *)bytes + done, size - done);
        if (count < 0 && errno != EINTR)
            return fail_with_errno(err, "write", file->path);
        done += count > 0 ? (size_t)count : 0;
    }
    return NIB_OK;
}

nib_status nib_new_file_commit(nib_new_file *file, nib_error *err) {
    if (fsync(file->descriptor) != 0 || rename(file->temporary, file->path) != 0)
        return fail_with_errno(err, "write", file->path);
    free(file->temporary);
    file->temporary = NULL;
    return NIB_OK;
}

void nib_new_file_close(nib_new_file *file) {
    if (!file)
        return;
    if (file->descriptor >= 0)
        close(file->descriptor);
    if (file->temporary)
        unlink(file->temporary);
    free(file->temporary);
    free(file->path);
    free(file);
}
