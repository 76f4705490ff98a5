// The search for one model, and getting single files of it into one commit's snapshot.
#ifndef NIB_APPS_HUB_JOB_H
#define NIB_APPS_HUB_JOB_H

#include "hub/cache.h"
#include "hub/hub.h"
#include "hub/name.h"
#include "hub/preview.h"

// The same walk over a model's files runs up to three ways, in this order.
typedef enum hub_source {
    FROM_FULL_CACHE, // the cache knows of every file whether it exists, so the hub is not asked
    FROM_HUB,
    FROM_ANY_CACHE, // the hub cannot help: a file that is not cached counts as absent
} hub_source;

struct hub_job {
    hub_name name;
    hub_options options;
    hub_source from;
    char commit[HUB_COMMIT_LENGTH + 1]; // empty until the hub's first answer fixes it
    char file[HUB_MAX_FILE + 1];        // the GGUF file that the model has turned out to be; empty for a folder
    hub_cache cache;
    hub_client *client;
    hub_listing listing;            // once it has been needed
    hub_preview preview;            // has the weights that are still to be fetched
    char damaged[HUB_MAX_FILE + 1]; // a file that a walk over the cache stopped at
    bool was_refused;               // by the options' check
};

// From a cache, a failure of any of these need not set `err`.

// An object whose keys are the files that the job's source has, and whose values are their sizes. Free it with
// json_object_put. NULL after a failure.
json_object *hub_list_job_files(hub_job *j, nib_error *err);

// The first brings a file into the snapshot, if the model has it. The second only adds it to the preview.
bool hub_obtain(hub_job *j, const char *file, bool *found, nib_error *err);
bool hub_obtain_later(hub_job *j, const char *file, bool *found, nib_error *err);

// The model's path in the preview.
void hub_path_in_preview(const hub_job *j, char path[HUB_PATH_SIZE]);

// Has the options' check look at the model that the hub has.
bool hub_check_model(hub_job *j, nib_error *err);

// Fetches what hub_obtain_later left.
bool hub_fetch_weights(hub_job *j, nib_error *err);

#endif
