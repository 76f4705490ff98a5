// What the server counts, in Prometheus' text format. Any thread may call these.
#ifndef NIB_APPS_SERVE_METRICS_H
#define NIB_APPS_SERVE_METRICS_H

#include <stdatomic.h>

#include "serve/worker.h"

enum { HTTP_STATUSES = 600, DELAY_BUCKETS = 12 };

typedef struct metrics {
    _Atomic uint64_t responses[HTTP_STATUSES], hang_ups;
    _Atomic uint64_t delays[DELAY_BUCKETS], delay_microseconds;
} metrics;

void metrics_note_first_token(metrics *m, double seconds);

// To be freed; NULL if out of memory.
char *metrics_print(const metrics *m, const worker_state *state);

#endif
