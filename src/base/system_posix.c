#include "base/system.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/tasks.h"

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

bool nib_local_time(struct tm *now) {
    time_t seconds = time(NULL);
    return localtime_r(&seconds, now) != NULL;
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

static void *drain(void *queue) {
    nib_drain_tasks(queue);
    return NULL;
}

void nib_parallel_for(size_t count, size_t max_threads, nib_task_fn *task, void *user) {
    nib_task_queue queue = {.count = count, .task = task, .user = user};
    pthread_t helpers[NIB_MAX_THREADS - 1];
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    size_t threads = NIB_MIN(NIB_MIN(count, max_threads), cores > 0 ? (size_t)cores : 1), started = 0;
    while (started + 1 < threads && started < NIB_COUNT(helpers) &&
           pthread_create(&helpers[started], NULL, drain, &queue) == 0)
        started++;
    drain(&queue);
    for (size_t i = 0; i < started; i++)
        pthread_join(helpers[i], NULL);
}
