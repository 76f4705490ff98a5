#include "base/system.h"

#define WIN32_LEAN_AND_MEAN
#include <process.h>
#include <stdlib.h>
#include <windows.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/tasks.h"

// The usual search would also look in the current folder.
void *nib_library_open(const char *name) {
    return LoadLibraryExA(name, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
}

nib_function *nib_library_symbol(void *library, const char *name) {
    return (nib_function *)GetProcAddress(library, name);
}

void nib_library_close(void *library) {
    if (library)
        FreeLibrary(library);
}

bool nib_local_time(struct tm *now) {
    time_t seconds = time(NULL);
    return localtime_s(now, &seconds) == 0;
}

struct nib_mutex {
    SRWLOCK handle;
};

nib_mutex *nib_mutex_create(void) {
    nib_mutex *mutex = NIB_NEW(nib_mutex, 1);
    if (mutex)
        InitializeSRWLock(&mutex->handle);
    return mutex;
}

void nib_mutex_destroy(nib_mutex *mutex) {
    free(mutex);
}

void nib_mutex_lock(nib_mutex *mutex) {
    AcquireSRWLockExclusive(&mutex->handle);
}

void nib_mutex_unlock(nib_mutex *mutex) {
    ReleaseSRWLockExclusive(&mutex->handle);
}

static unsigned __stdcall drain(void *queue) {
    nib_drain_tasks(queue);
    return 0;
}

void nib_parallel_for(size_t count, size_t max_threads, nib_task_fn *task, void *user) {
    nib_task_queue queue = {.count = count, .task = task, .user = user};
    HANDLE helpers[NIB_MAX_THREADS - 1];
    size_t cores = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
    size_t threads = NIB_MIN(NIB_MIN(count, max_threads), cores), started = 0;
    for (; started + 1 < threads && started < NIB_COUNT(helpers); started++) {
        helpers[started] = (HANDLE)_beginthreadex(NULL, 0, drain, &queue, 0, NULL); // NOLINT(*no-int-to-ptr)
        if (!helpers[started])
            break;
    }
    drain(&queue);
    for (size_t i = 0; i < started; i++) {
        WaitForSingleObject(helpers[i], INFINITE);
        CloseHandle(helpers[i]);
    }
}
