// The POSIX calls that the command makes and mingw lacks, or has with another meaning. The build puts this before each
// of the command's sources. Each call does what the command needs of it, and no more. sockets.h adds the server's.
//
// Paths, arguments and the environment are UTF-8, because nibble.manifest asks for that code page.
#ifndef NIB_APPS_WINDOWS_POSIX_H
#define NIB_APPS_WINDOWS_POSIX_H

// These come first, so that the macros below leave their declarations alone.
#include <direct.h>
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

// files.c

struct win_stat {
    unsigned st_mode;
    long long st_size;
    struct timespec st_mtim;
};

struct FTW;
typedef int win_visit_fn(const char *path, const struct win_stat *info, int kind, struct FTW *place);

enum { O_CLOEXEC = 0, O_NOFOLLOW = 0, O_NONBLOCK = 0, S_IFLNK = S_IFREG | S_IFCHR };
enum { LOCK_SH = 1, LOCK_EX = 2, LOCK_NB = 4, FTW_DEPTH = 1, FTW_PHYS = 2 };

int win_open(const char *path, int flags, ...);
int win_stat(const char *path, struct win_stat *info);
int win_fstat(int descriptor, struct win_stat *info);
int lstat(const char *path, struct win_stat *info);
int win_rename(const char *from, const char *to);
int win_remove(const char *path);
int win_truncate(int descriptor, long long size);
int symlink(const char *target, const char *path);
ssize_t readlink(const char *path, char *target, size_t size);
ssize_t pread(int descriptor, void *bytes, size_t size, long long offset);
ssize_t pwrite(int descriptor, const void *bytes, size_t size, long long offset);
int flock(int descriptor, int operation);
int scandir(const char *path, struct dirent ***entries, int (*keeps)(const struct dirent *),
            int (*compare)(const void *, const void *));
int alphasort(const void *first, const void *second);
// Always with FTW_DEPTH and FTW_PHYS.
int nftw(const char *path, win_visit_fn *visit, int open_folders, int flags);

#undef stat
#undef fstat
#undef ftruncate
#define stat win_stat
#define fstat win_fstat
#define ftruncate win_truncate
#define open win_open
#define rename win_rename
#define remove win_remove
#define fsync _commit
#define mkdir(path, mode) _mkdir(path)
#define access(path, mode) _access(path, (mode) & ~X_OK)
#define S_ISLNK(mode) (((mode) & S_IFMT) == S_IFLNK)
#define S_ISSOCK(mode) false

// streams.c

// Its bytes are there only once it is closed.
FILE *open_memstream(char **bytes, size_t *size);
int win_fclose(FILE *file);
int win_isatty(int descriptor);
ssize_t getline(char **line, size_t *capacity, FILE *file);
char *strndup(const char *text, size_t most);
char *stpcpy(char *to, const char *from);
// What a pipe holds, or -1 if its writer has closed it and it is empty.
long win_bytes_in_pipe(int descriptor);
// A console would get a character's bytes one at a time, and show each as an error. So there a stream has a buffer,
// which this empties after each call. It passes on the call's result.
int win_shown(FILE *file, int result);

#define fputs(text, file) win_shown(file, fputs(text, file))
#define fputc(byte, file) win_shown(file, fputc(byte, file))
#define fprintf(file, ...) win_shown(file, fprintf(file, __VA_ARGS__))
#define printf(...) win_shown(stdout, printf(__VA_ARGS__))
#define puts(text) win_shown(stdout, puts(text))
#define putchar(byte) fputc(byte, stdout)
#define fclose win_fclose
#define isatty win_isatty
#define flockfile _lock_file
#define funlockfile _unlock_file

// process.c

// Only SIGINT, which is Ctrl-C, and SIGTERM, which is Ctrl-Break or a console that closes, ever come.
struct sigaction {
    void (*sa_handler)(int);
    int sa_flags;
};

struct utsname {
    char sysname[16], release[32], machine[16];
};

enum { SA_NODEFER, SA_RESTART };
#define SIGHUP 0
#define SIGQUIT 0
#define SIGPIPE 0
#define SIGXCPU 0
#define SIGXFSZ 0

int sigaction(int number, const struct sigaction *action, struct sigaction *old);
int uname(struct utsname *system);

#define signal(number, handler) sigaction(number, &(struct sigaction){.sa_handler = (handler)}, NULL)

#endif
