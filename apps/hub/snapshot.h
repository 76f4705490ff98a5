// Which files a model needs, and getting them all into one commit's snapshot.
#ifndef NIB_APPS_HUB_SNAPSHOT_H
#define NIB_APPS_HUB_SNAPSHOT_H

#include "hub/cache.h"
#include "hub/remote.h"

// The same walk over a model's files runs up to three ways, in this order.
typedef enum hub_source {
    FROM_FULL_CACHE, // the cache knows of every file whether it exists, so the hub is not asked
    FROM_HUB,
    FROM_ANY_CACHE, // the hub cannot help: a file that is not cached counts as absent
} hub_source;

typedef struct hub_job {
    char repo[2 * HUB_MAX_NAME + 2];
    char file[HUB_MAX_FILE + 1]; // empty for a folder
    bool need_weights;
    hub_source from;
    char commit[HUB_COMMIT_LENGTH + 1]; // empty until the hub's first answer fixes it
    hub_cache cache;
    hub_client *client;
    hub_listing listing;            // once it has been needed
    char damaged[HUB_MAX_FILE + 1]; // a file that a walk over the cache stopped at
} hub_job;

// Sets `file` if the model turns out to be its one GGUF file. From a cache, a failure need not set `err`.
bool hub_obtain_model(hub_job *j, nib_error *err);

#endif
