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

// Fills `bytes` with a part of a file, which no hash can vouch for.
enum { HUB_LONGEST_RANGE = 16 << 20 };
bool hub_read_range(hub_client *client, const char *file, const hub_file_info *info, uint64_t offset, char *bytes,
                    size_t size, nib_error *err);

typedef struct hub_listing {
    json_object *names;                 // each file's size or HUB_UNKNOWN_SIZE; free it with json_object_put
    char commit[HUB_COMMIT_LENGTH + 1]; // that it describes; empty if the hub did not say
} hub_listing;

// Replaces *listing with that of a branch or a commit.
bool hub_list_files(hub_client *client, const char *revision, hub_listing *listing, nib_error *err);

#endif
