#include "common/gpu_cache.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/input.h"
#include "common/report.h"
#include "hub/cache.h"
#include "hub/environment.h"
#include "nibble/file.h"

// A driver that keeps nothing gives only headers. And a cache only grows, so one that is very large starts anew.
enum { LEAST_USEFUL_BYTES = 1024, MOST_BYTES = 512 << 20 };

bool cli_cache_path(const nib_gpu *gpu, char path[HUB_PATH_SIZE]) {
    const nib_gpu_info *info = nib_gpu_get_info(gpu);
    char folder[HUB_PATH_SIZE], name[HUB_MAX_FILE];
    if (!hub_own_cache_root(folder))
        return false;
    snprintf(name, sizeof name, "%.20s %.20s %.80s %.80s", nib_version(), info->tuning, info->name, info->driver);
    for (char *c = name; *c; c++)
        *c = isalnum((unsigned char)*c) || *c == '.' ? *c : '-';
    hub_path(path, "%s/%s.cache", folder, name);
    return true;
}

// 0 if there is no such file.
static uint64_t size_of(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
}

void cli_load_cache(nib_gpu *gpu) {
    char path[HUB_PATH_SIZE], *bytes = NULL;
    if (!cli_cache_path(gpu, path) || !size_of(path))
        return;
    size_t size;
    nib_error ignored;
    bool is_used = false;
    if (size_of(path) > MOST_BYTES ||
        (!cli_read(path, &bytes, &size, &ignored) && !nib_gpu_load_cache(gpu, bytes, size, &is_used, NULL) && !is_used))
        remove(path);
    free(bytes);
}

nib_status cli_store_cache(nib_gpu *gpu, const char *path, nib_error *err) {
    void *bytes;
    size_t size;
    nib_new_file *file = NULL;
    TRY(nib_gpu_save_cache(gpu, &bytes, &size, err));
    bool is_stored = hub_make_parents(path, err) && !nib_new_file_create(path, &file, err) &&
                     !nib_new_file_write(file, bytes, size, err) && !nib_new_file_commit(file, err);
    nib_new_file_close(file);
    nib_free(bytes);
    return is_stored ? NIB_OK : err->status;
}

void cli_update_cache(nib_gpu *gpu) {
    char path[HUB_PATH_SIZE];
    void *bytes;
    size_t size;
    nib_error ignored;
    if (!cli_cache_path(gpu, path) || nib_gpu_save_cache(gpu, &bytes, &size, NULL))
        return;
    nib_free(bytes);
    if (size < LEAST_USEFUL_BYTES || size == size_of(path))
        return;
    cli_load_cache(gpu); // another run may have added pipelines, or tuned, meanwhile
    cli_store_cache(gpu, path, &ignored);
}
