// Keeping a GPU's compiled pipelines and measured tuning in the user's cache folder, in a file for each device, driver
// and version. NIBBLE_CACHE names another folder, or is "off".
#ifndef NIB_APPS_COMMON_GPU_CACHE_H
#define NIB_APPS_COMMON_GPU_CACHE_H

#include "hub/text.h"
#include "nibble/gpu.h"

// False if it is off, or if there is no such folder.
bool cli_cache_path(const nib_gpu *gpu, char path[HUB_PATH_SIZE]);

// These two only save time, so they never fail. Loading removes a file that is stale or damaged.
void cli_load_cache(nib_gpu *gpu);
void cli_update_cache(nib_gpu *gpu);

// In place of whatever the file has.
nib_status cli_store_cache(nib_gpu *gpu, const char *path, nib_error *err);

#endif
