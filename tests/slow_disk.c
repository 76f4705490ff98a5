// Preloaded, this holds a program in the fsync of a draft, so that a test can look at it there. It says "flushing" on
// stderr, and waits for stdin: a byte there makes the fsync fail, and the end of the input lets it succeed.
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

__attribute__((visibility("default"))) int fsync(int descriptor) { // NOLINT(readability-inconsistent-*)
    char link[32], path[4096] = "", byte;
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".part")) {
        fputs("flushing\n", stderr);
        if (read(STDIN_FILENO, &byte, 1) == 1) {
            errno = EIO;
            return -1;
        }
    }
    return fdatasync(descriptor);
}
