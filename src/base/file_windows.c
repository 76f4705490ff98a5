#include "base/file.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "base/file_windows.h"

struct nib_disk_file {
    HANDLE handle;
    uint64_t size;
    char path[];
};

nib_status nib_fail_with_last_error(nib_error *err, const char *verb, const char *path) {
    wchar_t wide[160] = L"unknown error";
    char reason[3 * NIB_COUNT(wide)] = "";
    DWORD flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS;
    FormatMessageW(flags, NULL, GetLastError(), 0, wide, NIB_COUNT(wide) - 1, NULL);
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, reason, sizeof reason, NULL, NULL);
    return nib_fail(err, NIB_IO_ERROR, "cannot %s %s: %.*s", verb, path, (int)strcspn(reason, ".\r\n"), reason);
}

wchar_t *nib_widen(const char *text) {
    int length = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, NULL, 0);
    wchar_t *wide = length ? NIB_NEW(wchar_t, (size_t)length) : NULL;
    if (wide)
        MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, length);
    else if (length)
        SetLastError(ERROR_NOT_ENOUGH_MEMORY);
    return wide;
}

char *nib_narrow(const wchar_t *wide) {
    int length = WideCharToMultiByte(CP_UTF8, 0, wide, -1, NULL, 0, NULL, NULL);
    char *text = length ? NIB_NEW(char, (size_t)length) : NULL;
    if (text)
        WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, length, NULL, NULL);
    else if (length)
        SetLastError(ERROR_NOT_ENOUGH_MEMORY);
    return text;
}

HANDLE nib_open_existing(const char *path, DWORD access) {
    wchar_t *wide = nib_widen(path);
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

bool nib_is_regular(HANDLE handle) {
    return GetFileType(handle) == FILE_TYPE_DISK && !is_folder(handle);
}

nib_path_kind nib_path_kind_of(const char *path) {
    HANDLE handle = nib_open_existing(path, FILE_READ_ATTRIBUTES);
    if (handle == INVALID_HANDLE_VALUE) {
        DWORD error = GetLastError();
        return error == ERROR_FILE_NOT_FOUND || error == ERROR_PATH_NOT_FOUND ? NIB_PATH_MISSING : NIB_PATH_FILE;
    }
    nib_path_kind kind = is_folder(handle) ? NIB_PATH_FOLDER : NIB_PATH_FILE;
    CloseHandle(handle);
    return kind;
}

static bool identify(const char *path, BY_HANDLE_FILE_INFORMATION *info) {
    HANDLE handle = nib_open_existing(path, FILE_READ_ATTRIBUTES);
    if (handle == INVALID_HANDLE_VALUE)
        return false;
    bool known = GetFileInformationByHandle(handle, info);
    CloseHandle(handle);
    return known;
}

bool nib_path_same_file(const char *a, const char *b) {
    BY_HANDLE_FILE_INFORMATION first, second;
    return identify(a, &first) && identify(b, &second) && first.dwVolumeSerialNumber == second.dwVolumeSerialNumber &&
           first.nFileIndexHigh == second.nFileIndexHigh && first.nFileIndexLow == second.nFileIndexLow;
}

static nib_status visit_entry(const wchar_t *wide, nib_visit_fn *visit, void *user, nib_error *err) {
    if (wcscmp(wide, L".") == 0 || wcscmp(wide, L"..") == 0)
        return NIB_OK;
    char *name = nib_narrow(wide);
    nib_status status = name ? visit(user, name, err) : nib_out_of_memory(err);
    free(name);
    return status;
}

nib_status nib_folder_list(const char *path, nib_visit_fn *visit, void *user, nib_error *err) {
    char *pattern = nib_path_join(path, "*");
    if (!pattern)
        return nib_out_of_memory(err);
    WIN32_FIND_DATAW entry;
    wchar_t *wide = nib_widen(pattern);
    HANDLE search = wide ? FindFirstFileW(wide, &entry) : INVALID_HANDLE_VALUE;
    nib_status status = search == INVALID_HANDLE_VALUE ? nib_fail_with_last_error(err, "list", path) : NIB_OK;
    free(wide);
    free(pattern);
    if (status != NIB_OK)
        return status;
    do
        status = visit_entry(entry.cFileName, visit, user, err);
    while (status == NIB_OK && FindNextFileW(search, &entry));
    if (status == NIB_OK && GetLastError() != ERROR_NO_MORE_FILES)
        status = nib_fail_with_last_error(err, "list", path);
    FindClose(search);
    return status;
}

static nib_status wrap_handle(HANDLE handle, const char *path, nib_disk_file **file, nib_error *err) {
    if (!nib_is_regular(handle))
        return nib_fail(err, NIB_IO_ERROR, "cannot read %s: it is not a regular file", path);
    LARGE_INTEGER size;
    if (!GetFileSizeEx(handle, &size))
        return nib_fail_with_last_error(err, "read", path);
    size_t path_size = strlen(path) + 1;
    *file = nib_alloc(sizeof **file + path_size, 1);
    if (!*file)
        return nib_out_of_memory(err);
    (*file)->handle = handle;
    (*file)->size = (uint64_t)size.QuadPart;
    memcpy((*file)->path, path, path_size);
    return NIB_OK;
}

nib_status nib_disk_open(const char *path, nib_disk_file **file, nib_error *err) {
    *file = NULL;
    HANDLE handle = nib_open_existing(path, GENERIC_READ);
    if (handle == INVALID_HANDLE_VALUE)
        return nib_fail_with_last_error(err, "open", path);
    nib_status status = wrap_handle(handle, path, file, err);
    if (status != NIB_OK)
        CloseHandle(handle);
    return status;
}

void nib_disk_close(nib_disk_file *file) {
    if (file)
        CloseHandle(file->handle);
    free(file);
}

uint64_t nib_disk_size(const nib_disk_file *file) {
    return file->size;
}

nib_status nib_disk_read(const nib_disk_file *file, uint64_t offset, void *bytes, size_t size, nib_error *err) {
    for (size_t done = 0; done < size;) {
        OVERLAPPED at = {.Offset = (DWORD)(offset + done), .OffsetHigh = (DWORD)((offset + done) >> 32)};
        DWORD count = 0;
        if (!ReadFile(file->handle, (char *)bytes + done, (DWORD)NIB_MIN(size - done, NIB_MAX_TRANSFER), &count, &at) &&
            GetLastError() != ERROR_HANDLE_EOF)
            return nib_fail_with_last_error(err, "read", file->path);
        if (count == 0)
            return nib_fail(err, NIB_BAD_FILE, "%s became shorter while it was being read", file->path);
        done += count;
    }
    return NIB_OK;
}
