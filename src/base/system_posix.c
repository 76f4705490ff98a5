#include "base/system.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/arith.h"

void *nib_library_open(const char *name) {
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

nib_function *nib_library_symbol(void *library, const char *name) {
    void *address = dlsym(library, name);
    nib_function *function;
    memcpy((void *)&function, (void *)&address, sizeof function);
    return function;
}

void nib_library_close(void *library) {
    if (library)
        dlclose(library);
}

struct nib_mutex {
    pthread_mutex_t handle;
};

nib_mutex *nib_mutex_create(void) {
    nib_mutex *mutex = NIB_NEW(nib_mutex, 1);
    if (mutex && pthread_mutex_init(&mutex->handle, NULL) != 0) {
        free(mutex);
        return NULL;
    }
    return mutex;
}

void nib_mutex_destroy(nib_mutex *mutex) {
    if (mutex)
        pthread_mutex_destroy(&mutex->handle);
    free(mutex);
}

void nib_mutex_lock(nib_mutex *mutex) {
    pthread_mutex_lock(&mutex->handle);
}

void nib_mutex_unlock(nib_mutex *mutex) {
    pthread_mutex_unlock(&mutex->handle);
}

typedef struct task_queue {
    atomic_size_t next;
    size_t count;
    nib_task_fn *task;
    void *user;
} task_queue;

static void *drain(void *argument) {
    task_queue *queue = argument;
    for (size_t i; (i = atomic_fetch_add(&queue->next, 1)) < queue->count;)
        queue->task(queue->user, i);
    return NULL;
}

void nib_parallel_for(size_t count, size_t max_threads, nib_task_fn *task, void *user) {
    task_queue queue = {.count = count, .task = task, .user = user};
    pthread_t helpers[15];
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    size_t threads = NIB_MIN(NIB_MIN(count, max_threads), cores > 0 ? (size_t)cores : 1), started = 0;
    while (started + 1 < threads && started < NIB_COUNT(helpers) &&
           pthread_create(&helpers[started], NULL, drain, &queue) == 0)
        started++;
    drain(&queue);
    for (size_t i = 0; i < started; i++)
        pthread_join(helpers[i], NULL);
}
