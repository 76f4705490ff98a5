#include "hub/preview.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// A header that is read from its start grows by a quarter with each request, so few are needed, and little is fetched
// beyond its end.
enum { SHORTEST_RANGE = 4096, READ_AHEAD_DIVISOR = 4 };

// They are kept since a model is opened several times: to describe it, to count its memory, and for its tokenizer.
typedef struct hub_extent {
    struct hub_extent *next;
    uint64_t offset;
    size_t size;
    char bytes[];
} hub_extent;

typedef struct open_file {
    hub_remote_file *remote; // or NULL, for a file of the snapshot
    int descriptor;
} open_file;

bool hub_preview_add(hub_preview *preview, const char *file, const hub_file_info *info, nib_error *err) {
    hub_remote_file *files = realloc(preview->files, (preview->count + 1) * sizeof *files);
    if (!files)
        return hub_fail(err, NIB_NO_MEMORY, "out of host memory");
    preview->files = files;
    hub_remote_file *added = &files[preview->count++];
    *added = (hub_remote_file){.info = *info};
    snprintf(added->name, sizeof added->name, "%s", file);
    return true;
}

static nib_status note_failure(hub_preview *preview, const nib_error *err) {
    preview->has_failed = true;
    return err->status;
}

// False if there is no such file.
static bool find(hub_preview *preview, const char *name, open_file *found, uint64_t *size) {
    for (size_t i = 0; i < preview->count; i++) {
        if (strcmp(preview->files[i].name, name) == 0) {
            *found = (open_file){.remote = &preview->files[i], .descriptor = -1};
            *size = found->remote->info.size;
            return true;
        }
    }
    char path[HUB_PATH_SIZE];
    struct stat info;
    hub_path(path, "%s/%s", preview->snapshot, name);
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode))
        return false;
    *found = (open_file){.descriptor = open(path, O_RDONLY | O_CLOEXEC)};
    *size = (uint64_t)info.st_size;
    return true;
}

static nib_status open_path(void *user, const char *path, void **file, uint64_t *size, nib_error *err) {
    hub_preview *preview = user;
    size_t prefix = strlen(preview->client->repo);
    if (strncmp(path, preview->client->repo, prefix) != 0 || path[prefix] != '/' ||
        !hub_is_file_name(path + prefix + 1))
        return NIB_OK;
    open_file *opened = malloc(sizeof *opened);
    if (!opened) {
        hub_fail(err, NIB_NO_MEMORY, "out of host memory");
        return note_failure(preview, err);
    }
    bool exists = find(preview, path + prefix + 1, opened, size);
    if (exists && (opened->remote ? *size != HUB_UNKNOWN_SIZE : opened->descriptor >= 0)) {
        *file = opened;
        return NIB_OK;
    }
    if (exists)
        hub_fail(err, NIB_IO_ERROR, "%s", opened->remote ? "the hub does not tell its size" : strerror(errno));
    free(opened);
    return exists ? note_failure(preview, err) : NIB_OK;
}

static hub_extent *fetch_extent(hub_preview *preview, hub_remote_file *file, uint64_t offset, size_t wanted,
                                nib_error *err) {
    bool goes_on = file->extents && file->extents->offset + file->extents->size == offset;
    uint64_t size = wanted + (goes_on ? offset / READ_AHEAD_DIVISOR : 0);
    size = size > SHORTEST_RANGE ? size : SHORTEST_RANGE;
    size = size < HUB_LONGEST_RANGE ? size : HUB_LONGEST_RANGE;
    size = size < file->info.size - offset ? size : file->info.size - offset;
    hub_extent *extent = malloc(sizeof *extent + size);
    if (!extent) {
        hub_fail(err, NIB_NO_MEMORY, "out of host memory");
        return NULL;
    }
    *extent = (hub_extent){.next = file->extents, .offset = offset, .size = (size_t)size};
    if (!hub_read_range(preview->client, file->name, &file->info, offset, extent->bytes, extent->size, err)) {
        free(extent);
        return NULL;
    }
    return file->extents = extent;
}

static nib_status read_bytes(void *user, void *file, uint64_t offset, void *bytes, size_t size, size_t *count,
                             nib_error *err) {
    const open_file *opened = file;
    if (!opened->remote) {
        ssize_t got = pread(opened->descriptor, bytes, size, (off_t)offset);
        *count = got < 0 ? 0 : (size_t)got;
        return got >= 0 || hub_fail(err, NIB_IO_ERROR, "%s", strerror(errno)) ? NIB_OK : note_failure(user, err);
    }
    const hub_extent *extent = opened->remote->extents;
    while (extent && (offset < extent->offset || offset - extent->offset >= extent->size))
        extent = extent->next;
    extent = extent ? extent : fetch_extent(user, opened->remote, offset, size, err);
    if (!extent)
        return note_failure(user, err);
    size_t start = (size_t)(offset - extent->offset);
    *count = size < extent->size - start ? size : extent->size - start;
    memcpy(bytes, extent->bytes + start, *count);
    return NIB_OK;
}

static void close_file(void *user, void *file) {
    (void)user;
    const open_file *opened = file;
    if (!opened->remote)
        close(opened->descriptor);
    free(file);
}

bool hub_preview_open(hub_preview *preview, hub_client *client, const char *snapshot, nib_error *err) {
    preview->client = client;
    hub_path(preview->snapshot, "%s", snapshot);
    nib_source_callbacks callbacks = {
        .struct_size = sizeof callbacks, .user = preview, .open = open_path, .read = read_bytes, .close = close_file};
    return nib_source_from_callbacks(&callbacks, &preview->source, err) == NIB_OK;
}

void hub_preview_clear(hub_preview *preview) {
    nib_source_destroy(preview->source);
    for (size_t i = 0; i < preview->count; i++) {
        for (hub_extent *extent = preview->files[i].extents, *next; extent; extent = next) {
            next = extent->next;
            free(extent);
        }
    }
    free(preview->files);
    *preview = (hub_preview){0};
}
