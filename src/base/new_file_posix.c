#include "base/new_file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/file.h"
#include "base/file_posix.h"

// The descriptor of this process that a path names, or -1. /dev/stdout is a link to such a path.
static int descriptor_named(const char *path) {
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    for (size_t i = 0; i < NIB_COUNT(folders); i++) {
        if (strncmp(path, folders[i], strlen(folders[i])) != 0)
            continue;
        char *end;
        const char *digits = path + strlen(folders[i]);
        long number = strtol(digits, &end, 10);
        return end != digits && !*end && number >= 0 && number <= INT_MAX ? (int)number : -1;
    }
    return -1;
}

// Not realpath, which fails for a link whose file does not exist yet, and looks through a descriptor.
static nib_status follow_links(nib_new_file *file, nib_error *err) {
    enum { MOST_LINKS = 40, TARGET_SIZE = 4096 }; // as in Linux
    file->place = nib_copy_text(file->path, strlen(file->path));
    for (int links = 0; file->place && links <= MOST_LINKS; links++) {
        char target[TARGET_SIZE];
        ssize_t length = descriptor_named(file->place) < 0 ? readlink(file->place, target, sizeof target) : -1;
        if (length <= 0)
            return NIB_OK;
        int folder_length = target[0] == '/' ? 0 : (int)(nib_path_name(file->place) - file->place);
        size_t size = (size_t)folder_length + (size_t)length + 1;
        char *next = nib_alloc(size, 1);
        if (next)
            snprintf(next, size, "%.*s%.*s", folder_length, file->place, (int)length, target);
        free(file->place);
        file->place = next;
    }
    errno = ELOOP;
    return file->place ? nib_fail_with_errno(err, "write", file->path) : nib_out_of_memory(err);
}

static nib_status take_stream(nib_new_file *file, int descriptor, nib_error *err) {
    if (descriptor < 0)
        return nib_fail_with_errno(err, "write", file->path);
    file->handle = descriptor;
    if (isatty(descriptor))
        return nib_fail(err, NIB_IO_ERROR, "cannot write %s: it is a terminal, and the data is not text", file->path);
    return NIB_OK;
}

// Opening a pipe that has no reader would block, perhaps for ever. Writing to one that has may.
static nib_status open_stream(nib_new_file *file, bool is_pipe, nib_error *err) {
    int descriptor = open(file->path, O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (descriptor < 0 && is_pipe && errno == ENXIO)
        return nib_fail(err, NIB_IO_ERROR, "cannot write %s: it is not a regular file, but a pipe that nothing reads",
                        file->path);
    NIB_TRY(take_stream(file, descriptor, err));
    return fcntl(descriptor, F_SETFL, 0) == 0 ? NIB_OK : nib_fail_with_errno(err, "write", file->path);
}

nib_status nib_sink_find_place(nib_new_file *file, nib_error *err) {
    NIB_TRY(follow_links(file, err));
    // Whoever handed over a descriptor reads through it, and would not see a new file of the same name.
    int descriptor = descriptor_named(file->place);
    if (descriptor >= 0)
        return take_stream(file, fcntl(descriptor, F_DUPFD_CLOEXEC, 0), err);
    struct stat old;
    if (stat(file->path, &old) != 0)
        return errno == ENOENT ? NIB_OK : nib_fail_with_errno(err, "write", file->path);
    if (S_ISFIFO(old.st_mode) || S_ISCHR(old.st_mode))
        return open_stream(file, S_ISFIFO(old.st_mode), err);
    if (!S_ISREG(old.st_mode))
        return nib_fail(err, NIB_IO_ERROR, "cannot write %s: it is not a regular file", file->path);
    // A rename would replace even a file that its owner has made read-only.
    return faccessat(AT_FDCWD, file->place, W_OK, AT_EACCESS) == 0 ? NIB_OK
                                                                   : nib_fail_with_errno(err, "write", file->path);
}

// As far as the user may, and the file system can. Returns whether all of it passed on.
static bool inherit_permissions(int descriptor, const struct stat *old) {
    bool has_group =
        fchown(descriptor, old->st_uid, old->st_gid) == 0 || fchown(descriptor, (uid_t)-1, old->st_gid) == 0;
    // Another group must not get the rights that the old one had.
    mode_t kept = S_IRWXU | S_IRWXO | (has_group ? S_IRWXG : 0);
    return fchmod(descriptor, old->st_mode & kept) == 0 && has_group;
}

// Not mkstemp: giving its file the usual mode means reading the umask, which is not safe among threads.
nib_status nib_sink_create_draft(nib_new_file *file, const char *draft, nib_error *err) {
    struct stat old;
    bool replaces = stat(file->place, &old) == 0;
    int descriptor = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : 0666);
    if (descriptor < 0 && errno == EEXIST)
        return NIB_OK;
    if (descriptor < 0)
        return nib_fail_with_errno(err, replaces ? "create a file beside" : "write", file->path);
    if (replaces)
        inherit_permissions(descriptor, &old);
    file->handle = descriptor;
    return NIB_OK;
}

nib_status nib_sink_write(const nib_new_file *file, const void *bytes, size_t size, nib_error *err) {
    for (size_t done = 0; done < size;) {
        ssize_t count = write(file->handle, (const char *)bytes + done, size - done);
        if (count < 0 && errno != EINTR)
            return nib_fail_with_errno(err, "write", file->path);
        done += count > 0 ? (size_t)count : 0;
    }
    return NIB_OK;
}

// Makes a rename last through a power cut. If this fails, the name still holds a whole file, old or new.
static void flush_folder_of(const char *path) {
    char *folder = nib_path_folder(path);
    int descriptor = folder ? open(folder, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor >= 0) {
        fsync(descriptor);
        close(descriptor);
    }
    free(folder);
}

nib_status nib_sink_publish(const nib_new_file *file, nib_error *err) {
    if (fsync(file->handle) != 0 || rename(file->draft, file->place) != 0)
        return nib_fail_with_errno(err, "write", file->path);
    flush_folder_of(file->place);
    return NIB_OK;
}

void nib_sink_close(const nib_new_file *file) {
    if (file->handle != NIB_NO_HANDLE)
        close(file->handle);
    if (file->draft)
        unlink(file->draft);
}

unsigned long nib_process_id(void) {
    return (unsigned long)getpid();
}
