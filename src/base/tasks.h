// The part of nib_parallel_for that is the same on every system.
#ifndef NIB_BASE_TASKS_H
#define NIB_BASE_TASKS_H

#include <stdatomic.h>

#include "base/system.h"

enum { NIB_MAX_THREADS = 16 };

typedef struct nib_task_queue {
    atomic_size_t next;
    size_t count;
    nib_task_fn *task;
    void *user;
} nib_task_queue;

static inline void nib_drain_tasks(nib_task_queue *queue) {
    for (size_t i; (i = atomic_fetch_add(&queue->next, 1)) < queue->count;)
        queue->task(queue->user, i);
}

#endif
