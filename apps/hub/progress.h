// A download's progress on stderr: one line that is redrawn on a terminal, else a line now and then.
#ifndef NIB_APPS_HUB_PROGRESS_H
#define NIB_APPS_HUB_PROGRESS_H

#include "hub/text.h"

typedef struct hub_progress {
    uint64_t size, first_byte, later_bytes;
    double started, shown; // in seconds
    bool is_terminal;
} hub_progress;

// The time left includes that for `later_bytes`, which are in the model's other files.
hub_progress hub_progress_start(const char *file, uint64_t done, uint64_t size, uint64_t later_bytes);
void hub_progress_show(hub_progress *progress, uint64_t done);
void hub_progress_end(hub_progress *progress, uint64_t done);

#endif
