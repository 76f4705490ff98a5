// file.h where there is no disk, as in a browser: every file has to come from a nib_source.
#include "base/error.h"
#include "base/file.h"

nib_path_kind nib_path_kind_of(const char *path) {
    (void)path;
    return NIB_PATH_MISSING;
}

nib_status nib_disk_open(const char *path, nib_disk_file **file, nib_error *err) {
    *file = NULL;
    return nib_fail(err, NIB_IO_ERROR, "cannot open %s: there is no disk, and no source was given", path);
}

void nib_disk_close(nib_disk_file *file) {
    (void)file;
}

uint64_t nib_disk_size(const nib_disk_file *file) {
    (void)file;
    return 0;
}

nib_status nib_disk_read(const nib_disk_file *file, uint64_t offset, void *bytes, size_t size, nib_error *err) {
    (void)file, (void)offset, (void)bytes, (void)size;
    return nib_fail(err, NIB_IO_ERROR, "there is no disk");
}
