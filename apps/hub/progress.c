#include "hub/progress.h"

#include <unistd.h>

#include "common/clock.h"
#include "common/report.h"

static const double MEGABYTE = 1e6, KILOBYTE = 1e3, REDRAW_SECONDS = 0.1, LOG_SECONDS = 10;

static void draw(hub_progress *progress, uint64_t done) {
    progress->shown = cli_seconds();
    double seconds = progress->shown - progress->started, size = (double)progress->size;
    double fetched = done > progress->first_byte ? (double)(done - progress->first_byte) : 0;
    fputs(progress->is_terminal ? "\r" : "", stderr);
    if (progress->size == HUB_UNKNOWN_SIZE)
        fprintf(stderr, "  %.1f MB", (double)done / MEGABYTE);
    else
        fprintf(stderr, "  %3d%%  %.1f of %.1f MB", size > 0 ? (int)(100 * (double)done / size) : 100,
                (double)done / MEGABYTE, size / MEGABYTE);
    fprintf(stderr, ", %.1f MB/s%s", seconds > 0 ? fetched / seconds / MEGABYTE : 0,
            progress->is_terminal ? "\033[K" : "\n");
}

hub_progress hub_progress_start(const char *file, uint64_t done, uint64_t size) {
    bool is_small = (double)size < MEGABYTE;
    if (size == HUB_UNKNOWN_SIZE)
        cli_print_line(stderr, "Downloading %s", file);
    else
        cli_print_line(stderr, "%s %s (%.1f %s)", done ? "Resuming" : "Downloading", file,
                       (double)size / (is_small ? KILOBYTE : MEGABYTE), is_small ? "kB" : "MB");
    double now = cli_seconds();
    return (hub_progress){
        .size = size, .first_byte = done, .started = now, .shown = now, .is_terminal = isatty(STDERR_FILENO)};
}

void hub_progress_show(hub_progress *progress, uint64_t done) {
    bool is_first = progress->shown == progress->started && (double)progress->size >= MEGABYTE;
    double waited = cli_seconds() - progress->shown;
    if (progress->is_terminal ? is_first || waited >= REDRAW_SECONDS : waited >= LOG_SECONDS)
        draw(progress, done);
}

void hub_progress_end(hub_progress *progress, uint64_t done) {
    if (progress->shown == progress->started)
        return;
    draw(progress, done);
    if (progress->is_terminal)
        fputc('\n', stderr);
}
