// What can be asked of the hub about one model.
#ifndef NIB_APPS_HUB_REMOTE_H
#define NIB_APPS_HUB_REMOTE_H

#include "common/json.h"
#include "hub/http.h"

typedef enum hub_answer {
    HUB_HAS_FILE,
    HUB_HAS_NO_FILE,   // in the hub's own words
    HUB_BARE_NOT_FOUND // a 404 that may as well come from a proxy, or from a mirror that is in trouble
} hub_answer;

typedef struct hub_file_info {
    hub_answer answer;
    char commit[HUB_COMMIT_LENGTH + 1]; // may be empty if there is no file
    char etag[HUB_MAX_ETAG + 1];
    uint64_t size; // may be HUB_UNKNOWN_SIZE
} hub_file_info;

bool hub_ask(hub_client *client, const char *revision, const char *file, hub_file_info *info, nib_error *err);

// Completes the partial copy of a file that `descriptor` holds.
bool hub_download(hub_client *client, const char *file, const hub_file_info *info, int descriptor, nib_error *err);

typedef struct hub_listing {
    json_object *names;                 // an object whose keys are the files; free it with json_object_put
    char commit[HUB_COMMIT_LENGTH + 1]; // that it describes; empty if the hub did not say
} hub_listing;

// Replaces *listing with that of a commit, or of the main branch for NULL, which is the one that every mirror keeps.
bool hub_list_files(hub_client *client, const char *commit, hub_listing *listing, nib_error *err);

#endif
