// The models in the cache, and removing them. Nothing here asks the hub.
#ifndef NIB_APPS_HUB_INVENTORY_H
#define NIB_APPS_HUB_INVENTORY_H

#include "hub/cache.h"
#include "hub/name.h"

typedef struct hub_cached_model {
    const char *repo;
    const char *file; // the first part of a GGUF file, or empty for all of the repository's other files
    uint64_t bytes;   // in all its snapshots
    bool is_partial;  // it is what downloads that were cut have left
} hub_cached_model;

typedef void hub_visit_fn(void *user, const hub_cached_model *model);

// Visits each model that has GGUF or safetensors weights, in the order of their names.
bool hub_list_cache(hub_visit_fn *visit, void *user, nib_error *err);

typedef struct hub_removal {
    hub_name name; // with the `file` that its tag means
    hub_cache cache;
    char commit[HUB_COMMIT_LENGTH + 1]; // empty for all of them
    bool keeps_gguf;
    uint64_t bytes; // that it frees
} hub_removal;

// A name with a file or a tag means that GGUF file. One with neither means the folder's model if there is one, and else
// all the GGUF files, which are then visited. A revision narrows either to one snapshot.
bool hub_plan_removal(const char *name, hub_visit_fn *visit, void *user, hub_removal *removal, nib_error *err);
bool hub_remove(const hub_removal *removal, nib_error *err);

#endif
