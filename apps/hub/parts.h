// What the files behind hub.h share.
#ifndef NIB_APPS_HUB_PARTS_H
#define NIB_APPS_HUB_PARTS_H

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

// text.c

// As cli_fail, but it returns false.
bool hub_fail(nib_error *err, nib_status status, const char *format, ...) __attribute__((format(printf, 3, 4)));
void hub_path(char path[HUB_PATH_SIZE], const char *format, ...) __attribute__((format(printf, 2, 3)));
bool hub_ends_with(const char *text, const char *suffix);

// These say whether a name is safe in a path. A repo is owner/name; a file may be in subfolders.
bool hub_is_repo(const char *repo);
bool hub_is_file_name(const char *name);
bool hub_is_commit(const char *commit);
bool hub_is_etag(const char *etag);

// environment.c

// NULL if it is unset or empty.
const char *hub_variable(const char *name);
bool hub_variable_is_on(const char *name);

// Where `hf auth login` keeps the token.
bool hub_token_path(char path[HUB_PATH_SIZE]);

bool hub_cache_root(char root[HUB_PATH_SIZE], nib_error *err);

// progress.c

typedef struct hub_progress {
    uint64_t size, first_byte;
    double started, shown; // in seconds
    bool is_terminal;
} hub_progress;

hub_progress hub_progress_start(const char *file, uint64_t done, uint64_t size);
void hub_progress_show(hub_progress *progress, uint64_t done);
void hub_progress_end(hub_progress *progress, uint64_t done);

// http.c

typedef struct hub_client hub_client;

typedef struct hub_file_info {
    bool exists; // if not, the commit may be empty and the rest is
    char commit[HUB_COMMIT_LENGTH + 1], etag[HUB_MAX_ETAG + 1];
    uint64_t size;
} hub_file_info;

// Touches no network. `repo` is owner/name, and must outlive the client.
bool hub_client_open(const char *repo, hub_client **client, nib_error *err);
void hub_client_close(hub_client *client);

bool hub_ask(hub_client *client, const char *revision, const char *file, hub_file_info *info, nib_error *err);

// Completes the partial copy of a file that `descriptor` holds.
bool hub_download(hub_client *client, const char *file, const hub_file_info *info, int descriptor, nib_error *err);

// The hub's JSON description of the model. Release *text with free().
bool hub_describe(hub_client *client, char **text, size_t *length, nib_error *err);

// cache.c: the layout that huggingface_hub keeps.

typedef struct hub_cache {
    char folder[HUB_PATH_SIZE], locks[HUB_PATH_SIZE]; // of one model
} hub_cache;

bool hub_cache_locate(const char *repo, hub_cache *cache, nib_error *err);

// The commit of the main branch, as last seen.
bool hub_cache_read_ref(const hub_cache *cache, char commit[HUB_COMMIT_LENGTH + 1]);
bool hub_cache_write_ref(const hub_cache *cache, const char *commit, nib_error *err);

bool hub_cache_has(const hub_cache *cache, const char *commit, const char *file);

// Notes that a commit has no such file, which saves asking again.
void hub_cache_mark_absent(const hub_cache *cache, const char *commit, const char *file);
bool hub_cache_is_absent(const hub_cache *cache, const char *commit, const char *file);

// Puts a file in its commit's snapshot, downloading whatever of it the cache lacks.
bool hub_cache_fetch(const hub_cache *cache, hub_client *client, const char *file, const hub_file_info *info,
                     nib_error *err);

#endif
