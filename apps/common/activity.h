// Saying on stderr what the program is busy with, so that there is never a long silence. A terminal gets one line,
// which is kept up to date and erased at the end. Anything else gets a line every ten seconds.
#ifndef NIB_APPS_COMMON_ACTIVITY_H
#define NIB_APPS_COMMON_ACTIVITY_H

#include <stdbool.h>

// One thread uses these, for one activity at a time. `what` has to last until the end. If it `is_announced`, what is no
// terminal gets its first line at once.
void cli_activity_start(const char *what, bool is_announced);
void cli_activity_set_share(float share);

// Does nothing if none is under way.
void cli_activity_end(void);

#endif
