// A source whose files are in the caller's memory.
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/source.h"

// One allocation: the files, sorted by path, and then their paths.
typedef struct file_list {
    size_t count;
    nib_memory_file files[];
} file_list;

static int compare_paths(const void *a, const void *b) {
    return strcmp(((const nib_memory_file *)a)->path, ((const nib_memory_file *)b)->path);
}

static nib_status open_file(void *user, const char *path, void **file, uint64_t *size, nib_error *err) {
    (void)err;
    file_list *list = user;
    nib_memory_file *found =
        bsearch(&(nib_memory_file){.path = path}, list->files, list->count, sizeof *found, compare_paths);
    *file = found;
    *size = found ? found->size : 0;
    return NIB_OK;
}

static nib_status read_file(void *user, void *file, uint64_t offset, void *bytes, size_t size, size_t *count,
                            nib_error *err) {
    (void)user, (void)err;
    memcpy(bytes, (const char *)((const nib_memory_file *)file)->bytes + offset, size);
    *count = size;
    return NIB_OK;
}

static nib_status take_file(const nib_memory_file *files, size_t index, nib_memory_file *file, nib_error *err) {
    const void *theirs = index ? (const char *)files + index * files->struct_size : (const void *)files;
    NIB_TRY(NIB_READ_STRUCT(nib_memory_file, file, theirs, err));
    if (!file->path || !*file->path)
        return nib_fail(err, NIB_BAD_ARGUMENT, "file %zu of the source has no path", index);
    if (!file->bytes && file->size)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the bytes of %s are NULL", file->path);
    file->path = nib_path_without_dots(file->path);
    return NIB_OK;
}

static nib_status fill_list(file_list *list, const nib_memory_file *files, nib_error *err) {
    char *paths = (char *)(list->files + list->count);
    for (size_t i = 0; i < list->count; i++) {
        nib_memory_file *file = &list->files[i];
        NIB_TRY(take_file(files, i, file, err));
        size_t path_size = strlen(file->path) + 1;
        file->path = memcpy(paths, file->path, path_size);
        paths += path_size;
    }
    qsort(list->files, list->count, sizeof *list->files, compare_paths);
    for (size_t i = 1; i < list->count; i++)
        if (compare_paths(&list->files[i - 1], &list->files[i]) == 0)
            return nib_fail(err, NIB_BAD_ARGUMENT, "two files of the source are called %s", list->files[i].path);
    return NIB_OK;
}

nib_status nib_source_from_memory(const nib_memory_file *files, size_t count, nib_source **source, nib_error *err) {
    if (!source)
        return nib_fail(err, NIB_BAD_ARGUMENT, "nib_source_from_memory needs a place for the source");
    *source = NULL;
    uint64_t size = sizeof(file_list);
    for (size_t i = 0; i < count; i++) {
        nib_memory_file file;
        NIB_TRY(take_file(files, i, &file, err));
        size = nib_sat_add(size, sizeof file + strlen(file.path) + 1);
    }
    file_list *list = nib_alloc(size, 1);
    if (!list)
        return nib_out_of_memory(err);
    list->count = count;
    nib_status status = fill_list(list, files, err);
    if (status != NIB_OK) {
        free(list);
        return status;
    }
    nib_source_callbacks callbacks = {
        .struct_size = sizeof callbacks, .user = list, .open = open_file, .read = read_file, .is_thread_safe = true};
    return nib_source_create_owning(&callbacks, source, err);
}
