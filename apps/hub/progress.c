#include "hub/progress.h"

#include <unistd.h>

#include "common/clock.h"
#include "common/report.h"

static const double MEGABYTE = 1e6, REDRAW_SECONDS = 0.1, FIRST_LOG_SECONDS = 2, LOG_SECONDS = 10;

static void print_time_left(double seconds) {
    const double minute = 60, hour = 3600;
    if (seconds < 2 * minute)
        fprintf(stderr, ", %.0f s left", seconds < 1 ? 1 : seconds);
    else if (seconds < 2 * hour)
        fprintf(stderr, ", %.0f min left", seconds / minute);
    else
        fprintf(stderr, ", %.1f h left", seconds / hour);
}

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
    double speed = seconds > 0 ? fetched / seconds : 0, left = size - (double)done + (double)progress->later_bytes;
    fprintf(stderr, ", %.1f MB/s", speed / MEGABYTE);
    if (progress->size != HUB_UNKNOWN_SIZE && speed > 0 && left > 0)
        print_time_left(left / speed);
    fputs(progress->is_terminal ? "\033[K" : "\n", stderr);
}

hub_progress hub_progress_start(const char *file, uint64_t done, uint64_t size, uint64_t later_bytes) {
    if (size == HUB_UNKNOWN_SIZE)
        cli_print_line(stderr, "Downloading %s", file);
    else
        cli_print_line(stderr, "%s %s (%s)", done ? "Resuming" : "Downloading", file, hub_size_text(size).text);
    double now = cli_seconds();
    return (hub_progress){.size = size,
                          .first_byte = done,
                          .later_bytes = later_bytes,
                          .started = now,
                          .shown = now,
                          .is_terminal = isatty(STDERR_FILENO)};
}

void hub_progress_show(hub_progress *progress, uint64_t done) {
    bool is_first = progress->shown == progress->started && (double)progress->size >= MEGABYTE;
    double waited = cli_seconds() - progress->shown;
    if (progress->is_terminal ? is_first || waited >= REDRAW_SECONDS
                              : waited >= (is_first ? FIRST_LOG_SECONDS : LOG_SECONDS))
        draw(progress, done);
}

void hub_progress_end(hub_progress *progress, uint64_t done) {
    if (progress->shown == progress->started)
        return;
    draw(progress, done);
    if (progress->is_terminal)
        fputc('\n', stderr);
}
