#include "base/source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/system.h"

struct nib_source {
    nib_source_callbacks callbacks;
    nib_mutex *mutex; // NULL if the callbacks are safe among threads
    void *owned;
};

struct nib_file {
    const nib_source *source;
    void *handle; // the source's, or a nib_disk_file
    uint64_t size;
    char path[];
};

nib_status nib_source_from_callbacks(const nib_source_callbacks *callbacks, nib_source **source, nib_error *err) {
    if (!source)
        return nib_fail(err, NIB_BAD_ARGUMENT, "nib_source_from_callbacks needs a place for the source");
    *source = NULL;
    nib_source ours = {0};
    NIB_TRY(NIB_READ_STRUCT(nib_source_callbacks, &ours.callbacks, callbacks, err));
    if (!ours.callbacks.open || !ours.callbacks.read)
        return nib_fail(err, NIB_BAD_ARGUMENT, "a source needs the callbacks `open` and `read`");
    if (!ours.callbacks.is_thread_safe) {
        ours.mutex = nib_mutex_create();
        if (!ours.mutex)
            return nib_out_of_memory(err);
    }
    *source = NIB_NEW(nib_source, 1);
    if (!*source) {
        nib_mutex_destroy(ours.mutex);
        return nib_out_of_memory(err);
    }
    **source = ours;
    return NIB_OK;
}

nib_status nib_source_create_owning(const nib_source_callbacks *callbacks, nib_source **source, nib_error *err) {
    nib_status status = nib_source_from_callbacks(callbacks, source, err);
    if (status == NIB_OK)
        (*source)->owned = callbacks->user;
    else
        free(callbacks->user);
    return status;
}

void nib_source_destroy(nib_source *source) {
    if (!source)
        return;
    nib_mutex_destroy(source->mutex);
    free(source->owned);
    free(source);
}

static void lock(const nib_source *source) {
    if (source->mutex)
        nib_mutex_lock(source->mutex);
}

static void unlock(const nib_source *source) {
    if (source->mutex)
        nib_mutex_unlock(source->mutex);
}

static nib_status report_failure(nib_status status, nib_error *theirs, const char *verb, const char *path,
                                 nib_error *err) {
    theirs->message[sizeof theirs->message - 1] = '\0';
    return nib_fail(err, status, "cannot %s %s: %s", verb, path,
                    theirs->message[0] ? theirs->message : "the source's callback failed");
}

// *handle is NULL if the source has no such file.
static nib_status call_open(const nib_source *source, const char *path, void **handle, uint64_t *size, nib_error *err) {
    nib_error theirs = {0};
    *handle = NULL;
    *size = 0;
    path = nib_path_without_dots(path);
    if (!*path || strcmp(path, ".") == 0)
        return NIB_OK;
    lock(source);
    nib_status status = source->callbacks.open(source->callbacks.user, path, handle, size, &theirs);
    unlock(source);
    return status == NIB_OK ? NIB_OK : report_failure(status, &theirs, "open", path, err);
}

static void call_close(const nib_source *source, void *handle) {
    if (!source->callbacks.close)
        return;
    lock(source);
    source->callbacks.close(source->callbacks.user, handle);
    unlock(source);
}

static nib_status call_read(const nib_file *file, uint64_t offset, char *bytes, size_t size, size_t *count,
                            nib_error *err) {
    const nib_source *source = file->source;
    const char *path = nib_path_without_dots(file->path);
    nib_error theirs = {0};
    *count = 0;
    lock(source);
    nib_status status =
        source->callbacks.read(source->callbacks.user, file->handle, offset, bytes, size, count, &theirs);
    unlock(source);
    if (status != NIB_OK)
        return report_failure(status, &theirs, "read", path, err);
    if (*count == 0)
        return nib_fail(err, NIB_BAD_FILE, "%s is cut short: its source gave nothing at byte %" PRIu64 " of %" PRIu64,
                        path, offset, file->size);
    if (*count > size)
        return nib_fail(err, NIB_BAD_ARGUMENT, "cannot read %s: its source counted %zu bytes when asked for %zu", path,
                        *count, size);
    return NIB_OK;
}

nib_path_kind nib_source_kind_of(const nib_source *source, const char *path) {
    if (!source)
        return nib_path_kind_of(path);
    void *handle;
    uint64_t size;
    if (call_open(source, path, &handle, &size, NULL) != NIB_OK)
        return NIB_PATH_FILE;
    if (!handle)
        return NIB_PATH_MISSING;
    call_close(source, handle);
    return NIB_PATH_FILE;
}

nib_status nib_source_has(const nib_source *source, const char *folder, const char *name, bool *found, nib_error *err) {
    char *path = nib_path_join(folder, name);
    if (!path)
        return nib_out_of_memory(err);
    *found = nib_source_kind_of(source, path) != NIB_PATH_MISSING;
    free(path);
    return NIB_OK;
}

static nib_status open_handle(nib_file *file, nib_error *err) {
    if (file->source) {
        NIB_TRY(call_open(file->source, file->path, &file->handle, &file->size, err));
        return file->handle ? NIB_OK
                            : nib_fail(err, NIB_IO_ERROR, "%s is not among the model's files",
                                       nib_path_without_dots(file->path));
    }
    nib_disk_file *on_disk;
    NIB_TRY(nib_disk_open(file->path, &on_disk, err));
    file->handle = on_disk;
    file->size = nib_disk_size(on_disk);
    return NIB_OK;
}

nib_status nib_file_open(const nib_source *source, const char *path, nib_file **file, nib_error *err) {
    *file = NULL;
    size_t path_size = strlen(path) + 1;
    nib_file *opened = nib_alloc(sizeof *opened + path_size, 1);
    if (!opened)
        return nib_out_of_memory(err);
    opened->source = source;
    memcpy(opened->path, path, path_size);
    nib_status status = open_handle(opened, err);
    if (status == NIB_OK)
        *file = opened;
    else
        free(opened);
    return status;
}

void nib_file_close(nib_file *file) {
    if (!file)
        return;
    if (file->source)
        call_close(file->source, file->handle);
    else
        nib_disk_close(file->handle);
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
    if (!file->source)
        return nib_disk_read(file->handle, offset, bytes, size, err);
    for (size_t done = 0, count; done < size; done += count)
        NIB_TRY(call_read(file, offset + done, (char *)bytes + done, size - done, &count, err));
    return NIB_OK;
}

static nib_status load_open_file(const nib_file *file, size_t limit, char **text, nib_error *err) {
    if (nib_file_size(file) > limit)
        return nib_fail(err, NIB_BAD_FILE, "%s has %" PRIu64 " bytes, more than the limit of %zu", nib_file_path(file),
                        nib_file_size(file), limit);
    *text = nib_alloc(nib_file_size(file) + 1, 1);
    return *text ? nib_file_read(file, 0, *text, (size_t)nib_file_size(file), err) : nib_out_of_memory(err);
}

nib_status nib_file_load(const nib_source *source, const char *path, size_t limit, char **text, size_t *length,
                         nib_error *err) {
    *text = NULL;
    nib_file *file;
    NIB_TRY(nib_file_open(source, path, &file, err));
    nib_status status = load_open_file(file, limit, text, err);
    *length = (size_t)nib_file_size(file);
    nib_file_close(file);
    if (status != NIB_OK) {
        free(*text);
        *text = NULL;
    }
    return status;
}
