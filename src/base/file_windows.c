#include "base/file.h"

#define WIN32_LEAN_AND_MEAN
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"

enum { MAX_TRANSFER = 1 << 30, LONGEST_PATH = 32768 };

struct nib_file {
    HANDLE handle;
    uint64_t size;
    char path[];
};

static nib_status fail_with_last_error(nib_error *err, const char *verb, const char *path) {
    wchar_t wide[160] = L"unknown error";
    char reason[3 * NIB_COUNT(wide)] = "";
    DWORD flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS;
    FormatMessageW(flags, NULL, GetLastError(), 0, wide, NIB_COUNT(wide) - 1, NULL);
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, reason, sizeof reason, NULL, NULL);
    return nib_fail(err, NIB_IO_ERROR, "cannot %s %s: %.*s", verb, path, (int)strcspn(reason, ".\r\n"), reason);
}

// UTF-16, with room for `spare` more units. NULL, with the last error set, on failure.
static wchar_t *widen(const char *path, size_t spare) {
    int length = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, NULL, 0);
    wchar_t *wide = length ? NIB_NEW(wchar_t, (size_t)length + spare) : NULL;
    if (wide)
        MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, length);
    else if (length)
        SetLastError(ERROR_NOT_ENOUGH_MEMORY);
    return wide;
}

// Opens folders too, so that the caller can say what it found.
static HANDLE open_existing(const char *path, DWORD access) {
    wchar_t *wide = widen(path, 0);
    if (!wide)
        return INVALID_HANDLE_VALUE;
    HANDLE handle = CreateFileW(wide, access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                                OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    DWORD error = GetLastError();
    free(wide);
    SetLastError(error);
    return handle;
}

static bool is_folder(HANDLE handle) {
    BY_HANDLE_FILE_INFORMATION info;
    return GetFileInformationByHandle(handle, &info) && (info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY);
}

static bool is_regular(HANDLE handle) {
    return GetFileType(handle) == FILE_TYPE_DISK && !is_folder(handle);
}

nib_path_kind nib_path_kind_of(const char *path) {
    HANDLE handle = open_existing(path, FILE_READ_ATTRIBUTES);
    if (handle == INVALID_HANDLE_VALUE) {
        DWORD error = GetLastError();
        return error == ERROR_FILE_NOT_FOUND || error == ERROR_PATH_NOT_FOUND ? NIB_PATH_MISSING : NIB_PATH_FILE;
    }
    nib_path_kind kind = is_folder(handle) ? NIB_PATH_FOLDER : NIB_PATH_FILE;
    CloseHandle(handle);
    return kind;
}

static nib_status wrap_handle(HANDLE handle, const char *path, nib_file **file, nib_error *err) {
    if (!is_regular(handle))
        return nib_fail(err, NIB_IO_ERROR, "cannot read %s: it is not a regular file", path);
    LARGE_INTEGER size;
    if (!GetFileSizeEx(handle, &size))
        return fail_with_last_error(err, "read", path);
    size_t path_size = strlen(path) + 1;
    *file = nib_alloc(sizeof **file + path_size, 1);
    if (!*file)
        return nib_out_of_memory(err);
    (*file)->handle = handle;
    (*file)->size = (uint64_t)size.QuadPart;
    memcpy((*file)->path, path, path_size);
    return NIB_OK;
}

nib_status nib_file_open(const char *path, nib_file **file, nib_error *err) {
    *file = NULL;
    HANDLE handle = open_existing(path, GENERIC_READ);
    if (handle == INVALID_HANDLE_VALUE)
        return fail_with_last_error(err, "open", path);
    nib_status status = wrap_handle(handle, path, file, err);
    if (status != NIB_OK)
        CloseHandle(handle);
    return status;
}

void nib_file_close(nib_file *file) {
    if (file)
        CloseHandle(file->handle);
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
        OVERLAPPED at = {.Offset = (DWORD)(offset + done), .OffsetHigh = (DWORD)((offset + done) >> 32)};
        DWORD count = 0;
        if (!ReadFile(file->handle, (char *)bytes + done, (DWORD)NIB_MIN(size - done, MAX_TRANSFER), &count, &at) &&
            GetLastError() != ERROR_HANDLE_EOF)
            return fail_with_last_error(err, "read", file->path);
        if (count == 0)
            return nib_fail(err, NIB_BAD_FILE, "%s became shorter while it was being read", file->path);
        done += count;
    }
    return NIB_OK;
}

struct nib_new_file {
    HANDLE handle;
    wchar_t *place, *temporary;
    bool has_temporary;
    char path[];
};

// Where the path's links lead, if it exists.
static nib_status find_place(nib_new_file *file, nib_error *err) {
    file->place = widen(file->path, LONGEST_PATH);
    if (!file->place)
        return fail_with_last_error(err, "write", file->path);
    HANDLE old = open_existing(file->path, FILE_READ_ATTRIBUTES);
    if (old == INVALID_HANDLE_VALUE)
        return NIB_OK;
    nib_status status = NIB_OK;
    if (!is_regular(old))
        status = nib_fail(err, NIB_IO_ERROR, "cannot write %s: it is not a regular file", file->path);
    else if (!GetFinalPathNameByHandleW(old, file->place, LONGEST_PATH, 0))
        status = fail_with_last_error(err, "write", file->path);
    CloseHandle(old);
    return status;
}

static nib_status create_temporary(nib_new_file *file, nib_error *err) {
    enum { TRIES = 100, SUFFIX_SIZE = 48 };
    NIB_TRY(find_place(file, err));
    size_t size = wcslen(file->place) + SUFFIX_SIZE;
    file->temporary = NIB_NEW(wchar_t, size);
    if (!file->temporary)
        return nib_out_of_memory(err);
    for (int i = 0; i < TRIES; i++) {
        swprintf(file->temporary, size, L"%ls.%lu-%d.part", file->place, GetCurrentProcessId(), i);
        // Shared for deleting, so that it can be renamed while it is open.
        file->handle = CreateFileW(file->temporary, GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_DELETE, NULL,
                                   CREATE_NEW, FILE_ATTRIBUTE_NORMAL, NULL);
        file->has_temporary = file->handle != INVALID_HANDLE_VALUE;
        if (file->has_temporary)
            return NIB_OK;
        if (GetLastError() != ERROR_FILE_EXISTS)
            break;
    }
    return fail_with_last_error(err, "write", file->path);
}

nib_status nib_new_file_create(const char *path, nib_new_file **file, nib_error *err) {
    size_t path_size = strlen(path) + 1;
    *file = nib_alloc(sizeof **file + path_size, 1);
    if (!*file)
        return nib_out_of_memory(err);
    (*file)->handle = INVALID_HANDLE_VALUE;
    memcpy((*file)->path, path, path_size);
    nib_status status = create_temporary(*file, err);
    if (status != NIB_OK) {
        nib_new_file_close(*file);
        *file = NULL;
    }
    return status;
}

nib_status nib_new_file_write(nib_new_file *file, const void *bytes, size_t size, nib_error *err) {
    DWORD count;
    for (size_t done = 0; done < size; done += count)
        if (!WriteFile(file->handle, (const char *)bytes + done, (DWORD)NIB_MIN(size - done, MAX_TRANSFER), &count,
                       NULL))
            return fail_with_last_error(err, "write", file->path);
    return NIB_OK;
}

nib_status nib_new_file_commit(nib_new_file *file, nib_error *err) {
    if (!FlushFileBuffers(file->handle) || !MoveFileExW(file->temporary, file->place, MOVEFILE_REPLACE_EXISTING))
        return fail_with_last_error(err, "write", file->path);
    file->has_temporary = false;
    return NIB_OK;
}

void nib_new_file_close(nib_new_file *file) {
    if (!file)
        return;
    if (file->handle != INVALID_HANDLE_VALUE)
        CloseHandle(file->handle);
    if (file->has_temporary)
        DeleteFileW(file->temporary);
    free(file->temporary);
    free(file->place);
    free(file);
}
