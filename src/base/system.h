// What the libraries need from the operating system, files apart.
#ifndef NIB_BASE_SYSTEM_H
#define NIB_BASE_SYSTEM_H

#include <time.h>

#include "nibble/base.h"

typedef void nib_function(void);

// NULL if the shared library or the symbol is not there.
void *nib_library_open(const char *name);
nib_function *nib_library_symbol(void *library, const char *name);
void nib_library_close(void *library);

// Unlike localtime, this is safe among threads. False if the date is not known.
bool nib_local_time(struct tm *now);

typedef struct nib_mutex nib_mutex;

nib_mutex *nib_mutex_create(void);
void nib_mutex_destroy(nib_mutex *mutex);
void nib_mutex_lock(nib_mutex *mutex);
void nib_mutex_unlock(nib_mutex *mutex);

// Calls task(user, i) for each i below count, on up to max_threads threads, the caller's included, and returns when all
// are done. Where no thread can be started the caller's does everything.
typedef void nib_task_fn(void *user, size_t index);
void nib_parallel_for(size_t count, size_t max_threads, nib_task_fn *task, void *user);

#endif
