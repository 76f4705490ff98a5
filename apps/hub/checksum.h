// The hub's tag for a file is a hash of it: SHA-256 for a large file, and for a small one the SHA-1 by which Git knows
// it. A mirror's may be a plain SHA-1, or no hash at all.
#ifndef NIB_APPS_HUB_CHECKSUM_H
#define NIB_APPS_HUB_CHECKSUM_H

#include "nibble/base.h"

bool hub_tag_is_hash(const char *etag);

// Reads the whole file. Any file matches a tag that is no hash. `name` is for messages.
bool hub_check_hash(int descriptor, const char *etag, const char *name, bool *matches, nib_error *err);

#endif
