// Turning the MODEL of a command line into a local path, downloading it from the Hugging Face hub if need be.
#ifndef NIB_APPS_HUB_HUB_H
#define NIB_APPS_HUB_HUB_H

#include "nibble/base.h"

// A path that exists comes back as it is. `owner/name` or `owner/name:file.gguf` gives a folder or a file in the hub's
// cache. Without `need_weights`, a folder's weights are not fetched. Progress goes to stderr. Release *path with
// free().
bool hub_resolve(const char *model, bool need_weights, char **path, nib_error *err);

#endif
