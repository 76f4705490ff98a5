#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/file_posix.h"

struct nib_disk_file {
    int descriptor;
    uint64_t size;
    char path[];
};

nib_path_kind nib_path_kind_of(const char *path) {
    struct stat info;
    if (stat(path, &info) != 0)
        return errno == ENOENT || errno == ENOTDIR ? NIB_PATH_MISSING : NIB_PATH_FILE;
    return S_ISDIR(info.st_mode) ? NIB_PATH_FOLDER : NIB_PATH_FILE;
}

bool nib_path_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static nib_status visit_entries(DIR *folder, const char *path, nib_visit_fn *visit, void *user, nib_error *err) {
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry)
            return errno ? nib_fail_with_errno(err, "list", path) : NIB_OK;
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            NIB_TRY(visit(user, entry->d_name, err));
    }
}

nib_status nib_folder_list(const char *path, nib_visit_fn *visit, void *user, nib_error *err) {
    DIR *folder = opendir(path);
    if (!folder)
        return nib_fail_with_errno(err, "list", path);
    nib_status status = visit_entries(folder, path, visit, user, err);
    closedir(folder);
    return status;
}

static nib_status wrap_descriptor(int descriptor, const char *path, nib_disk_file **file, nib_error *err) {
    struct stat info;
    if (fstat(descriptor, &info) != 0)
        return nib_fail_with_errno(err, "read", path);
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

nib_status nib_disk_open(const char *path, nib_disk_file **file, nib_error *err) {
    *file = NULL;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return nib_fail_with_errno(err, "open", path);
    nib_status status = wrap_descriptor(descriptor, path, file, err);
    if (status != NIB_OK)
        close(descriptor);
    return status;
}

void nib_disk_close(nib_disk_file *file) {
    if (file)
        close(file->descriptor);
    free(file);
}

uint64_t nib_disk_size(const nib_disk_file *file) {
    return file->size;
}

nib_status nib_disk_read(const nib_disk_file *file, uint64_t offset, void *bytes, size_t size, nib_error *err) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(file->descriptor, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (count == 0)
            return nib_fail(err, NIB_BAD_FILE, "%s became shorter while it was being read", file->path);
        if (count < 0 && errno != EINTR)
            return nib_fail_with_errno(err, "read", file->path);
        done += count > 0 ? (size_t)count : 0;
    }
    return NIB_OK;
}
