// Turning the MODEL of a command line into a local path, downloading it from the Hugging Face hub if need be.
#ifndef NIB_APPS_HUB_HUB_H
#define NIB_APPS_HUB_HUB_H

#include "nibble/source.h"

typedef enum hub_need {
    HUB_WEIGHTS,
    HUB_HEADERS,   // weights that are not in the cache stay on the hub
    HUB_TOKENIZER, // a folder's weights are left out, and not looked for
} hub_need;

// Looks at a model before its weights are fetched. Any status but NIB_OK refuses it. NIB_NO_MEMORY means that it does
// not fit; after any other, a repository's next 4-bit file is tried.
typedef nib_status hub_check_fn(void *user, const nib_source *source, const char *path, nib_error *err);

typedef struct hub_options {
    hub_need need;
    bool needs_modules;  // sentence-transformers', which are then asked for if an older cache does not know of them
    bool updates;        // the name is no path, and the hub is asked even if the cache has the model
    hub_check_fn *check; // may be NULL
    void *user;
} hub_options;

typedef struct hub_job hub_job;

typedef struct hub_model {
    char *path;
    const nib_source *source; // that the path is in: NULL, for the disk, unless the need was HUB_HEADERS
    uint64_t unfetched_bytes; // of the weights that `source` reads from the hub
    bool was_downloaded;
    hub_job *job;
} hub_model;

// A path that exists comes back as it is. A name, as in name.h, gives a folder or a file in the hub's cache. Progress
// goes to stderr. Close *model after a failure too.
bool hub_open(const char *name, const hub_options *options, hub_model *model, nib_error *err);
void hub_close(hub_model *model);

#endif
