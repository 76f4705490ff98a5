#ifndef NIB_APPS_COMMON_CLOCK_H
#define NIB_APPS_COMMON_CLOCK_H

// Since some moment in the past. It never runs backward.
double cli_seconds(void);

void cli_sleep(double seconds);

#endif
