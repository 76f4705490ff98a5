#include "base/new_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "base/file.h"

// The draft's name leaves out the file's own, which may be as long as a name can be.
static nib_status create_draft(nib_new_file *file, nib_error *err) {
    enum { TRIES = 1000, NAME_SIZE = 48 };
    int folder_length = (int)(nib_path_name(file->place) - file->place);
    size_t size = (size_t)folder_length + NAME_SIZE;
    char *draft = nib_alloc(size, 1);
    nib_status status = draft ? NIB_OK : nib_out_of_memory(err);
    for (int i = 0; i < TRIES && status == NIB_OK; i++) {
        snprintf(draft, size, "%.*snibble-%lu-%d.part", folder_length, file->place, nib_process_id(), i);
        status = nib_sink_create_draft(file, draft, err);
        if (file->handle != NIB_NO_HANDLE) {
            file->draft = draft;
            return status;
        }
    }
    free(draft);
    return status ? status : nib_fail(err, NIB_IO_ERROR, "cannot write %s: its folder is full of drafts", file->path);
}

static nib_status start(nib_new_file *file, const char *path, nib_error *err) {
    file->handle = NIB_NO_HANDLE;
    file->path = nib_copy_text(path, strlen(path));
    if (!file->path)
        return nib_out_of_memory(err);
    NIB_TRY(nib_sink_find_place(file, err));
    return file->handle == NIB_NO_HANDLE ? create_draft(file, err) : NIB_OK;
}

nib_status nib_new_file_create(const char *path, nib_new_file **file, nib_error *err) {
    if (!file)
        return nib_fail(err, NIB_BAD_ARGUMENT, "nib_new_file_create needs a place for the file");
    *file = NULL;
    if (!path || !*path)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the path of the file to write is empty");
    nib_new_file *created = NIB_NEW(nib_new_file, 1);
    if (!created)
        return nib_out_of_memory(err);
    nib_status status = start(created, path, err);
    if (status == NIB_OK)
        *file = created;
    else
        nib_new_file_close(created);
    return status;
}

static nib_status check_open(const nib_new_file *file, nib_error *err) {
    if (!file)
        return nib_fail(err, NIB_BAD_ARGUMENT, "the file is NULL");
    if (file->has_ended)
        return nib_fail(err, NIB_BAD_ARGUMENT, "%s was committed or has failed, and can only be closed", file->path);
    return NIB_OK;
}

nib_status nib_new_file_write(nib_new_file *file, const void *bytes, size_t size, nib_error *err) {
    NIB_TRY(check_open(file, err));
    nib_status status = nib_sink_write(file, bytes, size, err);
    file->has_ended = status != NIB_OK;
    return status;
}

nib_status nib_new_file_commit(nib_new_file *file, nib_error *err) {
    NIB_TRY(check_open(file, err));
    file->has_ended = true;
    if (file->draft)
        NIB_TRY(nib_sink_publish(file, err));
    free(file->draft);
    file->draft = NULL;
    return NIB_OK;
}

void nib_new_file_close(nib_new_file *file) {
    if (!file)
        return;
    nib_sink_close(file);
    free(file->draft);
    free(file->place);
    free(file->path);
    free(file);
}

const char *nib_new_file_draft(const nib_new_file *file) {
    return file ? file->draft : NULL;
}
