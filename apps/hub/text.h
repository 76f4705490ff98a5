// Messages, paths, and the checks on names that come from a user or a server.
#ifndef NIB_APPS_HUB_TEXT_H
#define NIB_APPS_HUB_TEXT_H

#include "nibble/base.h"

// Every part of a path is checked against its limit, so that the whole fits in HUB_PATH_SIZE.
enum {
    HUB_MAX_NAME = 96, // an owner's or a model's
    HUB_MAX_FILE = 255,
    HUB_MAX_ROOT = 2048,
    HUB_MAX_ETAG = 128,
    HUB_COMMIT_LENGTH = 40,
    HUB_PATH_SIZE = 4096,
};

// The size of a file that a mirror compresses or sends in chunks.
#define HUB_UNKNOWN_SIZE UINT64_MAX

// As cli_fail, but it returns false.
bool hub_fail(nib_error *err, nib_status status, const char *format, ...) __attribute__((format(printf, 3, 4)));
void hub_path(char path[HUB_PATH_SIZE], const char *format, ...) __attribute__((format(printf, 2, 3)));
bool hub_ends_with(const char *text, const char *suffix);

// Such as "4.9 GB", or "?" for HUB_UNKNOWN_SIZE.
typedef struct hub_short_text {
    char text[32];
} hub_short_text;

hub_short_text hub_size_text(uint64_t bytes);

// These say whether a name is safe in a path. A repo is owner/name; a file may be in subfolders.
bool hub_is_repo(const char *repo);
bool hub_is_file_name(const char *name);
bool hub_is_commit(const char *commit);
bool hub_is_etag(const char *etag);

#endif
