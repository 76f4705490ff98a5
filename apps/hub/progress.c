// A download's progress on stderr: one line that is redrawn on a terminal, else a line now and then.
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "hub/parts.h"

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void draw(hub_progress *progress, uint64_t done) {
    progress->shown = now();
    double seconds = progress->shown - progress->started, size = (double)progress->size;
    double fetched = done > progress->first_byte ? (double)(done - progress->first_byte) : 0;
    fprintf(stderr, "%s  %3d%%  %.1f of %.1f MB, %.1f MB/s%s", progress->is_terminal ? "\r" : "",
            size > 0 ? (int)(100 * (double)done / size) : 100, (double)done * 1e-6, size * 1e-6,
            seconds > 0 ? fetched / seconds * 1e-6 : 0, progress->is_terminal ? "\033[K" : "\n");
}

hub_progress hub_progress_start(const char *file, uint64_t done, uint64_t size) {
    bool is_small = size < 1000000;
    fprintf(stderr, "%s %s (%.1f %s)\n", done ? "Resuming" : "Downloading", file, (double)size / (is_small ? 1e3 : 1e6),
            is_small ? "kB" : "MB");
    double time = now();
    return (hub_progress){size, done, time, time, isatty(STDERR_FILENO)};
}

void hub_progress_show(hub_progress *progress, uint64_t done) {
    bool is_first = progress->shown == progress->started && progress->size >= 1000000;
    if (progress->is_terminal ? is_first || now() - progress->shown >= 0.1 : now() - progress->shown >= 10)
        draw(progress, done);
}

void hub_progress_end(hub_progress *progress, uint64_t done) {
    if (progress->shown == progress->started)
        return;
    draw(progress, done);
    if (progress->is_terminal)
        fputc('\n', stderr);
}
