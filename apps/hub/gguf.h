// Choosing one of a repository's GGUF files, and finding its parts.
#ifndef NIB_APPS_HUB_GGUF_H
#define NIB_APPS_HUB_GGUF_H

#include "hub/job.h"

// Whether the cache remembers which file the job's name led to at its commit.
bool hub_knows_choice(const hub_job *j);

// Sets the job's `file`. Where the name does not tell which file is meant, the choices are printed on stderr.
bool hub_obtain_gguf(hub_job *j, nib_error *err);

#endif
