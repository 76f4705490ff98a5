// A model whose weights are still on the hub, as a nib_source: their headers are read by HTTP ranges, and all other
// files from the snapshot. Paths in it start with owner/name.
#ifndef NIB_APPS_HUB_PREVIEW_H
#define NIB_APPS_HUB_PREVIEW_H

#include "hub/remote.h"
#include "nibble/source.h"

typedef struct hub_remote_file {
    char name[HUB_MAX_FILE + 1];
    hub_file_info info;
    struct hub_extent *extents; // what has been read of it, the latest first
} hub_remote_file;

// Starts from zeros, and may not move once it is open.
typedef struct hub_preview {
    hub_remote_file *files;
    size_t count;
    nib_source *source;
    bool has_failed; // to read a file, which says nothing about the model

    hub_client *client;
    char snapshot[HUB_PATH_SIZE];
} hub_preview;

bool hub_preview_add(hub_preview *preview, const char *file, const hub_file_info *info, nib_error *err);

// Sets `source`, once every file has been added.
bool hub_preview_open(hub_preview *preview, hub_client *client, const char *snapshot, nib_error *err);

// Back to zeros.
void hub_preview_clear(hub_preview *preview);

#endif
