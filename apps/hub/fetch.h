// Bringing one file from the hub into the cache.
#ifndef NIB_APPS_HUB_FETCH_H
#define NIB_APPS_HUB_FETCH_H

#include "hub/cache.h"
#include "hub/remote.h"

// Puts a file in its commit's snapshot, downloading whatever of it the cache lacks or has wrong.
bool hub_fetch(hub_cache *cache, hub_client *client, const char *file, const hub_file_info *info, nib_error *err);

#endif
