// The line is drawn by a thread of its own, since a driver may compile for many seconds inside one call.
#include "common/activity.h"

#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"

enum { LINE_WIDTH = 60, TICK_NANOSECONDS = 200000000, SECOND_NANOSECONDS = 1000000000, LOG_SECONDS = 10 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t ended = PTHREAD_COND_INITIALIZER;

static struct {
    const char *what; // NULL if there is none
    float share;      // negative if it is not known
    double started, shown;
    bool is_terminal, has_thread;
    pthread_t thread;
} activity;

// In a terminal the cursor goes back to the start, so that a warning takes the line's place.
static void draw(void) {
    char share[16] = "", seconds[32] = "", line[LINE_WIDTH + 1];
    activity.shown = cli_seconds();
    if (activity.share >= 0)
        snprintf(share, sizeof share, " %.0f%%", 100 * (double)activity.share);
    if (activity.shown - activity.started >= 1)
        snprintf(seconds, sizeof seconds, " %.0f s", activity.shown - activity.started);
    snprintf(line, sizeof line, "%s...%s%s", activity.what, share, seconds);
    fprintf(stderr, "%-*s%c", activity.is_terminal ? LINE_WIDTH : 0, line, activity.is_terminal ? '\r' : '\n');
}

static void *keep_drawing(void *unused) {
    pthread_mutex_lock(&lock);
    while (activity.what) {
        struct timespec next;
        clock_gettime(CLOCK_REALTIME, &next);
        next.tv_sec += (next.tv_nsec + TICK_NANOSECONDS) / SECOND_NANOSECONDS;
        next.tv_nsec = (next.tv_nsec + TICK_NANOSECONDS) % SECOND_NANOSECONDS;
        pthread_cond_timedwait(&ended, &lock, &next);
        if (activity.what && (activity.is_terminal || cli_seconds() - activity.shown >= (double)LOG_SECONDS))
            draw();
    }
    pthread_mutex_unlock(&lock);
    return unused;
}

void cli_activity_start(const char *what, bool is_announced) {
    cli_activity_end();
    activity.what = what;
    activity.share = -1;
    activity.started = activity.shown = cli_seconds();
    activity.is_terminal = isatty(STDERR_FILENO);
    if (activity.is_terminal || is_announced)
        draw();
    activity.has_thread = pthread_create(&activity.thread, NULL, keep_drawing, NULL) == 0;
}

void cli_activity_set_share(float share) {
    pthread_mutex_lock(&lock);
    activity.share = share;
    pthread_mutex_unlock(&lock);
}

void cli_activity_end(void) {
    if (!activity.what)
        return;
    pthread_mutex_lock(&lock);
    activity.what = NULL;
    pthread_cond_signal(&ended);
    pthread_mutex_unlock(&lock);
    if (activity.has_thread)
        pthread_join(activity.thread, NULL);
    if (activity.is_terminal)
        fprintf(stderr, "%*s\r", LINE_WIDTH, "");
}
