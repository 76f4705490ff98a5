#include "base/new_file.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/file_windows.h"

static nib_status follow_links(nib_new_file *file, HANDLE old, nib_error *err) {
    enum { LONGEST_PATH = 32768 };
    if (!nib_is_regular(old))
        return nib_fail(err, NIB_IO_ERROR, "cannot write %s: it is not a regular file", file->path);
    wchar_t *wide = NIB_NEW(wchar_t, LONGEST_PATH);
    if (!wide)
        return nib_out_of_memory(err);
    file->place = GetFinalPathNameByHandleW(old, wide, LONGEST_PATH, 0) ? nib_narrow(wide) : NULL;
    nib_status status = file->place ? NIB_OK : nib_fail_with_last_error(err, "write", file->path);
    free(wide);
    return status;
}

nib_status nib_sink_find_place(nib_new_file *file, nib_error *err) {
    HANDLE old = nib_open_existing(file->path, FILE_READ_ATTRIBUTES);
    if (old == INVALID_HANDLE_VALUE) {
        file->place = nib_copy_text(file->path, strlen(file->path));
        return file->place ? NIB_OK : nib_out_of_memory(err);
    }
    nib_status status = follow_links(file, old, err);
    CloseHandle(old);
    return status;
}

nib_status nib_sink_create_draft(nib_new_file *file, const char *draft, nib_error *err) {
    wchar_t *wide = nib_widen(draft);
    if (!wide)
        return nib_fail_with_last_error(err, "write", file->path);
    // Shared for deleting, so that it can be renamed while it is open.
    HANDLE handle = CreateFileW(wide, GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_DELETE, NULL, CREATE_NEW,
                                FILE_ATTRIBUTE_NORMAL, NULL);
    nib_status status = NIB_OK;
    if (handle != INVALID_HANDLE_VALUE)
        file->handle = HandleToLong(handle);
    else if (GetLastError() != ERROR_FILE_EXISTS)
        status = nib_fail_with_last_error(err, "write", file->path);
    free(wide);
    return status;
}

nib_status nib_sink_write(const nib_new_file *file, const void *bytes, size_t size, nib_error *err) {
    DWORD count;
    for (size_t done = 0; done < size; done += count)
        if (!WriteFile(LongToHandle(file->handle), (const char *)bytes + done,
                       (DWORD)NIB_MIN(size - done, NIB_MAX_TRANSFER), &count, NULL))
            return nib_fail_with_last_error(err, "write", file->path);
    return NIB_OK;
}

nib_status nib_sink_publish(const nib_new_file *file, nib_error *err) {
    wchar_t *draft = nib_widen(file->draft), *place = nib_widen(file->place);
    bool done = draft && place && FlushFileBuffers(LongToHandle(file->handle)) &&
                MoveFileExW(draft, place, MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH);
    nib_status status = done ? NIB_OK : nib_fail_with_last_error(err, "write", file->path);
    free(draft);
    free(place);
    return status;
}

void nib_sink_close(const nib_new_file *file) {
    if (file->handle != NIB_NO_HANDLE)
        CloseHandle(LongToHandle(file->handle));
    wchar_t *draft = file->draft ? nib_widen(file->draft) : NULL;
    if (draft)
        DeleteFileW(draft);
    free(draft);
}

unsigned long nib_process_id(void) {
    return GetCurrentProcessId();
}
