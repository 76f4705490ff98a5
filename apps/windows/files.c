// The calls of posix.h for files and folders.
#define WIN32_LEAN_AND_MEAN
#include <errno.h>
#include <windows.h>

#include "windows/posix.h"

// As on POSIX, a file that is open can be renamed and removed.
enum { SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };
enum { PATH_SIZE = 8192, TICKS_IN_A_SECOND = 10000000, TICK_NANOSECONDS = 100 };

static int fail(void) {
    switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_NAME: // such as a name on the hub with a colon in it
    case ERROR_BAD_PATHNAME:
        errno = ENOENT;
        break;
    case ERROR_ACCESS_DENIED:
    case ERROR_SHARING_VIOLATION:
        errno = EACCES;
        break;
    case ERROR_LOCK_VIOLATION:
        errno = EWOULDBLOCK;
        break;
    case ERROR_DISK_FULL:
        errno = ENOSPC;
        break;
    default:
        errno = EIO;
    }
    return -1;
}

static HANDLE handle_of(int descriptor) {
    return (HANDLE)_get_osfhandle(descriptor); // NOLINT(*no-int-to-ptr)
}

int win_open(const char *path, int flags, ...) {
    DWORD rights = GENERIC_READ | (flags & (O_RDWR | O_WRONLY) ? GENERIC_WRITE : 0);
    HANDLE file = CreateFileA(path, rights, SHARE_ALL, NULL, flags & O_CREAT ? OPEN_ALWAYS : OPEN_EXISTING, 0, NULL);
    return file == INVALID_HANDLE_VALUE ? fail() : _open_osfhandle((intptr_t)file, 0);
}

static int describe(HANDLE file, struct stat *info) {
    BY_HANDLE_FILE_INFORMATION found;
    DWORD kind = GetFileType(file);
    *info = (struct stat){.st_mode = kind == FILE_TYPE_PIPE ? S_IFIFO : S_IFCHR};
    if (kind != FILE_TYPE_DISK)
        return 0;
    if (!GetFileInformationByHandle(file, &found))
        return fail();
    long long ticks = (long long)found.ftLastWriteTime.dwHighDateTime << 32 | found.ftLastWriteTime.dwLowDateTime;
    info->st_mode = found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? S_IFDIR : S_IFREG;
    info->st_size = (long long)found.nFileSizeHigh << 32 | found.nFileSizeLow;
    info->st_mtim.tv_sec = ticks / TICKS_IN_A_SECOND; // since 1601, which is as good for telling that a file changed
    info->st_mtim.tv_nsec = (long)(ticks % TICKS_IN_A_SECOND) * TICK_NANOSECONDS;
    return 0;
}

int win_fstat(int descriptor, struct stat *info) {
    return describe(handle_of(descriptor), info);
}

int win_stat(const char *path, struct stat *info) {
    HANDLE file = CreateFileA(path, 0, SHARE_ALL, NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    if (file == INVALID_HANDLE_VALUE)
        return fail();
    int status = describe(file, info);
    CloseHandle(file);
    return status;
}

int lstat(const char *path, struct stat *info) {
    DWORD attributes = GetFileAttributesA(path);
    if (attributes == INVALID_FILE_ATTRIBUTES || !(attributes & FILE_ATTRIBUTE_REPARSE_POINT))
        return win_stat(path, info);
    *info = (struct stat){.st_mode = S_IFLNK};
    return 0;
}

static char last_renamed[PATH_SIZE];

int win_rename(const char *from, const char *to) {
    if (!MoveFileExA(from, to, MOVEFILE_REPLACE_EXISTING))
        return fail();
    GetFullPathNameA(to, sizeof last_renamed, last_renamed, NULL);
    return 0;
}

// Most users may make no symbolic link. So, as huggingface_hub does for them, a download that has just got its name is
// moved to the link's place, and an older one, which other links may need, is copied.
int symlink(const char *target, const char *path) {
    char joined[PATH_SIZE], whole[PATH_SIZE] = "";
    snprintf(joined, sizeof joined, "%s/../%s", path, target);
    GetFullPathNameA(joined, sizeof whole, whole, NULL);
    if (strcmp(whole, last_renamed) == 0)
        return win_rename(whole, path);
    snprintf(joined, sizeof joined, "%s.incomplete", path);
    return CopyFileA(whole, joined, FALSE) ? win_rename(joined, path) : fail();
}

// A link that another program made is followed like a file, and its target is not told.
ssize_t readlink(const char *path, char *target, size_t size) { // NOLINT(*non-const-parameter)
    (void)path, (void)target, (void)size;
    errno = EINVAL;
    return -1;
}

int win_remove(const char *path) {
    DWORD attributes = GetFileAttributesA(path);
    bool is_folder = attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_DIRECTORY;
    return (is_folder ? RemoveDirectoryA(path) : DeleteFileA(path)) ? 0 : fail();
}

int win_truncate(int descriptor, long long size) {
    FILE_END_OF_FILE_INFO end = {.EndOfFile.QuadPart = size};
    return SetFileInformationByHandle(handle_of(descriptor), FileEndOfFileInfo, &end, sizeof end) ? 0 : fail();
}

// Unlike POSIX's, these two move the file's position. The command relies on that nowhere.
ssize_t pread(int descriptor, void *bytes, size_t size, long long offset) {
    return _lseeki64(descriptor, offset, SEEK_SET) < 0 ? -1 : _read(descriptor, bytes, (unsigned)size);
}

ssize_t pwrite(int descriptor, const void *bytes, size_t size, long long offset) {
    return _lseeki64(descriptor, offset, SEEK_SET) < 0 ? -1 : _write(descriptor, bytes, (unsigned)size);
}

// The first byte is what huggingface_hub locks here.
int flock(int descriptor, int operation) {
    DWORD how =
        (operation & LOCK_EX ? LOCKFILE_EXCLUSIVE_LOCK : 0) | (operation & LOCK_NB ? LOCKFILE_FAIL_IMMEDIATELY : 0);
    return LockFileEx(handle_of(descriptor), how, 0, 1, 0, &(OVERLAPPED){0}) ? 0 : fail();
}

static void free_entries(struct dirent **entries, int count) {
    while (count > 0)
        free(entries[--count]);
    free((void *)entries);
}

static bool add_entry(struct dirent ***entries, int *count, const struct dirent *entry) {
    struct dirent **grown = (struct dirent **)realloc((void *)*entries, (size_t)(*count + 1) * sizeof(void *));
    if (!grown)
        return false;
    *entries = grown;
    grown[*count] = malloc(sizeof *entry);
    return grown[*count] && memcpy(grown[(*count)++], entry, sizeof *entry);
}

int scandir(const char *path, struct dirent ***entries, int (*keeps)(const struct dirent *),
            int (*compare)(const void *, const void *)) {
    DIR *folder = opendir(path);
    if (!folder)
        return -1;
    int count = 0;
    bool has_memory = true;
    *entries = NULL;
    for (const struct dirent *entry; has_memory && (entry = readdir(folder));)
        has_memory = !keeps(entry) || add_entry(entries, &count, entry);
    closedir(folder);
    if (!has_memory)
        free_entries(*entries, count);
    else if (*entries)
        qsort((void *)*entries, (size_t)count, sizeof(void *), compare);
    return has_memory ? count : -1;
}

int alphasort(const void *first, const void *second) {
    return strcmp((*(struct dirent *const *)first)->d_name, (*(struct dirent *const *)second)->d_name);
}

static int is_child(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

// mingw has one, but it follows links to folders.
int nftw(const char *path, win_visit_fn *visit, int open_folders, int flags) {
    struct stat info = {0};
    if (lstat(path, &info) != 0)
        return -1;
    struct dirent **entries = NULL;
    int count = S_ISDIR(info.st_mode) ? scandir(path, &entries, is_child, alphasort) : 0, status = 0;
    if (count < 0)
        return -1;
    for (int i = 0; i < count && status == 0; i++) {
        char inner[PATH_SIZE];
        snprintf(inner, sizeof inner, "%s/%s", path, entries[i]->d_name);
        status = nftw(inner, visit, open_folders, flags);
    }
    free_entries(entries, count);
    return status ? status : visit(path, &info, 0, NULL);
}
